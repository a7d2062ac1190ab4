"""Joins the styles and scripts of assets/ into one HTML file that may run nothing else.

There is no build step. The Content-Security-Policy admits that script and that style sheet by hash, and makes
the browser refuse `innerHTML`. So build elements with `html()` and show users' text with `named()`, both in
dom.js. A daemon shows an edit after its restart.
"""

import base64
import hashlib
from functools import cache
from importlib.resources import files
from string import Template
from typing import NamedTuple

import msgspec

# A page's scripts share one scope.
_COMMON = ("dom.js", "format.js", "address.js", "axes.js", "chart.js", "panels.js", "responses.js")
_STATUS = ("now", "traffic", "cell", "alerts", "circuits", "record", "health", "main")


class Document(NamedTuple):
    html: bytes
    policy: str  # the Content-Security-Policy, which `html` also states


@cache
def status_page() -> Document:
    return _document(tuple(f"status/{name}.js" for name in _STATUS), None)


def report_page(script: str, data: object) -> Document:
    return _document((script,), data)


def _document(scripts: tuple[str, ...], data: object) -> Document:
    """A page without `data` may ask its server for some."""
    style, script = _asset("style.css"), "\n".join(map(_asset, (*_COMMON, *scripts)))
    policy = (
        f"default-src 'none'; script-src {_digest(script)}; style-src {_digest(style)}; img-src data:; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    ) + ("; connect-src 'self'" if data is None else "")
    json = msgspec.json.encode(data).decode().replace("<", "\\u003c")  # so no name can end the element
    html = Template(_asset("page.html")).substitute(policy=policy, style=style, script=script, data=json)
    return Document(html.encode(), policy)


def _asset(name: str) -> str:
    return files("streamfesn.web").joinpath(f"assets/{name}").read_text(encoding="utf-8")


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
