// One cell's card: its readings under the forecasts made for them, the coming hours, and what they mean.

const SPANS = [
  ["2", "2 days"],
  ["7", "Week"],
  ["40", "All"],
]; // days of history
const NARROW = 600; // pixels, in which a week is hard to read
const WORTH_A_TIME = 0.05; // the hour of a congestion less likely than this is noise
const FEW = 3; // alerts that a summary spells out
const MOST_RELATIVES = 30; // groups or members that are linked

// Those of some columns' hours that come after `start`.
function hoursAfter(start, columns) {
  const skipped = columns.ts.filter((ts) => ts <= start).length;
  const cut = (column) => (Array.isArray(column) ? column.slice(skipped) : column);
  return Object.fromEntries(Object.entries(columns).map(([key, column]) => [key, cut(column)]));
}

// Those that are firing, then its last few. A group has its cells' too.
async function alertsOf(stream, { cell, is_group: isGroup }) {
  const whose = isGroup ? { group: cell } : { cell };
  const found = [true, false].map((firing) => ask("alerts", { stream, ...whose, firing, count: FEW }));
  return (await Promise.all(found)).flatMap(({ alerts }) => alerts);
}

function cellCard(detail, alerts, here, now) {
  if (!known(here.cell)) return empty("No cell is chosen.");
  if (!detail) return [heading(named(here.cell)), empty("There is no such cell in this stream.")];
  const { history, forecast, outlook, origin, capacity, level } = detail;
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
    {
      name: "Quiet window",
      style: "good",
      at: ahead.ts.filter((ts) => ts >= outlook.quiet_start && ts < outlook.quiet_end),
    },
  ];
  return [
    html("header.row", title, choices(here, "days", SPANS, days)),
    now - origin > OLD &&
      html(
        "p.notice.warn",
        `This is old: its newest reading is of ${time.short(origin)}, ${ago(origin, now)}.`,
      ),
    trafficChart({ readings, forecast: ahead, past, spans, level, capacity, time, now, height: 270 }),
    facts([
      ["Newest reading", [figure(history.value.at(-1)), aside(`of ${time.short(origin)}`)]],
      ...outlookFacts(outlook, ahead, time),
      ...relatives(detail, here),
    ]),
    trackRecord(detail, past),
    alerts.length > 0 &&
      html(
        "div.ruled",
        html("h3.muted", "Alerts, with the figures of when they fired"),
        html(
          "ul.needs",
          alerts.map((alert) => alertItem(alert, { [here.stream]: detail.timezone }, now, here.cell)),
        ),
        link(
          { view: "alerts", stream: here.stream, q: here.cell, state: "past" },
          false,
          "All its past alerts",
        ),
      ),
  ];
}

function outlookFacts(outlook, ahead, time) {
  const { peak, total, capacity, congestion, quiet_start: start, quiet_end: end } = outlook;
  const range = (lower, upper) => aside(`(${figure(lower)} to ${figure(upper)})`);
  return [
    ["Peak", [figure(peak), range(outlook.peak_lower, outlook.peak_upper)]],
    ["Hour of the peak", time.short(outlook.peak_ts)],
    [
      `Total of ${plural(ahead.ts.length, "hour")}`,
      [figure(total), range(outlook.total_lower, outlook.total_upper)],
    ],
    known(capacity) ? ["Chance of congestion", wholePercent(congestion)] : ["Capacity", "none set"],
    congestion >= WORTH_A_TIME && [
      Math.max(...ahead.yhat) > capacity ? "First hour over capacity" : "Likeliest hour over capacity",
      time.short(outlook.when),
    ],
    known(capacity) && ["Quiet window", known(start) ? `${time.short(start)} to ${time.short(end)}` : "none"],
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
    readings.has(ts) && readings.has(ts - DAY)
      ? [{ i, came: readings.get(ts), before: readings.get(ts - DAY) }]
      : [],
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
