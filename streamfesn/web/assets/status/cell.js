// One cell's card: its readings under the forecasts made for them, the coming hours, and what they mean.

const SPANS = [
  ["2", "2 days"],
  ["7", "Week"],
  ["40", "All"],
]; // days of history
const NARROW = 600; // pixels, in which a week is hard to read
const WORTH_A_TIME = 0.05; // the hour of a congestion less likely than this is noise
const MOST_RELATIVES = 30; // groups or members that are linked

// Those of some columns' hours that come after `start`.
function hoursAfter(start, columns) {
  const skipped = columns.ts.filter((ts) => ts <= start).length;
  const cut = (column) => (Array.isArray(column) ? column.slice(skipped) : column);
  return Object.fromEntries(Object.entries(columns).map(([key, column]) => [key, cut(column)]));
}

function cellCard(detail, here, now) {
  if (!known(here.cell)) return empty("No cell is chosen.");
  if (!detail) return [heading(named(here.cell)), empty("There is no such cell in this stream.")];
  const { history, forecast, origin, capacity, level } = detail;
  const title = html("h2.tagged", named(here.cell), cellBadges(detail, now));
  if (!forecast) return [title, empty("It has no complete hour yet."), facts(relatives(detail, here))];
  const time = clock(detail.timezone, now);
  const days = SPANS.some(([value]) => value === here.days) ? here.days : innerWidth < NARROW ? "2" : "7";
  const [readings, past] = [history, detail.past].map((hours) => hoursAfter(origin - days * DAY, hours));
  const step = fromOne(forecast.yhat);
  const ahead = { ...forecast, step, ts: step.map((h) => origin + h * HOUR) };
  const spans = [
    { name: "Announced off", style: "other", at: detail.announced.off },
    { name: "Event", style: "naive", at: detail.announced.event },
  ];
  return [
    html("header.row", title, choices(here, "days", SPANS, days)),
    now - origin > OLD &&
      html("p.notice.warn", `This is old: its newest reading is of ${time.short(origin)}, ${ago(origin, now)}.`),
    trafficChart({ readings, forecast: ahead, past, spans, level, capacity, time, now, height: 270 }),
    facts([
      ["Newest reading", [figure(history.value.at(-1)), aside(time.short(origin))]],
      ...outlookFacts(detail, ahead, time),
      ...relatives(detail, here),
    ]),
    trackRecord(detail, past),
  ];
}

function outlookFacts({ congestion }, ahead, time) {
  const peak = Math.max(...ahead.yhat);
  return [
    ["Forecast peak", [figure(peak), aside(time.short(ahead.ts[ahead.yhat.indexOf(peak)]))]],
    congestion ? ["Chance of congestion", wholePercent(congestion.probability)] : ["Capacity", "none set"],
    congestion?.probability >= WORTH_A_TIME && [
      peak > congestion.capacity ? "First hour over capacity" : "Likeliest hour over capacity",
      time.short(seconds(congestion.when)),
    ],
  ];
}

function relatives({ groups, members }, { stream }) {
  const links = (names) => [
    joined(names.slice(0, MOST_RELATIVES).map((cell) => link({ stream, cell }, false, named(cell)))),
    names.length > MOST_RELATIVES && ` and ${count(names.length - MOST_RELATIVES)} more`,
  ];
  return [
    groups.length > 0 && ["In the groups", links(groups)],
    members.length > 0 && [`Its ${plural(members.length, "cell")}`, links(members)],
  ];
}

// How the `past` forecasts came true, in the hours that were not announced and have a day before them.
function trackRecord({ history, announced }, past) {
  const readings = new Map(history.ts.map((ts, i) => [ts, history.value[i]]));
  for (const ts of [...announced.off, ...announced.event]) readings.delete(ts);
  const hours = past.ts.flatMap((ts, i) =>
    readings.has(ts) && readings.has(ts - DAY) ? [{ i, came: readings.get(ts), before: readings.get(ts - DAY) }] : [],
  );
  if (!hours.length) return null;
  const mean = (of) => sum(hours.map(of)) / hours.length;
  const inside = mean(({ i, came }) => past.lower[i] <= came && came <= past.upper[i]);
  const miss = (forecast) => figure(mean((hour) => Math.abs(forecast(hour) - hour.came)));
  return html(
    "p.muted.record",
    `In these hours the forecast made ${plural(past.ahead, "hour")} before missed by ${miss(({ i }) => past.yhat[i])} on average, `,
    `and “same hour yesterday” by ${miss(({ before }) => before)}; ${wholePercent(inside)} of readings fell inside its interval. `,
    "Past forecasts are made again from this history alone, so they differ somewhat from those published.",
  );
}
