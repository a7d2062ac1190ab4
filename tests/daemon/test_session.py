import pytest

from streamfesn.daemon.mqtt import session


@pytest.fixture
def flow(monkeypatch):
    """Stores messages ten times a second after a resumed connection, and tells whether more may wait."""
    now = [1000.0]
    monkeypatch.setattr(session, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
    queue = session.BrokerQueue()
    queue.connected(resumed=True)
    queue.subscribed()

    def flow(seconds, messages, pause=0.0):
        now[0] += pause
        for _ in range(int(10 * seconds)):
            now[0] += 0.1
            queue.stored(messages)
        return queue.may_hold_more

    return flow


def test_messages_may_have_waited_until_they_stop_coming_a_window_at_a_time(flow):
    assert flow(120, messages=500)
    assert not flow(1, messages=3)
    assert not flow(5, messages=500)
    assert flow(5, messages=500, pause=60), "intake has stalled"


def test_a_dense_live_feed_is_not_taken_for_the_queue_for_ever(flow):
    assert not flow(660, messages=33)
    assert flow(120, messages=500, pause=60), "a stall begins it anew"
