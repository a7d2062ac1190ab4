"""An engine behind the real HTTP server, and names that try to be more than text."""

import json
import threading
import time
from contextlib import closing
from types import SimpleNamespace
from urllib.parse import urlencode

from playwright.sync_api import expect

from streamfesn.daemon.alert_history import AlertSink
from streamfesn.daemon.health import Health
from streamfesn.daemon.sink import Applied
from streamfesn.daemon.store.ledger import Ledger
from streamfesn.daemon.view import View
from tests.support import engine
from tests.support.live import get

PHONE = {"width": 360, "height": 740}
HOSTILE = [
    "</script><script>document.title='run'</script>",
    "<img src=x onerror=\"document.title='run'\">",
    "<!--<script>",
    "\"quoted\" 'twice' &amp; `$data`",
    "__proto__",
    "constructor",
    "SITE7/1 ../?a=b&cell=c#d+e%20",
    "תא 7 خلية",
    "东湖_49",
    "W" * 256,
]


class Rig(engine.Rig):
    """It keeps the history of alerts too."""

    def _publish(self, batch, messages):
        events = super()._publish(batch, messages)
        with closing(Ledger(self.folder)) as ledger, ledger.transaction(durable=False):
            AlertSink().write(ledger, Applied(0, batch, messages, events))
        return events


class Site:
    def __init__(self):
        self.view, self.url = View(), None

    def serve(self, rig, **health):
        self.view.worker = SimpleNamespace(engine=rig.engine, folder=rig.folder, lock=threading.Lock())
        self.rig = rig  # its folder lasts as long as it does
        self.view.report(Health(ready=True, connected=True, **health))
        return self

    def get(self, endpoint, **query):
        return get(f"{self.url}/api/{endpoint}?{urlencode(query)}")

    def api(self, endpoint, **query):
        status, body = self.get(endpoint, **query)
        assert status == 200, body
        return json.loads(body)

    def link(self, **place):
        return f"{self.url}/#{urlencode(place)}"


def hours_ago(hours):
    return (int(time.time()) // 3600 - hours) * 3600


def traffic_plot(page):
    plot = page.get_by_role("img", name="Readings and forecast")
    expect(plot.locator("svg")).to_be_visible()
    return plot


def listed(page):
    return page.locator(".side tbody a")


def fact(page, term):
    return page.locator(".facts div").filter(has=page.get_by_text(term, exact=True)).locator("dd")


def tile(page, title):
    return page.locator(".tile").filter(has=page.get_by_role("heading", name=title, exact=True))


def assert_only_text(page):
    assert page.title() != "run"
    assert page.locator("img").count() == 0
    assert page.locator("script").count() == 2
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), "a name widened the page"
