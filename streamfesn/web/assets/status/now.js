// The first screen: what needs someone now, the gravest first, and how each stream and circuit stands.
//
// A need is {tone, topic, text, to, details}, where `to` is the place that shows more.

const FIRING = { anomaly: "far from the forecast", congestion: "likely to congest", silent: "silent" };
const LOW_YIELD = 0.5; // where most boards fail, the fixture or the lot is at fault
const TONES = ["bad", "warn", "plain"];

function nowView() {
  const element = region("div.stack");
  async function load(status) {
    const firing = Object.entries(status.streams).flatMap(([stream, summary]) =>
      Object.keys(ALERT_TONES)
        .map((kind) => ({
          stream,
          kind,
          groups: summary.groups,
          cells: summary.firing[kind] - (kind === "silent" && summary.feed_is_silent),
        }))
        .filter(({ cells }) => cells > 0)
        .map(async (some) => ({ ...some, alerts: await firstAlerts(some) })),
    );
    const alerts = await Promise.all(firing);
    const { streams, timezones, circuits, health, now } = status;
    return () =>
      element.draw(nowCards, {
        streams,
        timezones,
        circuits,
        troubles: health.troubles,
        alerts,
        now: minute(now),
      });
  }
  return { element, load };
}

// The newest few. Of congestion, the likeliest few, with the figures of their standing forecasts.
async function firstAlerts({ stream, kind }) {
  const firing = async (cell) =>
    (await ask("alerts", { stream, kind, cell, firing: true, count: FEW })).alerts;
  if (kind !== "congestion") return firing();
  const { cells } = await ask("cells", { stream, alert: kind, count: FEW });
  const renewed = async ({ cell, congestion }) =>
    (await firing(cell)).map((alert) => ({ ...alert, ...congestion }));
  return (await Promise.all(cells.map(renewed))).flat();
}

function nowCards(status) {
  const { now } = status;
  const streams = Object.entries(status.streams)
    .filter(([, summary]) => summary.cells)
    .map(([stream, summary]) => ({ stream, summary, time: clock(status.timezones[stream], now) }));
  const where = (stream) => streams.length > 1 && aside("in ", named(stream));
  const needs = [
    ...status.troubles.map((trouble) => troubleNeed(trouble, now)),
    ...streams.map((each) => oldDataNeed(each, now, where(each.stream))),
    ...status.alerts.map((some) => alertNeed(some, status.timezones, now, where(some.stream))),
    ...Object.entries(status.circuits).flatMap(circuitNeeds),
  ].filter(Boolean);
  needs.sort((a, b) => TONES.indexOf(a.tone) - TONES.indexOf(b.tone));
  const idle = !streams.length && !Object.keys(status.circuits).length;
  return [
    html(
      "section.card",
      html("h1", needs.length ? "What needs you now" : "Nothing needs you now"),
      needs.length
        ? html("ul.needs", needs.map(needItem))
        : html("p.muted", "No alert is firing, and nothing was lost in the last day."),
    ),
    idle &&
      html(
        "div.card",
        empty(
          "No reading or response has come yet. To send a history, run ",
          html("code", "streamfesn publish FILE"),
          ".",
        ),
      ),
    streams.map(({ stream, summary, time }) => [
      html("h2", link({ stream }, false, streams.length > 1 ? named(stream) : "Traffic")),
      html("div.tiles", streamTiles(summary, time.zone, now, stream)),
    ]),
    Object.keys(status.circuits).length > 0 && circuitTable(Object.entries(status.circuits)),
  ];
}

function needItem({ tone, topic, text, to, details }) {
  return html("li", badge(topic, tone), html("div", link(to, false, html("b", text)), details));
}

function troubleNeed(trouble, now) {
  const [text, details] = [troubleText(trouble), aside(troubleTimes(trouble, now))];
  return { tone: trouble.fails ? "bad" : "warn", topic: "health", text, details, to: { view: "health" } };
}

function oldDataNeed({ stream, summary, time }, now, where) {
  const text = !summary.feed_is_silent && oldness(summary, time, now);
  return text && { tone: "warn", topic: "old data", text, details: where, to: { stream } };
}

function alertNeed({ stream, kind, cells, groups, alerts }, zones, now, where) {
  const time = clock(zones[stream], now);
  const some = alerts.filter(({ cell }) => known(cell));
  const rest = { view: "alerts", stream, kind };
  return {
    tone: ALERT_TONES[kind],
    topic: kind,
    text: `${groups ? plural(cells, "cell or group is", "cells or groups are") : plural(cells, "cell is", "cells are")} ${FIRING[kind]}`,
    to: rest,
    details: [
      where,
      some.map((alert) => html("p", alertLine(alert, time, now))),
      cells > some.length && html("p", link(rest, false, `and ${count(cells - some.length)} more`)),
    ],
  };
}

function circuitNeeds([circuit, { stats, good }]) {
  const need = (tone, topic, text, only) => ({
    tone,
    topic,
    text: [named(circuit), ": ", text],
    to: { circuit, only },
  });
  return [
    stats.lacks_good && need("bad", "no pass", noGoodClass(good)),
    stats.escape_rate > 0 &&
      need("bad", "escapes", `${percent(stats.escape_rate)} of recent faulty boards passed`, "escapes"),
    stats.first_pass_yield < LOW_YIELD &&
      known(stats.first_pass_yield) &&
      need(
        "warn",
        "yield",
        `only ${percent(stats.first_pass_yield)} of recent boards passed their first test`,
        "failed",
      ),
  ];
}
