"""Settings, from flags, then STREAMFESN_* variables, then one TOML file.

The file's top level holds the daemon's keys, the broker's, and those of the default stream and of circuits.
`[streams.NAME]` and `[circuits.NAME]` hold the keys of one more stream, or of one circuit.
"""

import logging
import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal, TypeVar, get_origin

import msgspec
from msgspec import Struct

from streamfesn.circuits.settings import CircuitSettings
from streamfesn.daemon.alertmanager.settings import AlertmanagerSettings
from streamfesn.daemon.mqtt.settings import BrokerSettings
from streamfesn.engine.settings import EngineSettings, StreamSettings
from streamfesn.errors import InputError
from streamfesn.traffic.alerts.settings import AlertSettings
from streamfesn.traffic.plan import Plan
from streamfesn.traffic.settings import ForecastSettings
from streamfesn.wire.feed import FeedSettings
from streamfesn.wire.topics import DEFAULT_STREAM

log = logging.getLogger(__name__)

_S = TypeVar("_S", bound=Struct)
_VARIABLE_PREFIX = "STREAMFESN_"
_STREAM_NAME = re.compile(r"[\w-]{1,64}")


def _default_state_dir() -> str:
    home = os.environ.get("XDG_STATE_HOME") or "~/.local/state"
    return os.environ.get("STATE_DIRECTORY") or f"{home}/streamfesn"


class DaemonSettings(Struct, frozen=True, kw_only=True):
    state_dir: str = msgspec.field(default_factory=_default_state_dir)
    http: str = "127.0.0.1:9472"
    http_hosts: tuple[str, ...] = ()  # names that the port answers to, beside loopback's
    publish_rate: float = (
        2000  # messages a second: what an ordinary subscriber of a stock broker keeps up with
    )
    batch_forecasts: bool = False
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    def __post_init__(self) -> None:
        if not re.fullmatch(r".*:\d{1,5}", self.http, re.ASCII) or self.http_address[1] > 65535:
            raise InputError(f"`http` must be HOST:PORT, not {self.http!r}")
        if not 1 <= self.publish_rate <= 1e6:
            raise InputError(f"`publish_rate` must be from 1 to 1,000,000, not {self.publish_rate}")

    @property
    def folder(self) -> Path:
        return Path(self.state_dir).expanduser()

    @property
    def http_address(self) -> tuple[str, int]:
        host, _, port = self.http.rpartition(":")
        return host.strip("[]") or "127.0.0.1", int(port)


class Settings(Struct, frozen=True, kw_only=True):
    daemon: DaemonSettings = msgspec.field(default_factory=DaemonSettings)
    broker: BrokerSettings = BrokerSettings()
    alertmanager: AlertmanagerSettings = AlertmanagerSettings()
    engine: EngineSettings = msgspec.field(default_factory=EngineSettings)

    def check_secrets(self) -> None:
        self.broker.check_files()
        self.alertmanager.headers()


def _fields(*structs: type[Struct], leave: Iterable[str] = ()) -> dict[str, Any]:
    found = (field for struct in structs for field in msgspec.structs.fields(struct))
    return {field.name: field.type for field in found if field.name not in leave}


_STREAM_FILE_KEYS = ("capacity_file", "groups_file", "windows_file")
_STREAM_KEYS = _fields(ForecastSettings, FeedSettings, AlertSettings) | {
    **_fields(StreamSettings, leave=("forecast", "feed", "alerts", "capacities", "plan")),
    **dict.fromkeys(_STREAM_FILE_KEYS, str),
}
_CIRCUIT_KEYS = _fields(CircuitSettings)
_TOP_KEYS = (
    _fields(DaemonSettings, BrokerSettings, AlertmanagerSettings)
    | {"max_circuits": int}
    | _STREAM_KEYS
    | _CIRCUIT_KEYS
)
_CALENDAR_KEYS = ("timezone", "country", "holidays")  # other streams inherit these from the top level
_PATH_KEYS = ("state_dir", *_STREAM_FILE_KEYS)
# Each is a path, or a systemd credential's name.
_SECRET_KEYS = ("password_file", "ca_file", "cert_file", "key_file", "alertmanager_password_file")


