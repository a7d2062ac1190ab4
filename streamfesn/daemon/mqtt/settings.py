"""Where the broker is, and how to prove who we are."""

import ssl
from typing import Literal, NamedTuple, Self
from urllib.parse import urlsplit

from msgspec import Struct

from streamfesn.daemon.secrets import credential, read_password
from streamfesn.errors import InputError
from streamfesn.wire.topics import Topics

_PORTS = {"mqtt": 1883, "tcp": 1883, "mqtts": 8883, "ssl": 8883}
_PASSWORD_CREDENTIAL = "mqtt-password"


class Node(NamedTuple):
    url: str
    host: str
    port: int
    is_tls: bool

    @classmethod
    def at(cls, url: str) -> Self:
        parts = urlsplit(url if "//" in url else f"mqtt://{url}")
        usual_port = _PORTS[parts.scheme]
        if not parts.hostname:
            raise ValueError("there is no host")
        return cls(url, parts.hostname, parts.port or usual_port, parts.scheme in ("mqtts", "ssl"))


class BrokerSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    broker: str = "mqtt://127.0.0.1:1883"  # or a cluster's nodes, with commas
    prefix: str = "streamfesn"  # of every topic
    protocol: Literal["5", "3.1.1"] = "5"  # 3.1.1 is used anyway if the broker says that it has no 5
    client_id: str | None = None  # by default the state's own
    session_days: int = 14  # how long the broker queues for a daemon that is down
    username: str | None = None
    password_file: str | None = None
    ca_file: str | None = None  # by default the system's authorities
    cert_file: str | None = None
    key_file: str | None = None

    def __post_init__(self) -> None:
        if "@" in self.broker:  # and so the URL is never echoed
            raise InputError("`broker` must hold no credentials; use `username` and `password_file`")
        try:
            nodes = self.nodes
        except (KeyError, ValueError):
            raise InputError(
                f"`broker` must be mqtt://HOST:PORT or mqtts://HOST:PORT, not {self.broker!r}"
            ) from None
        if len({node.is_tls for node in nodes}) > 1:
            raise InputError("the nodes in `broker` must all be mqtt:// or all be mqtts://")
        if (self.ca_file or self.cert_file or self.key_file) and not self.is_tls:
            raise InputError("`ca_file`, `cert_file` and `key_file` need an mqtts:// `broker`")
        if self.key_file and not self.cert_file:
            raise InputError("`key_file` needs `cert_file`")
        if self.password_file and not self.username:
            raise InputError("`password_file` needs `username`")
        if not 1 <= self.session_days <= 3650:
            raise InputError(f"`session_days` must be from 1 to 3650, not {self.session_days}")
        Topics(self.prefix)

    @property
    def topics(self) -> Topics:
        return Topics(self.prefix)

    @property
    def nodes(self) -> list[Node]:
        return [Node.at(url.strip()) for url in self.broker.split(",")]

    @property
    def is_tls(self) -> bool:
        return self.nodes[0].is_tls

    def password(self) -> str | None:
        """From `password_file`, or else from the systemd credential."""
        file = self.password_file or credential(_PASSWORD_CREDENTIAL)
        return read_password("password_file", file) if file else None

    def tls_context(self) -> ssl.SSLContext | None:
        """The broker's certificate and name are always verified."""
        if not self.is_tls:
            return None
        ca, cert, key = (
            name and (credential(name) or name) for name in (self.ca_file, self.cert_file, self.key_file)
        )
        try:
            context = ssl.create_default_context(cafile=ca)
        except OSError as error:
            raise InputError(f"`ca_file` {ca} cannot be used: {error}") from error
        try:
            if cert:
                context.load_cert_chain(cert, key, password="")
        except OSError as error:
            raise InputError(f"`cert_file` {cert} and its `key_file` cannot be used: {error}") from error
        return context

    def check_files(self) -> None:
        self.password()
        self.tls_context()
