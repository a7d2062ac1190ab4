import socket
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from streamfesn.daemon.http.server import serving
from streamfesn.daemon.view import View
from tests.support.live import get


@pytest.fixture
def url():
    with serving(View(), ("127.0.0.1", 0), ["Proxy.example"]) as url:
        yield url


def test_only_loopback_names_and_those_of_the_setting_are_served(url):
    def status(host):
        with closing(HTTPConnection(urlsplit(url).netloc)) as connection:
            connection.request("GET", "/metrics", headers={"Host": host})
            return connection.getresponse().status

    served = ["localhost", "LOCALHOST:80", "127.0.0.1:9472", "[::1]:9472", "[::1]", "proxy.example:443"]
    refused = ["other.example", "localhost.other.example", "127.0.0.1.other.example", "192.0.2.1", ""]
    assert {host: status(host) for host in served} == dict.fromkeys(served, 200)
    assert {host: status(host) for host in refused} == dict.fromkeys(refused, 421)


def test_health_answers_beside_a_crowd_of_slow_clients(url):
    with ExitStack() as crowd:
        for _ in range(3):
            for _ in range(100):
                slow = crowd.enter_context(socket.create_connection(("127.0.0.1", urlsplit(url).port)))
                slow.sendall(b"GET /healthz HTTP/1.1\r\n")
            assert get(f"{url}/healthz") == (200, "ok\n")
