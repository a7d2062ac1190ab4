"""Where Alertmanager is, and how to prove who we are."""

from base64 import b64encode
from urllib.parse import urlsplit

from msgspec import Struct

from streamfesn.daemon.secrets import read_password
from streamfesn.errors import InputError


class AlertmanagerSettings(Struct, frozen=True, kw_only=True):
    alertmanager_url: str | None = None
    alertmanager_username: str | None = None
    alertmanager_password_file: str | None = None

    def __post_init__(self) -> None:
        if (self.alertmanager_username is None) != (self.alertmanager_password_file is None):
            raise InputError("`alertmanager_username` and `alertmanager_password_file` need each other")
        if not (text := self.alertmanager_url):
            return
        if "@" in text:  # and so the URL is never echoed
            raise InputError(
                "`alertmanager_url` must hold no credentials; "
                "use `alertmanager_username` and `alertmanager_password_file`"
            )
        try:
            url = urlsplit(text)
            valid = url.scheme in ("http", "https") and url.hostname and url.port != 0 and not url.query
        except ValueError:
            valid = False
        if not (valid and text.isascii() and text.isprintable() and " " not in text):
            raise InputError(f"`alertmanager_url` must be like http://HOST:9093, or https://, not {text!r}")

    def headers(self) -> dict[str, str]:
        if not self.alertmanager_password_file:
            return {}
        password = read_password("alertmanager_password_file", self.alertmanager_password_file)
        pair = f"{self.alertmanager_username}:{password}"
        return {"Authorization": f"Basic {b64encode(pair.encode()).decode()}"}
