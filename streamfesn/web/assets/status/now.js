// The first screen: what needs someone now, the gravest first, and how each stream and circuit stands.
//
// A need is {tone, topic, text, to}, where `to` is the place that shows more.

const TONES = ["bad", "warn", "plain"];

function nowView() {
  const element = region("div.stack");
  return { element, load: async (status) => () => element.draw(nowCards, { ...status, now: minute(status.now) }) };
}

function nowCards(status) {
  const { now } = status;
  const streams = Object.entries(status.streams)
    .filter(([, summary]) => summary.cells)
    .map(([stream, summary]) => ({ stream, summary, time: clock(status.timezones[stream], now) }));
  const needs = [
    ...status.health.troubles.map((trouble) => troubleNeed(trouble, now)),
    ...streams.flatMap((each) => streamNeeds(each, now, streams.length > 1)),
    ...Object.entries(status.circuits).flatMap(circuitNeeds),
  ].filter(Boolean);
  needs.sort((a, b) => TONES.indexOf(a.tone) - TONES.indexOf(b.tone));
  const idle = !streams.length && !Object.keys(status.circuits).length;
  return [
    html(
      "section.card",
      html("h1", needs.length ? "What needs you now" : "Nothing needs you now"),
      needs.length ? html("ul.needs", needs.map(needItem)) : html("p.muted", "No alert is firing, and nothing was lost in the last day."),
    ),
    idle &&
      html(
        "div.card",
        empty("No reading or response has come yet. To send a history, run ", html("code", "streamfesn publish FILE"), "."),
      ),
    streams.map(({ stream, summary, time }) => [
      html("h2", link({ stream }, false, streams.length > 1 ? named(stream) : "Traffic")),
      html("div.tiles", streamTiles(summary, time.zone, now, stream)),
    ]),
    Object.keys(status.circuits).length > 0 && circuitTable(Object.entries(status.circuits)),
  ];
}

function needItem({ tone, topic, text, to }) {
  return html("li", badge(topic, tone), link(to, false, text));
}

function troubleNeed(trouble, now) {
  const text = [troubleText(trouble), aside(troubleTimes(trouble, now))];
  return { tone: trouble.fails ? "bad" : "warn", topic: "health", text, to: { view: "health" } };
}

function streamNeeds({ stream, summary, time }, now, isOneOfMany) {
  const where = isOneOfMany && aside("in ", named(stream));
  const old = !summary.feed_is_silent && oldness(summary, time, now);
  const firing = { ...summary.firing, silent: summary.firing.silent - summary.feed_is_silent };
  const need = (alert, text) =>
    firing[alert] > 0 && {
      tone: ALERT_TONES[alert],
      topic: alert,
      text: [`${count(firing[alert])} ${firing[alert] === 1 ? "cell is" : "cells are"} ${text}`, where],
      to: { stream, alert },
    };
  return [
    old && { tone: "warn", topic: "old data", text: [old, where], to: { stream } },
    need("anomaly", "far from the forecast"),
    need("congestion", "likely to congest"),
    need("silent", "silent"),
  ];
}

function circuitNeeds([circuit, { stats }]) {
  const text = [named(circuit), ` passed ${percent(stats.escape_rate)} of its recent faulty boards`];
  return [stats.escape_rate > 0 && { tone: "bad", topic: "escapes", text, to: { circuit } }];
}
