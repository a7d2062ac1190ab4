import socket

import pytest

from streamfesn.cli._demo.show import page_address
from streamfesn.daemon.config import DaemonSettings
from streamfesn.errors import InputError
from tests.support.live import free_port


def test_the_demo_takes_the_usual_port_when_it_is_free_and_the_one_given_or_none():
    usual, other = DaemonSettings(http=f"127.0.0.1:{free_port()}"), f"127.0.0.1:{free_port()}"
    assert page_address(None, usual) == usual.http
    assert page_address(other, usual) == other
    with socket.create_server(usual.http_address):
        assert page_address(None, usual) == "127.0.0.1:0"
        with pytest.raises(InputError, match="already in use"):
            page_address(usual.http, usual)
