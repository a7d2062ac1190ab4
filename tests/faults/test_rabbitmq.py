"""RabbitMQ, with permissions for the prefix only. These take the long form."""

import json
import threading
from contextlib import closing

import pytest

from streamfesn.daemon.mqtt.sender import Sender
from streamfesn.daemon.mqtt.settings import BrokerSettings
from tests.support.brokers import RabbitCluster
from tests.support.engine import reading
from tests.support.live import Daemon, Subscriber, wait_for
from tests.support.traffic import history, same_forecast, singly, undisturbed

pytestmark = [pytest.mark.long, pytest.mark.timeout(1200)]

START = 1_772_445_600


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_stock_settings_work_and_a_name_with_dots_stays_one(tmp_path, protocol):
    with RabbitCluster(tmp_path, 1, settings="") as cluster:
        (broker,) = cluster.start()
        with (
            Daemon(tmp_path, broker.url, f'protocol = "{protocol}"') as daemon,
            Subscriber(broker.port, "streamfesn/forecast/+") as watcher,
        ):
            daemon.start()
            names = {"10.0.0.7": "10%2E0%2E0%2E7", "SITE7/1": "SITE7%2F1", "a*b": "a%2Ab", "A 1": "A 1"}
            broker.send([("streamfesn/traffic", [reading(name, START, 5) for name in names])])
            daemon.await_metric("readings_total", len(names))
            names["10.0.0.8"] = "10%2E0%2E0%2E8"
            broker.send(singly([reading(name, START + 3600, 5) for name in names]))
            daemon.await_metric("readings_total", 2 * len(names) - 1, outcome="accepted")
            assert daemon.metric("cells") == len(names)
            for name, level in names.items():
                assert wait_for(lambda: watcher.json(f"streamfesn/forecast/{level}"))["cell"] == name  # noqa: B023
            assert "lost the connection" not in daemon.log
            assert daemon.get("/healthz")[0] == 200
            if protocol == "5":
                assert "keeps our session for only 1 day" in json.dumps(daemon.api("status")["health"])


def test_two_shards_on_three_nodes_lose_nothing_and_learn_nothing_twice_when_one_is_killed(tmp_path):
    feeds = {"streamfesn-north": history(200, 48, seed=1), "streamfesn-south": history(200, 48, seed=2)}
    with RabbitCluster(tmp_path / "cluster", 3) as cluster:
        nodes = cluster.start()
        urls = ",".join(node.url for node in nodes)  # all begin on the first, which leads their queues

        def send(prefix):
            with closing(Sender(BrokerSettings(broker=urls))) as sender:
                pairs = singly(feeds[prefix])
                sender.send(
                    ((t.replace("streamfesn", prefix), json.dumps(p).encode()) for t, p in pairs), 500
                )

        shards = {
            prefix: cluster.enter_context(Daemon(tmp_path / prefix, urls, f'prefix = "{prefix}"')).start()
            for prefix in feeds
        }
        watcher = cluster.enter_context(Subscriber(nodes[2].port, *(f"{p}/forecast/+" for p in feeds)))
        senders = [threading.Thread(target=send, args=(prefix,)) for prefix in feeds]
        for sender in senders:
            sender.start()
        for shard in shards.values():
            shard.await_metric("readings_total", 3000)
        assert all(sender.is_alive() for sender in senders)
        nodes[0].kill()
        for sender in senders:
            sender.join()

        for prefix, shard in shards.items():
            shard.await_metric("readings_total", len(feeds[prefix]), outcome="accepted")
            wait_for(lambda: shard.metric("backlog_messages") == shard.metric("outbox_messages") == 0)  # noqa: B023
            resent = shard.metric("readings_total", outcome="duplicate")
            print(prefix, "had", resent, "readings delivered again")
            assert shard.metric("readings_total") - resent == len(feeds[prefix])
            assert shard.metric("sessions_lost_total") == shard.metric("engine_failures_total") == 0
            assert f"connected to {nodes[1].url}" in shard.log
            for topic, forecast in undisturbed(feeds[prefix]).items():
                topic = topic.replace("streamfesn", prefix)
                wait_for(lambda: same_forecast(watcher.json(topic), forecast), topic)  # noqa: B023
