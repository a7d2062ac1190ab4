"""An engine behind the real HTTP server, and names that try to be more than text."""

import json
import threading
from types import SimpleNamespace
from urllib.parse import urlencode

from streamfesn.daemon.health import Health
from streamfesn.daemon.view import View
from tests.support.live import get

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


class Site:
    def __init__(self):
        self.view, self.url = View(), None

    def serve(self, engine, folder=None, **health):
        self.view.worker = SimpleNamespace(engine=engine, folder=folder, lock=threading.Lock())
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


def assert_only_text(page):
    assert page.title() != "run"
    assert page.locator("img").count() == 0
    assert page.locator("script").count() == 2
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), "a name widened the page"
