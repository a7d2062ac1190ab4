// A stream's view: the fleet's figures, its ranked cells, and the chart of one.

const ALERT_TONES = { anomaly: "bad", congestion: "warn", silent: "plain" };
const ORDERS = [
  ["congestion", "Nearest congestion"],
  ["error", "Worst forecast"],
  ["name", "Name"],
];
const SPANS = [
  ["2", "2 days"],
  ["7", "Week"],
  ["40", "All"],
]; // days of history
const [FIRST_CELLS, MOST_CELLS] = [50, 1000];
const NEARLY_FULL = 0.8; // of capacity, where planners commonly start to add more
const WORTH_A_TIME = 0.05; // the hour of a congestion less likely than this is noise
const TYPING = 150; // milliseconds of quiet before a search is sent

const alertBadges = (kinds) => kinds.map((kind) => badge(kind, ALERT_TONES[kind]));
const choices = (here, key, options, chosen) =>
  html(
    "div.choices",
    options.map(([value, text]) => link({ ...here, [key]: value }, value === chosen, text)),
  );

function streamView(stream) {
  const [tiles, filters, list, cell] = ["div.tiles", "div.controls", "div.grow", "section.card"].map(region);
  const fleet = region("div.pair");
  let typing;
  const search = searchBox("Search cells", (q) => {
    history.replaceState(null, "", address({ ...place(), stream, q, count: null }));
    clearTimeout(typing);
    typing = setTimeout(refresh, TYPING);
  });
  const cells = html("section.card.side", html("div", html("div.controls", search), filters, list));
  const body = html("div.pair.listing", cells, html("div.stack", cell, fleet));
  const waiting = html(
    "div.card",
    empty(
      "No reading has come yet. Cells appear here by themselves; to send a history, run ",
      html("code", "streamfesn publish FILE"),
      ".",
    ),
  );
  const element = html("div.stack", tiles, waiting, body);
  waiting.hidden = body.hidden = true;
  let [chosen, listed] = [place().cell, null];

  async function load(status) {
    const here = { ...place(), stream };
    if (search.value !== (here.q ?? "")) search.value = here.q ?? "";
    const { q, order, alert, count = FIRST_CELLS } = here;
    const found = await ask("cells", { stream, q, order, alert, count });
    const name = here.cell ?? found.cells[0]?.cell;
    const detail = known(name) ? await find("cell", { stream, cell: name }) : null;
    return () => {
      const [summary, zone] = [status.streams[stream], status.timezones[stream]];
      body.hidden = !summary.cells;
      waiting.hidden = !body.hidden;
      tiles.draw(streamTiles, summary, zone);
      filters.draw(cellFilters, here, summary.firing);
      list.draw(cellTable, found, here, name);
      const listing = address({ q, order, alert });
      if (listing !== listed) list.querySelector(".scroll")?.scrollTo(0, 0);
      listed = listing;
      cell.draw(cellCard, detail, here, name);
      fleet.draw(fleetCards, summary.error, summary.naive_error, summary.coverage, summary.level);
      if (here.cell && here.cell !== chosen) cell.scrollIntoView({ block: "nearest" });
      chosen = here.cell;
    };
  }
  return { element, load };
}

function streamTiles(summary, zone) {
  const [time, silent] = [clock(zone), summary.feed_is_silent];
  const coverage = summary.coverage.filter(known);
  const firing = Object.entries(summary.firing).filter(([, n]) => n);
  const heard = summary.expected
    ? `${count(summary.heard)} of ${count(summary.expected)} heard in the last hour`
    : "";
  const alerts = firing.map(([kind, n]) => `${count(n)} ${kind}`).join(", ");
  const error = summary.relative_error;
  return [
    tile("Cells", count(summary.cells), heard),
    tile(
      "Fleet's hour",
      time.short(summary.watermark),
      silent ? "the whole feed is silent" : time.zone,
      silent ? "bad" : "plain",
    ),
    tile(
      "Error against naive",
      ratio(error),
      known(error) ? "same hour yesterday is 1" : "known after a day or two",
      versus(error),
    ),
    tile(
      "Interval coverage",
      percent(coverage.length ? sum(coverage) / coverage.length : null),
      `the aim is ${exactPercent(summary.level)}`,
    ),
    tile(
      "Alerts firing",
      count(sum(Object.values(summary.firing))),
      alerts,
      firing.length ? "warn" : "plain",
    ),
  ];
}

