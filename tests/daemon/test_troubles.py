"""Health names each trouble, with since when."""

import subprocess
import time

import msgspec
import numpy as np

from streamfesn.daemon.health import Health
from streamfesn.daemon.mqtt.drops import TOPICS, Drops
from streamfesn.daemon.troubles import Troubles
from streamfesn.simulate.fleet import START
from tests.support.engine import Rig, reading, readings
from tests.support.live import Daemon, Mosquitto, blast, program, wait_for

HOUR, DAY = 3600, 86400


def test_a_problem_keeps_its_start_and_ends_with_its_cause():
    troubles, engine, full = Troubles(), Rig().engine, Health(problems=["the disk is full"])
    troubles.review(full, [], engine, START)
    found = troubles.review(full, ["the session is short"], engine, START + HOUR)
    assert [(t.text, t.since, t.fails) for t in found] == [
        ("the disk is full", START, True),
        ("the session is short", START + HOUR, False),
    ]
    assert troubles.review(Health(), [], engine, START + 2 * HOUR) == []


def test_losses_are_counted_through_a_restart_and_named_for_a_day_after_the_last():
    troubles, engine = Troubles(), Rig().engine
    troubles.review(Health(qos_0_messages=5), [], engine, START)
    troubles = msgspec.convert(msgspec.to_builtins(troubles), Troubles)
    troubles.review(Health(), [], engine, START + HOUR)
    troubles.review(Health(qos_0_messages=2), [], engine, START + 2 * HOUR)
    (found,) = troubles.review(Health(qos_0_messages=2), [], engine, START + DAY + HOUR)
    assert (found.count, found.since, found.last) == (7, START, START + 2 * HOUR)
    assert troubles.review(Health(qos_0_messages=2), [], engine, START + 2 * DAY) == []
    (found,) = troubles.review(Health(qos_0_messages=3), [], engine, START + 3 * DAY)
    assert (found.count, found.since) == (1, START + 3 * DAY)


def test_an_upgraded_states_old_losses_are_not_news():
    rig, troubles = Rig(), Troubles()
    rig.send("streamfesn/traffic", b"{")
    troubles.start(Health(), rig.engine)
    assert troubles.review(Health(), [], rig.engine, START) == []


def test_a_silent_feed_is_named_from_the_end_of_its_last_hour():
    rig = Rig()
    for hour in range(12):
        now = START + (hour + 1) * HOUR
        if hour < 6:
            rig.traffic(readings(np.ones((1, 3)), now - HOUR), arrival=now)
        rig.tick(now + 60)
    (found,) = Troubles().review(Health(), [], rig.engine, now)
    assert (found.text, found.since) == ("the feed of the stream 'traffic' is silent", START + 6 * HOUR)


def test_hours_dropped_for_want_of_a_part_are_named():
    rig = Rig()
    quarters = [q for q in range(4 * 72) if q < 4 * 24 or q > 4 * 26 or q % 4 != 1]
    for quarter in quarters:
        rig.traffic([reading("north", START + 900 * quarter, 5 + quarter % 3)])
    dropped = rig.engine.stream(None).incomplete_hours
    (found,) = Troubles().review(Health(), [], rig.engine, START)
    assert "dropped for want of a part" in found.text
    assert found.count == dropped == 2


def test_a_restarted_broker_that_drops_as_many_again_is_not_taken_for_the_old_one():
    drops, (uptime, dropped) = Drops(), TOPICS
    for now, up, total in ((START, 900, 500), (START + HOUR, 900 + HOUR, 500), (START + DAY, 2 * HOUR, 1000)):
        drops.hear(uptime, b"%d seconds" % up, now)
        drops.hear(dropped, b"500", now)
        assert drops.total == total


def test_a_daemon_names_what_was_lost_and_still_does_after_it_and_the_broker_restart(tmp_path):
    def named():
        return {t["text"].split(",")[0]: t for t in daemon.api("status")["health"]["troubles"]}

    began, dropped = time.time(), "messages dropped by the broker"
    settings = "max_queued_messages 10\nsys_interval 1"
    with Mosquitto(tmp_path / "broker", settings).start() as broker, Daemon(tmp_path, broker.url) as daemon:
        daemon.start()
        assert named() == {}
        daemon.stop()
        blast(broker.port, [("streamfesn/traffic", reading(f"c{n}", START, 1)) for n in range(510)])
        daemon.start().await_metric("broker_dropped_total", 500)
        at = ["-h", "127.0.0.1", "-p", str(broker.port)]
        subprocess.run([program("mosquitto_pub"), *at, "-t", "streamfesn/traffic", "-m", "{"], check=True)
        wait_for(lambda: len(named()) == 3, "the drops, the rejection and QoS 0")
        before = named()
        assert daemon.get("/healthz")[0] == 200
        daemon.stop()
        broker.stop()
        broker.start()
        daemon.start()
        wait_for(lambda: named().keys() - before.keys() == {"sessions lost by the broker"}, "the session")
        assert before.items() <= named().items()
        assert (before[dropped]["count"], before["messages sent at QoS 0"]["count"]) == (500, 1)
        assert began < before[dropped]["since"] < time.time()
        assert daemon.metric("broker_dropped_total") == 500
        (reason,) = filter(None, (trouble["reason"] for trouble in before.values()))
        shown = " ".join(daemon.cli("status").stdout.split())
        assert "for any of its clients: 500" in shown
        assert reason in shown
