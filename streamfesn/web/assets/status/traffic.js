// A stream's view: the fleet's figures, its ranked cells, and the card of one.

const ORDERS = [
  ["congestion", "Nearest congestion"],
  ["error", "Worst forecast"],
  ["name", "Name"],
];
const KINDS_OF_SERIES = [
  ["", "Cells and groups"],
  ["cells", "Cells"],
  ["groups", "Groups"],
];
const [FIRST_ROWS, MOST_ROWS] = [50, 1000];
const NEARLY_FULL = 0.8; // of capacity, where planners commonly start to add more
const OLD = 4 * HOUR; // since a newest hour began: it has ended, and three more have not come

function moreLink(here, shown) {
  return shown < MOST_ROWS && link({ ...here, count: Math.min(4 * shown, MOST_ROWS) }, false, "Show more");
}

function cellBadges({ is_group: isGroup, firing, origin }, now) {
  return [
    isGroup && badge("group", "model"),
    firing.map((kind) => badge(kind, ALERT_TONES[kind])),
    known(origin) && now - origin > DAY && badge(`${duration(now - origin)} old`),
  ];
}

function streamView(stream) {
  const [age, tiles, filters, list] = ["div.notices", "div.tiles", "div.controls", "div.grow"].map(region);
  const [cell, fleet] = ["section.card.chosen", "div.pair"].map(region);
  const search = addressedSearch("Search cells", { stream, cell: null });
  const cells = html("section.card.side", html("div", html("div.controls", search), filters, list));
  const footnote = region("p.muted");
  const body = html("div.listing", tiles, cells, cell, html("div.stack", fleet, footnote));
  const waiting = html(
    "div.card",
    empty(
      "No reading has come yet. Cells appear here by themselves; to send a history, run ",
      html("code", "streamfesn publish FILE"),
      ".",
    ),
  );
  waiting.hidden = body.hidden = true;
  let listed = null;

  async function load(status) {
    const { q, order, alert, only, count = FIRST_ROWS } = place();
    search.follow();
    const found = await ask("cells", { stream, q, order, alert, only, count });
    const here = { ...place(), stream, cell: place().cell ?? found.cells[0]?.cell };
    const detail = known(here.cell) ? await find("cell", { stream, cell: here.cell }) : null;
    const alerts = detail ? await alertsOf(stream, detail) : [];
    return () => {
      const [summary, zone, now] = [status.streams[stream], status.timezones[stream], minute(status.now)];
      rewriteAddress(here);
      body.hidden = !summary.cells;
      waiting.hidden = !body.hidden;
      age.draw(ageNotice, summary, zone, now);
      tiles.draw(streamTiles, summary, zone, now, stream);
      filters.draw(cellFilters, { ...here, cell: null, count: null }, summary);
      list.draw(cellTable, found, here, now);
      const listing = address({ q, order, alert, only });
      if (listing !== listed) list.querySelector(".scroll")?.scrollTo(0, 0);
      listed = listing;
      cell.draw(cellCard, detail, alerts, here, now);
      footnote.draw(streamNote, stream, summary.calendar);
      fleet.draw(fleetCards, summary.error, summary.naive_error, summary.coverage, summary.level);
    };
  }
  return { element: html("div.stack", age, waiting, body), load };
}

// A sentence if the stream has had no hour of late, and otherwise null.
function oldness({ watermark }, time, now) {
  if (!known(watermark) || now - watermark <= OLD) return null;
  return `The fleet's newest hour is ${time.short(watermark)}, ${ago(watermark, now)}.`;
}

function ageNotice(summary, zone, now) {
  const old = oldness(summary, clock(zone, now), now);
  return old && html("p.notice.warn", `${old} Nothing here is about the present.`);
}

function streamTiles(summary, zone, now, stream) {
  const { watermark, expected, groups, relative_error: error } = summary;
  const time = clock(zone, now);
  const coverage = summary.coverage.filter(known);
  const firing = Object.entries(summary.firing).filter(([, n]) => n);
  const missed = expected - summary.heard;
  const heard = `${missed ? count(missed) : "none"} missed ${time.short(watermark - HOUR)}`;
  return [
    tile(
      "Cells",
      [count(summary.cells), groups > 0 && aside(`and ${plural(groups, "group")}`)],
      expected ? heard : "",
    ),
    tile(
      "Newest hour",
      time.short(watermark),
      known(watermark) && `${zone}, ${ago(watermark, now)}`,
      oldness(summary, time, now) ? "warn" : "plain",
    ),
    tile(
      "Forecast error",
      ratio(error),
      known(error) ? "“same hour yesterday” is 1" : "known after a day or two",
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
      link({ view: "alerts", stream }, false, firing.map(([kind, n]) => `${count(n)} ${kind}`).join(", ")),
      firing.length ? "warn" : "plain",
    ),
  ];
}

function cellFilters(here, { firing, groups }) {
  const kinds = Object.entries(firing).map(([kind, n]) => [kind, [kind, " ", html("b", count(n))]]);
  return [
    choices(here, "order", ORDERS),
    choices(here, "alert", [["", "All"], ...kinds]),
    groups > 0 && choices(here, "only", KINDS_OF_SERIES),
  ];
}

function loadMeter(congestion) {
  if (!congestion) return DASH;
  const share = congestion.peak / congestion.capacity;
  return meter(share, share >= 1 ? "bad" : share >= NEARLY_FULL ? "warn" : "model", wholePercent(share));
}

function cellTable({ matches, cells }, here, now) {
  if (!matches) return empty("No cell matches.");
  const name = (row) => link({ ...here, cell: row.cell }, false, named(row.cell));
  const columns = [
    ["Cell", (row) => html("div.tagged", name(row), cellBadges(row, now)), "wide"],
    ["Chance of congestion", (row) => wholePercent(row.congestion?.probability), "number"],
    here.order === "error"
      ? ["Forecast error", (row) => ratio(row.error?.score), "number"]
      : ["Peak / capacity", (row) => loadMeter(row.congestion), "number"],
  ];
  return [
    table(columns, cells, (row) => row.cell === here.cell),
    html(
      "footer.muted",
      `${count(cells.length)} of ${count(matches)}`,
      cells.length < matches && moreLink(here, cells.length),
    ),
  ];
}

function streamNote(stream, calendar) {
  const sheet = (name) =>
    html("a", { href: `api/${name}?${query({ stream })}`, download: `${name}.csv` }, name);
  return [
    `Holidays: ${calendarName(calendar)}. Every cell's `,
    sheet("forecasts"),
    " and ",
    sheet("outlooks"),
    ", as CSV.",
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