function cellFilters(here, firing) {
  const kinds = Object.entries(firing).map(([kind, n]) => [kind, [kind, " ", html("b", count(n))]]);
  return [
    choices(here, "order", ORDERS, here.order ?? "congestion"),
    choices(here, "alert", [["", "All"], ...kinds], here.alert ?? ""),
  ];
}

function loadMeter(outlook) {
  if (!outlook) return DASH;
  return meter(
    outlook.score,
    outlook.score >= 1 ? "bad" : outlook.score >= NEARLY_FULL ? "warn" : "model",
    wholePercent(outlook.score),
  );
}

function cellTable({ matches, cells }, here, current) {
  if (!matches) return empty("No cell matches.");
  const columns = [
    [
      "Cell",
      (row) =>
        html(
          "div.tagged",
          link({ ...here, cell: row.cell }, false, named(row.cell)),
          alertBadges(row.firing),
        ),
      "wide",
    ],
    ["Peak / capacity", (row) => loadMeter(row.congestion), "number"],
    ["Error / naive", (row) => ratio(row.error?.score), "number"],
  ];
  const more =
    cells.length < Math.min(matches, MOST_CELLS) &&
    link({ ...here, count: Math.min(4 * cells.length, MOST_CELLS) }, false, "Show more");
  return [
    table(columns, cells, (row) => row.cell === current),
    html("footer.muted", `${count(cells.length)} of ${plural(matches, "cell")}`, more),
  ];
}

function cellCard(detail, here, name) {
  if (!known(name)) return empty("Choose a cell to see its forecast.");
  if (!detail) return [heading(named(name)), empty("There is no such cell in this stream.")];
  const { history, forecast, origin, congestion, error, capacity, level } = detail;
  if (!known(origin)) return [heading(named(name)), empty("This cell has no complete hour yet.")];
  const time = clock(detail.timezone);
  const days = SPANS.some(([value]) => value === here.days) ? here.days : "7";
  const first = history.ts.findIndex((ts) => ts > origin - days * 24 * HOUR);
  const readings = { ts: history.ts.slice(first), value: history.value.slice(first) };
  const step = fromOne(forecast.yhat);
  const ahead = { ...forecast, step, ts: step.map((h) => origin + h * HOUR) };
  return [
    html(
      "header.row",
      html("h2.tagged", named(name), alertBadges(detail.firing)),
      choices(here, "days", SPANS, days),
    ),
    trafficChart({ readings, forecast: ahead, level, capacity, time, divider: origin, height: 270 }),
    facts([
      [`Reading of ${time.short(origin)}`, figure(history.value.at(-1))],
      ["Forecast peak", figure(Math.max(...forecast.yhat))],
      congestion ? ["Chance of congestion", wholePercent(congestion.probability)] : ["Capacity", "none set"],
      congestion?.probability >= WORTH_A_TIME && ["When", time.short(Date.parse(congestion.when) / 1000)],
      error && ["Error / naive", `${figure(error.error)} / ${figure(error.naive_error)}`],
    ]),
  ];
}

function fleetCards(error, naive, coverage, level) {
  const options = { height: 150, format: exactPercent };
  return [
    card(
      "The fleet's error",
      "Recent, as a share of each cell's level.",
      errorChart(error, naive, null, options),
    ),
    card("Interval coverage", "Recent, by hours ahead.", coverageChart(coverage, level, options)),
  ];
}