def load_settings(config: Path | None = None, *, read_files: bool = True, **flags: object) -> Settings:
    """Without `read_files`, what the streams' files hold is left out, and a bad one is no obstacle."""
    config = config or (Path(named) if (named := os.environ.get("STREAMFESN_CONFIG")) else None)
    top = _table(_read(config), "the file", [*_TOP_KEYS, "streams", "circuits"], config) if config else {}
    streams = _tables(top.pop("streams", {}), "streams", _STREAM_KEYS, config)
    circuits = _tables(top.pop("circuits", {}), "circuits", _CIRCUIT_KEYS, config)
    overrides = _variables() | {key: value for key, value in flags.items() if value is not None}
    top |= overrides
    if isinstance(top.get("broker"), list):
        top["broker"] = ",".join(map(str, top["broker"]))
    for table in () if read_files else (top, overrides, *streams.values()):
        for key in _STREAM_FILE_KEYS:
            table.pop(key, None)

    calendar = {key: top[key] for key in _CALENDAR_KEYS if key in top}
    default = top | streams.pop(DEFAULT_STREAM, {}) | overrides
    engine = _build(EngineSettings, top)
    engine = msgspec.structs.replace(
        engine,
        streams={DEFAULT_STREAM: _stream(default, "")}
        | {name: _stream(calendar | keys, f"[streams.{name}] ") for name, keys in streams.items()},
        circuit=_build(CircuitSettings, top),
        circuits={
            name: _build(CircuitSettings, top | keys, f"[circuits.{name}] ")
            for name, keys in circuits.items()
        },
    )
    if bad := [name for name in streams if not _STREAM_NAME.fullmatch(name)]:
        raise InputError(f"the stream name {bad[0]!r} must be letters, digits, _ and -")
    return Settings(
        daemon=_build(DaemonSettings, top),
        broker=_build(BrokerSettings, top),
        alertmanager=_build(AlertmanagerSettings, top),
        engine=engine,
    )


def _read(config: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(config.read_text("utf-8-sig"))
    except UnicodeError as error:
        raise InputError(f"{config} is not UTF-8 text; save it as UTF-8") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{config} is not valid TOML: {error}") from error


def _table(raw: object, where: str, known: Iterable[str], config: Path | None) -> dict[str, Any]:
    """One table's keys, spelt our way. A relative path starts from the file's folder."""
    if not isinstance(raw, dict):
        raise InputError(f"{config}: {where} must be a table")
    table: dict[str, Any] = {}
    for spelt, value in raw.items():
        key = spelt.lower().replace("-", "_")
        if key not in known:
            raise InputError(f"{config}: {where} has the unknown key `{spelt}`{_hint(key, known)}")
        if key in table:
            raise InputError(f"{config}: {where} has `{key}` twice")
        if config and key in _PATH_KEYS + _SECRET_KEYS and isinstance(value, str):
            path = config.parent / Path(value).expanduser()
            if key in _PATH_KEYS or (value and path.exists()):
                value = str(path)
        table[key] = value
    return table


def _tables(raw: object, kind: str, known: Iterable[str], config: Path | None) -> dict[str, dict[str, Any]]:
    if not isinstance(raw, dict):
        raise InputError(f"{config}: write each of `{kind}` as a table [{kind}.NAME]")
    return {name: _table(table, f"[{kind}.{name}]", known, config) for name, table in raw.items()}


def _hint(key: str, known: Iterable[str]) -> str:
    if key in _TOP_KEYS:
        return "; it belongs at the top of the file, above any [table]"
    return "".join(f"; did you mean `{near}`?" for near in get_close_matches(key, list(known), 1, 0.75))


def _variables() -> dict[str, Any]:
    found = {}
    for variable, value in os.environ.items():
        key = variable.removeprefix(_VARIABLE_PREFIX).lower()
        if not variable.startswith(_VARIABLE_PREFIX) or key == "config" or not value:
            continue
        if key in _TOP_KEYS:
            found[key] = int(value) if key == "cell" and re.fullmatch(r"-?[0-9]+", value) else value
        elif hint := _hint(key, _TOP_KEYS):
            raise InputError(f"the variable {variable} is no setting{hint}")
        else:  # Kubernetes names variables after services
            log.warning("the variable %s is no setting, and is ignored", variable)
    return found


def _build(struct: type[_S], keys: Mapping[str, Any], where: str = "") -> _S:
    """`struct` from those of `keys` that are its own."""
    values = {name: _typed(keys[name], kind) for name, kind in _fields(struct).items() if name in keys}
    try:
        return msgspec.convert(values, struct, strict=False)
    except msgspec.ValidationError as error:
        cause, _, path = str(error).partition(" - at `$.")
        raise InputError(f"{where}the setting `{path}: {cause}" if path else f"{where}{cause}") from error


def _typed(value: Any, kind: Any) -> Any:
    """Allow what people type: a list as one string with commas, a choice in any case or without quotes."""
    if get_origin(kind) is tuple and isinstance(value, str):
        return [item.strip() for item in value.split(",")]
    return str(value).lower() if get_origin(kind) is Literal else value


def _stream(keys: Mapping[str, Any], where: str) -> StreamSettings:
    forecast, feed = _build(ForecastSettings, keys, where), _build(FeedSettings, keys, where)
    capacity_file, *plan_files = (Path(str(keys[key])) if key in keys else None for key in _STREAM_FILE_KEYS)
    capacities, plan = {}, Plan()
    if capacity_file:
        from streamfesn.files.capacities import read_capacities

        capacities = read_capacities(capacity_file)
    if any(plan_files):
        from streamfesn.files.plans import read_plan

        plan = read_plan(plan_files[0], plan_files[1], forecast.timezone, mean=feed.rollup == "mean")
    return msgspec.structs.replace(
        _build(StreamSettings, keys, where),
        forecast=forecast,
        feed=feed,
        alerts=_build(AlertSettings, keys, where),
        capacities=capacities,
        plan=plan,
    )
