import msgspec
import numpy as np
import pytest

from streamfesn.errors import InputError
from streamfesn.simulate.fleet import simulated_traffic
from streamfesn.state import archive
from streamfesn.traffic.alerts.alerts import Alerts
from streamfesn.traffic.alerts.ranking import nearest_congestion, worst_forecast
from streamfesn.traffic.alerts.settings import AlertSettings
from streamfesn.traffic.fleet import Fleet

START, HOUR, WARM = 1_704_067_200, 3600, 14 * 24


class Network:
    """Simulated cells with a daily shape of 40 to 160, each hour reported as it ends. `hour` is the next."""

    def __init__(self, cells=6, noise=0.05, restart_in=None, **settings):
        self.fleet, self.alerts = Fleet(), Alerts(AlertSettings(**settings))
        self.rows = self.fleet.rows([f"c{i}" for i in range(cells)])
        self.rng, self.noise, self.restart_in = np.random.default_rng(0), noise, restart_in
        self.raised, self.hour, self.now = [], WARM, START + WARM * HOUR
        self.send(self.rows, range(WARM))

    def send(self, rows, hours, gain=1.0, arrival=None, capacity=np.nan):
        hours, rows = (x.ravel() for x in np.meshgrid(list(hours), rows, indexing="ij"))
        noise = self.rng.lognormal(0, np.broadcast_to(self.noise, len(self.rows))[rows])
        values = (100 - 60 * np.cos(hours * np.pi / 12)) * noise * np.broadcast_to(gain, len(self.rows))[rows]
        readings = rows, START + hours * HOUR, values
        arrivals, capacities = (np.full(len(rows), float(x)) for x in (arrival or self.now, capacity))
        learned = self.fleet.learn(*readings)
        self.raised += self.alerts.observe(self.fleet, *readings, arrivals, capacities, learned)

    def wait(self, minutes):
        for _ in range(minutes // 5):
            self.now += 300
            self.raised += self.alerts.tick(self.fleet, self.now)

    def run(self, hours, gain=1.0, absent=(), capacity=np.nan):
        for _ in range(hours):
            self.wait(round((START + (self.hour + 1) * HOUR - self.now) / 60))
            self.send(np.setdiff1d(self.rows, absent), [self.hour], gain, capacity=capacity)
            self.hour += 1
            if self.restart_in:
                archive.save(self.restart_in / "alerts", self.alerts.state())
                self.alerts = Alerts.from_state(archive.load(self.restart_in / "alerts"))
        return self

    def news(self):
        self.last, self.raised = self.raised, []
        return [(alert.cell, alert.kind, alert.state) for alert in self.last]


def first(gain, cells=6):
    return np.array([gain] + [1.0] * (cells - 1))


def test_ordinary_traffic_raises_nothing():
    assert Network(cells=20).run(7 * 24).news() == []


@pytest.mark.parametrize("noise", [0.05, 0.4])
@pytest.mark.parametrize("hour", [3, 12])
def test_a_sleeping_cell_fires_within_two_hours_and_resolves_only_when_it_wakes(noise, hour):
    network = Network(noise=noise).run(hour)
    network.news()
    assert network.run(2, first(0)).news() == [("c0", "anomaly", "firing")]
    assert network.last[0].cause == "sleeping"
    assert [x for x in network.run(72, first(0)).news() if x[0] == "c0"] == []
    assert [x for x in network.run(72).news() if x[0] == "c0"] == [("c0", "anomaly", "resolved")]


def test_a_spike_fires_at_once_and_blinds_no_cell_to_the_next_fault():
    network = Network().run(12)
    assert network.run(1, first(1000)).news() == [("c0", "anomaly", "firing")]
    assert (network.last[0].cause, network.last[0].ts) == ("high", START + (WARM + 12) * HOUR)
    assert network.last[0].expected == pytest.approx(160, rel=0.15)
    assert network.run(47).news() == [("c0", "anomaly", "resolved")]
    assert network.run(2, first(0)).news() == [("c0", "anomaly", "firing")]


def test_a_cell_that_often_goes_idle_soon_stops_raising_alerts():
    network, idle = Network(), np.random.default_rng(1).random(28 * 24) < 0.3
    for hour, is_idle in enumerate(idle):
        network.run(1, first(0 if is_idle else 1))
        if hour == len(idle) // 2:
            network.news()
    assert network.news().count(("c0", "anomaly", "firing")) <= 1


def test_history_raises_nothing():
    network = Network(capacity=1000)
    later = network.now + 200 * HOUR
    network.send(network.rows[1:], range(WARM, WARM + 50), 100 * first(1), arrival=later)
    network.send(network.rows[1:], range(WARM + 50, WARM + 60), 0, arrival=later)
    assert network.news() == []
    network.now = later
    network.wait(300)
    assert network.news() == [(None, "silent", "firing")]  # the live feed did stop


def test_congestion_says_when_and_how_likely_and_fires_once():
    network = Network()
    network.alerts.set_capacities({"c1": 140.0, "c2": 400.0})
    assert network.run(72).news() == [("c1", "congestion", "firing")]
    (alert,) = network.last
    assert alert.when.hour in (9, 10) and alert.probability > 0.9
    assert (alert.capacity, alert.peak) == (140, pytest.approx(160, rel=0.1))
    assert network.run(1, capacity=500).news() == [("c1", "congestion", "resolved")]
    assert network.run(5).alerts.capacities(network.fleet).tolist() == [500] * 6


def test_a_forecast_that_hovers_at_capacity_does_not_flap():
    network = Network(cells=20, capacity=160).run(96)
    fired = [cell for cell, _, state in network.news() if state == "firing"]
    assert 10 <= len(set(fired)) <= len(fired) <= 30


def test_listed_capacities_serve_later_cells_and_reused_rows():
    network = Network(capacity=900)
    fleet, alerts = network.fleet, network.alerts
    alerts.set_capacities({"new": 5.0, "c0": 700.0})
    assert alerts.capacities(fleet)[:2].tolist() == [700, 900]
    alerts.reset(fleet, network.rows[:1], network.now)
    fleet.forget(network.rows[:1])
    alerts.capacities(fleet)
    row, other = fleet.rows(["new", "other"])
    assert alerts.capacities(fleet)[[row, other]].tolist() == [5, 900]


def test_a_cell_is_silent_after_three_missed_hours():
    network = Network().run(2, absent=[0])
    network.wait(55)
    assert network.news() == []
    network.run(1, absent=[0]).wait(15)
    assert network.news() == [("c0", "silent", "firing")]
    assert network.alerts.attendance(network.fleet) == (6, 5)
    assert network.alerts.firing() == {"anomaly": 0, "congestion": 0, "silent": 1}
    assert network.run(30, absent=[0]).news() == []
    assert network.alerts.attendance(network.fleet) == (5, 5)
    assert network.run(5).news() == [("c0", "silent", "resolved")]


def test_a_cell_that_only_lags_is_not_silent():
    network = Network().run(4, absent=[0])
    for _ in range(12):
        network.send([0], [network.hour - 4])
        network.run(1, absent=[0])
    assert network.news() == [("c0", "silent", "firing"), ("c0", "silent", "resolved")]


@pytest.mark.parametrize("catches_up", [False, True])
def test_a_feed_that_stops_is_one_alert_even_if_it_returns_cell_by_cell(catches_up):
    network = Network(cells=20)
    network.wait(180)
    assert network.news() == []
    network.wait(7 * 60)
    assert network.news() == [(None, "silent", "firing")]
    for row in network.rows[1:]:
        network.send([row], range(WARM if catches_up else WARM + 9, WARM + 10))
        network.wait(5)
    network.hour += 10
    assert network.news() == [(None, "silent", "resolved")]
    assert network.run(5, absent=[0]).news() == [("c0", "silent", "firing")]


def test_a_few_cells_that_go_on_do_not_hide_that_the_feed_stopped():
    assert Network(cells=40).run(6, absent=range(1, 40)).news() == [(None, "silent", "firing")]


def test_the_feed_stays_silent_while_a_few_cells_go_on():
    assert Network(cells=50).run(30, absent=range(1, 50)).news() == [(None, "silent", "firing")]


@pytest.mark.parametrize(("cells", "stopped"), [(2, 1), (50, 25), (50, 40)])
def test_cells_that_stop_together_are_each_silent_on_time(cells, stopped):
    network = Network(cells=cells).run(3, absent=range(stopped))
    network.wait(15)
    assert network.news() == [(f"c{cell}", "silent", "firing") for cell in range(stopped)]
    assert network.run(12, absent=range(stopped)).news() == []


def test_congestion_expires_with_the_forecast():
    network = Network(capacity=100).run(50, absent=[0])
    assert [x[2] for x in network.news() if x[:2] == ("c0", "congestion")] == ["firing", "resolved"]


def test_the_daemons_own_downtime_and_the_replay_after_it_raise_nothing():
    network = Network(cells=20)
    network.now += 20 * HOUR
    network.wait(5)
    for row in network.rows:
        network.send([row], range(WARM, WARM + 20))
        network.wait(5)
    network.hour += 20
    assert network.run(6).news() == []


def test_restarts_change_no_alert(tmp_path):
    def story(network):
        network.run(10).run(4, first(0), absent=[1]).run(20, capacity=100).run(2, capacity=900).wait(240)
        return network.run(2).raised

    unbroken = story(Network())
    assert {(alert.kind, alert.state) for alert in unbroken} == {
        (kind, state) for kind in ("anomaly", "congestion", "silent") for state in ("firing", "resolved")
    }
    assert story(Network(restart_in=tmp_path)) == unbroken


def test_an_edit_keeps_what_is_firing_and_a_reset_resolves_it():
    network = Network(capacity=100).run(12).run(2, first(0))
    alerts = network.alerts.reconfigured(AlertSettings(capacity=50))
    assert alerts.firing_for(0) == ["anomaly", "congestion"]
    resolved = alerts.reset(network.fleet, np.array([0]), network.now)
    assert [(x.kind, x.state) for x in resolved] == [("anomaly", "resolved"), ("congestion", "resolved")]
    assert alerts.firing() == {"anomaly": 0, "congestion": 5, "silent": 0}


def test_a_cells_alert_state_is_under_100_bytes():
    assert sum(column[0].nbytes for column in Network().alerts.state()["cells"].values()) < 100


@pytest.mark.parametrize("key", ["capacity", "congestion_probability", "anomaly_threshold", "silent_hours"])
def test_a_bad_setting_is_refused_by_name(key):
    with pytest.raises(InputError, match=key):
        AlertSettings(**{key: 0})


def test_cells_are_ranked_by_their_peaks_share_of_capacity():
    network = Network()
    fleet, alerts = network.fleet, network.alerts
    assert nearest_congestion(fleet, alerts, 3) == []
    alerts.set_capacities({"c0": 800.0, "c2": 100.0, "c3": 400.0, "c4": 200.0, "new": 1.0})
    fleet.rows(["new"])
    ranked = nearest_congestion(fleet, alerts, 3)
    assert [cell.cell for cell in ranked] == ["c2", "c4", "c3"]
    assert [cell.score for cell in ranked] == pytest.approx([1.6, 0.8, 0.4], rel=0.1)
    assert ranked[0].probability > 0.99 > 0.1 > ranked[1].probability
    assert [cell.cell for cell in nearest_congestion(fleet, alerts, 9, np.array([0, 1, 3, 6]))] == [
        "c3",
        "c0",
    ]
    assert b'"when":"2024-01-15T0' in msgspec.json.encode(ranked[0])


def test_cells_are_ranked_by_their_error_against_the_naive_forecast():
    network = Network(noise=np.linspace(0.01, 0.3, 6)).run(48)
    error, naive = network.fleet.cell_errors()
    ranked = worst_forecast(network.fleet, network.alerts, 4)
    assert [cell.cell for cell in ranked] == [f"c{row}" for row in np.argsort(naive / error)[:4]]
    assert ranked[0].score == pytest.approx(ranked[0].error / ranked[0].naive_error, rel=1e-3)
    assert worst_forecast(Fleet(), Alerts(), 4) == nearest_congestion(Fleet(), Alerts(), 4) == []


def test_a_server_clock_that_was_once_years_ahead_does_not_mute_silence():
    network = Network()
    network.alerts.tick(network.fleet, network.now + 10**8)
    assert network.run(6, absent=[0]).news() == [("c0", "silent", "firing")]


@pytest.mark.parametrize("day", [14, 19], ids=["Monday", "Saturday"])
def test_a_cell_that_comes_back_on_a_day_unlike_the_last_three_is_neither_high_nor_low(day):
    start = START + HOUR * (24 * day + 17 - 240)
    traffic = simulated_traffic(400, 240, start=start, events=0, noise=0.2)
    traffic[-23:-8, :300] = 0
    fleet, alerts = Fleet(), Alerts()
    fleet.rows([f"c{cell}" for cell in range(400)])
    hours, rows = np.indices(traffic.shape).reshape(2, -1)
    ts, values = start + HOUR * hours, traffic.ravel()
    now, no_capacity = np.full(len(ts), ts.max() + HOUR + 60.0), np.full(len(ts), np.nan)
    raised = alerts.observe(fleet, rows, ts, values, now, no_capacity, fleet.learn(rows, ts, values))
    assert len(raised) >= 600 and alerts.firing()["anomaly"] == 0
