import re
from datetime import date

import pytest

from streamfesn.daemon.config import load_settings
from streamfesn.errors import InputError


@pytest.fixture
def load(tmp_path):
    def load(text, **flags):
        (tmp_path / "c.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_settings(tmp_path / "c.toml", **flags)

    return load


def test_flags_beat_variables_and_variables_beat_the_file(load, monkeypatch):
    monkeypatch.setenv("STREAMFESN_HORIZON", "48")
    monkeypatch.setenv("STREAMFESN_TIMEZONE", "Asia/Tokyo")
    monkeypatch.setenv("STREAMFESN_HOLIDAYS", "2026-05-01, 2026-12-25")
    settings = load("[streams.traffic]\nhorizon = 12\nlevel = 0.8\ntimezone = 'UTC'", timezone="Europe/Rome")
    forecast = settings.engine.streams["traffic"].forecast
    assert (forecast.horizon, forecast.level, forecast.timezone) == (48, 0.8, "Europe/Rome")
    assert forecast.holidays == (date(2026, 5, 1), date(2026, 12, 25))


def test_other_streams_inherit_only_the_calendar(load):
    settings = load(
        "timezone = 'Europe/Rome'\nmaximum = 9\ngood = 'OK'\n[streams.prb]\n[circuits.amp]\nexamples = 500"
    )
    prb = settings.engine.streams["prb"].forecast
    assert (prb.timezone, prb.maximum) == ("Europe/Rome", None)
    assert (settings.engine.circuits["amp"].good, settings.engine.circuits["amp"].examples) == ("OK", 500)


def test_a_file_from_windows_reads_as_a_clean_one(load):
    typed = b'\xef\xbb\xbfHorizon = "48"\r\n\r\nprotocol = 5\r\nLog-Level = "INFO"\r\n'
    assert load(typed) == load("horizon = 48")


def test_a_capacity_file_is_found_beside_the_config(load, tmp_path):
    (tmp_path / "capacity.csv").write_text("cell,capacity\nA1,900\n")
    assert load("capacity_file = 'capacity.csv'").engine.streams["traffic"].capacities == {"A1": 900}


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("horizon = 0", "horizon must be"),
        ("horizn = 24", "`horizn`; did you mean `horizon`?"),
        ("horizon = 'long'", "`horizon`"),
        ("[streams.prb]\nhorizon = 999", "[streams.prb] horizon"),
        ("[streams.prb]\nbroker = 'x'", "belongs at the top"),
        ("[streams.'a/b']", "stream name"),
        ("timezone = 'Mars/Base'", "timezone"),
        ("broker = 'http://x'", "`broker`"),
        ("ca_file = 'ca.pem'", "mqtts://"),
        ("http = '9472'", "`http`"),
        ("prefix = 'a/#'", "prefix"),
        ("max_cells = 0", "max_cells"),
        ("horizon 24", "line 1"),
        ("horizon = 24".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_bad_setting_is_refused_by_name(load, text, named):
    with pytest.raises(InputError, match=re.escape(named)):
        load(text)


def test_a_misspelt_variable_is_refused(monkeypatch):
    monkeypatch.setenv("STREAMFESN_TIMEZON", "UTC")
    with pytest.raises(InputError, match="did you mean `timezone`"):
        load_settings()


def test_a_password_in_the_url_is_refused_and_not_echoed():
    with pytest.raises(InputError, match="password_file") as refusal:
        load_settings(broker="mqtt://me:hunter2@127.0.0.1")
    assert "hunter2" not in str(refusal.value)
