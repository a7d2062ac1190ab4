"""The model that settings choose, and the fingerprint of all that shapes what it learns."""

import msgspec

from streamfesn.state.fingerprint import fingerprint
from streamfesn.traffic.history import History
from streamfesn.traffic.models.fesn.model import SharedModel
from streamfesn.traffic.models.protocol import Model
from streamfesn.traffic.settings import ForecastSettings

_OF_OUTPUT_ALONE = ("horizon", "level", "maximum", "retire_days")


def model_for(settings: ForecastSettings, history: History) -> Model:
    if settings.preset == "paper":
        from streamfesn.traffic.models.paper import PaperModel  # it loads scipy, which the default spares

        return PaperModel(settings, history)
    return SharedModel(settings, history)


def model_fingerprint(settings: ForecastSettings) -> str:
    shaping = {
        key: value for key, value in msgspec.to_builtins(settings).items() if key not in _OF_OUTPUT_ALONE
    }
    code = fingerprint(
        "traffic/models",
        "traffic/admission.py",
        "traffic/calendar.py",
        "traffic/countries.py",
        "traffic/settings.py",
        "reservoir",
    )
    return f"{code} {msgspec.json.encode(shaping).decode()}"
