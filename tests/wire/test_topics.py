import pytest
from hypothesis import given
from hypothesis import strategies as st
from paho.mqtt.client import topic_matches_sub

from streamfesn.errors import InputError
from streamfesn.wire.feed import FeedSettings
from streamfesn.wire.topics import Topics, broadest, escape, filter_pattern, unescape

names = st.text(
    st.characters(codec="utf-8") | st.sampled_from("/+#%2F\0\n\uffff\ufdd0\U0001fffe"), min_size=1
)
topics = st.lists(st.sampled_from("ab"), min_size=1, max_size=4).map("/".join)
filters = st.tuples(st.lists(st.sampled_from("ab+"), max_size=3), st.sampled_from("ab+#")).map(
    lambda levels: "/".join([*levels[0], levels[1]])
)


@pytest.mark.parametrize(
    ("name", "level"),
    [("SITE7/1", "SITE7%2F1"), ("a+b#", "a%2Bb%23"), ("东湖_49", "东湖_49"), ("5% off\n", "5%25 off%0A")],
)
def test_only_unsafe_characters_are_escaped(name, level):
    assert Topics().forecast("traffic", name) == f"streamfesn/forecast/{level}"


@given(names)
def test_any_name_becomes_one_publishable_level_and_comes_back(name):
    level = escape(name)
    assert unescape(level) == name
    assert not set(level) & set("/+#")
    for code in map(ord, level):
        assert not (
            code < 0x20 or 0x7F <= code <= 0x9F or 0xFDD0 <= code <= 0xFDEF or code & 0xFFFE == 0xFFFE
        )


def test_text_that_is_no_escaping_stands():
    assert [unescape(level) for level in ("100%", "%FF", "%zz")] == ["100%", "%FF", "%zz"]


def test_streams_and_the_whole_feed_have_topics_of_their_own():
    map_ = Topics("site/7")
    assert map_.traffic("prb", "a") == "site/7/streams/prb/traffic/a"
    assert map_.alert("traffic", None) == "site/7/alert/%all" != map_.alert("traffic", "%all")


@pytest.mark.parametrize("prefix", ["", "a/", "a/+", "#", "$SYS", "a\n", "x" * 200])
def test_an_unusable_prefix_is_refused(prefix):
    with pytest.raises(InputError, match="prefix"):
        Topics(prefix)


@pytest.mark.parametrize(
    "setting",
    [{"topics": (x,)} for x in ("", "a/#/b", "a+", "a\0", "$share/g/a")]
    + [{"period_minutes": 7}, {"value": ""}],
)
def test_a_bad_feed_setting_is_refused_by_name(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        FeedSettings(**setting)


@given(filters, topics)
def test_filters_match_as_in_mqtt(topic_filter, topic):
    assert bool(filter_pattern(topic_filter).fullmatch(topic)) == topic_matches_sub(topic_filter, topic)


@given(st.lists(filters, max_size=5), st.lists(topics, min_size=10))
def test_the_broadest_filters_match_just_the_wanted_topics(wanted, some_topics):
    for topic in some_topics:
        matches = any(topic_matches_sub(x, topic) for x in broadest(wanted))
        assert matches == any(topic_matches_sub(x, topic) for x in wanted)
    assert broadest([*wanted, "#"]) == ["#"]
