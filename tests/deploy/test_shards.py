from tests.support.live import ROOT, Daemon, Mosquitto, Subscriber, cli, wait_for
from tests.support.traffic import history, same_forecast, singly, undisturbed


def under(prefix, topic):
    return topic.replace("streamfesn", prefix, 1)


def test_two_shards_share_a_broker_and_one_moves_with_nothing_lost(tmp_path):
    # The cells have the same names in both. While north moves, more is sent than a stock broker would queue.
    feeds = {"north": history(30, 72, seed=1), "south": history(30, 72, seed=2)}
    before = 30 * 30 + 7

    def send(prefix, part):
        broker.send((under(prefix, topic), payload) for topic, payload in singly(feeds[prefix][part]))

    with (
        Mosquitto(tmp_path / "broker", (ROOT / "deploy/mosquitto/streamfesn.conf").read_text()) as broker,
        Daemon(tmp_path / "north", broker.url, 'prefix = "north"') as north,
        Daemon(tmp_path / "south", broker.url, 'prefix = "south"') as south,
        Daemon(tmp_path / "elsewhere", broker.url, 'prefix = "north"') as moved,
    ):
        broker.start()
        north.start()
        south.start()
        send("north", slice(before))
        send("south", slice(before))
        assert north.stop() == 0  # wherever it has got to
        assert north.cli("backup", tmp_path / "north.tar").returncode == 0
        send("north", slice(before, None))
        send("south", slice(before, None))
        assert cli("restore", tmp_path / "north.tar", "--state-dir", moved.state).returncode == 0
        moved.start()

        with Subscriber(broker.port, "+/forecast/+") as seen:
            for prefix, shard in (("north", moved), ("south", south)):
                expected = {under(prefix, topic): f for topic, f in undisturbed(feeds[prefix]).items()}
                assert len(expected) == 30
                for topic, forecast in expected.items():
                    wait_for(lambda t=topic, f=forecast: same_forecast(seen.json(t), f), topic, seconds=30)
                assert shard.metric("readings_total", outcome="accepted") == len(feeds[prefix])
                assert shard.metric("sessions_lost_total") == 0
