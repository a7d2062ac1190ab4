// The report of `backtest`.

const PAGE = 100; // rows of cells drawn at a time
const NO_VALUE = 65535; // in a chart's packed hours

const { result, charts, calendar } = openReport("Backtest");
const { settings, overall, horizons, cells, groups = [] } = result;
const time = clock(settings.timezone ?? "UTC");
const byHorizon = (key) => horizons.map((score) => score[key]);
const chartsByName = new Map(charts.map((each) => [each[0], each]));

// Misses outside the interval, over those that its level allows. One cell's figure is noisy, so it gets more room.
const missed = ({ coverage }) => (known(coverage) ? (1 - coverage) / (1 - settings.level) : null);
const isNarrow = missed(overall) > 1.5;
const isWide = known(overall.coverage) && missed(overall) < 0.4;
const WEAK_SPOTS = [
  ["worse", "worse than yesterday", "warn", (score) => score.mae > score.daily_mae],
  ["narrow", "poor coverage", "warn", (score) => missed(score) > 2],
  ["exact", "yesterday is exact", "plain", (score) => score.daily_mae === 0],
  ["unscored", "not scored", "plain", (score) => !score.points],
].map(([key, name, tone, holds]) => ({ key, name, tone, holds, cells: cells.filter(holds).length }));
const [worse, narrow, exact, unscored] = WEAK_SPOTS.map((spot) => spot.cells);

function conclusion() {
  const share = overall.vs_daily;
  const gain = `${wholePercent(Math.abs(1 - share))} ${share <= 1 ? "below" : "above"}`;
  const aim = `${percent(overall.coverage)} of readings, against an aim of ${exactPercent(settings.level)}`;
  const some = (n) => `${count(n)} of ${plural(cells.length, "cell")}`;
  return html(
    "section.card",
    html(
      "p.conclusion",
      known(share)
        ? `The forecasts' error was ${gain} that of “same hour yesterday”. They did worse than it in ${worse ? some(worse) : "no cell"}. `
        : "The forecasts cannot be compared with “same hour yesterday”, which made no error. ",
      isNarrow
        ? `The intervals are too narrow: they held ${aim}.`
        : isWide
          ? `The intervals are wider than needed: they held ${aim}.`
          : `The intervals held ${aim}.`,
    ),
    html(
      "p.muted",
      narrow > 0 && `In ${some(narrow)}, over twice as many readings fell outside as should. `,
      exact > 0 && `“Same hour yesterday” is exact in ${some(exact)}, which the first figure leaves out. `,
      unscored > 0 && `${some(unscored)} had too few readings to score.`,
    ),
  );
}

// The columns of a cell's last hours, from the 16-bit numbers of web/cell_charts.py.
function unpacked([, end, least, unit, , packed]) {
  const numbers = new Uint16Array(Uint8Array.from(atob(packed), (byte) => byte.charCodeAt(0)).buffer);
  const hours = numbers.length / 4;
  const column = (c) =>
    Array.from(numbers.subarray(c * hours, (c + 1) * hours), (n) =>
      n === NO_VALUE ? null : least + n * unit,
    );
  const ts = Array.from({ length: hours }, (_, i) => end - (hours - 1 - i) * HOUR);
  return { ts, value: column(0), yhat: column(1), lower: column(2), upper: column(3), step: [] };
}

const weakSpots = (score) => [
  groups.includes(score) && badge("group", "model"),
  WEAK_SPOTS.map((spot) => spot.holds(score) && badge(spot.name, spot.tone)),
];

function cellCard(name) {
  const score = [...cells, ...groups].find((each) => each.cell === name);
  if (!score) return empty(known(name) ? "There is no such cell." : "No cell is chosen.");
  const packed = chartsByName.get(name);
  const hours = packed && unpacked(packed);
  return [
    html("header", html("h2.tagged", named(name), weakSpots(score))),
    hours &&
      trafficChart({
        readings: hours,
        forecast: hours,
        capacity: packed[4],
        level: settings.level,
        time,
        height: 270,
      }),
    facts([
      ["Mean absolute error", figure(score.mae)],
      ["Of same hour yesterday", figure(score.daily_mae)],
      ["Of same hour last week", figure(score.weekly_mae)],
      ["Inside the interval", percent(score.coverage)],
    ]),
    hours &&
      html(
        "p.muted.record",
        `Its last ${plural(hours.ts.length, "hour")}, each with the earliest scored forecast of the day before it. The figures are over all scored forecasts.`,
      ),
  ];
}

function cellBrowser() {
  const [filters, list, chosen] = ["div.controls", "div.grow", "section.card.chosen"].map(region);
  const columns = (here) => [
    [
      "Cell",
      (score) =>
        html("div.tagged", link({ ...here, cell: score.cell }, false, named(score.cell)), weakSpots(score)),
      "wide",
    ],
    ["Against yesterday", (score) => html(`span.${versus(score.vs_daily)}`, ratio(score.vs_daily)), "number"],
    [
      "Coverage",
      (score) => html(missed(score) > 2 ? "span.warn" : "span", percent(score.coverage)),
      "number",
    ],
  ];
  const search = searchBox("Search cells", (q) => {
    rewriteAddress({ only: place().only, q });
    show();
  });
  function show() {
    const { q = "", only, count: most = PAGE } = place();
    const spot = WEAK_SPOTS.find(({ key }) => key === only);
    const among = only === "groups" ? groups : spot ? cells.filter(spot.holds) : [...cells, ...groups];
    const found = among.filter((score) => matches(score.cell, q));
    const here = { ...place(), cell: place().cell ?? found[0]?.cell };
    const shown = found.slice(0, most);
    const kinds = [...WEAK_SPOTS, { key: "groups", name: "groups", cells: groups.length }].filter(
      (kind) => kind.cells,
    );
    search.value = q;
    filters.draw(
      () =>
        kinds.length > 0 &&
        choices({ q, only }, "only", [
          ["", "All"],
          ...kinds.map(({ key, name, cells: n }) => [key, `${name} ${count(n)}`]),
        ]),
      q,
      only,
    );
    list.draw(
      () =>
        found.length
          ? [
              table(columns(here), shown, (score) => score.cell === here.cell),
              html(
                "footer.muted",
                `${count(shown.length)} of ${count(found.length)}, the worst first`,
                found.length > shown.length &&
                  link({ ...here, count: shown.length + PAGE }, false, "Show more"),
              ),
            ]
          : empty("No cell matches."),
      here,
    );
    chosen.draw(cellCard, here.cell);
  }
  const reveal = () => known(place().cell) && chosen.scrollIntoView({ block: "nearest" });
  addEventListener("hashchange", () => (show(), reveal()));
  requestAnimationFrame(reveal);
  show();
  return html(
    "div.listing.short",
    html("section.card.side", html("div", html("div.controls", search), filters, list)),
    chosen,
  );
}

function outlookCard(title, score) {
  const held = (coverage) => aside(`${wholePercent(coverage)} inside the interval`);
  return (
    score &&
    card(
      title,
      "Over each forecast's whole horizon.",
      facts([
        [
          "F1 of the congestion call",
          [ratio(score.f1), aside(`“it congested yesterday” ${ratio(score.f1_yesterday)}`)],
        ],
        ["Quiet windows that held", percent(score.quiet_held)],
        ["Peak, of the actual", [wholePercent(score.peak), held(score.peak_coverage)]],
        ["Total, of the actual", [wholePercent(score.total), held(score.total_coverage)]],
      ]),
    )
  );
}

function scores() {
  const errors = errorChart(byHorizon("mae"), byHorizon("daily_mae"), byHorizon("weekly_mae"));
  const against = (title, share) => tile(title, ratio(share), "below 1 is better", versus(share));
  return [
    conclusion(),
    html(
      "div.tiles",
      against("Against same hour yesterday", overall.vs_daily),
      against("Against same hour last week", overall.vs_weekly),
      tile(
        "Interval coverage",
        percent(overall.coverage),
        `the aim is ${exactPercent(settings.level)}`,
        isNarrow || isWide ? "warn" : "plain",
      ),
      tile("Mean absolute error", figure(overall.mae), `over ${plural(overall.points, "forecast hour")}`),
    ),
    cellBrowser(),
    outlookCard("Outlooks", result.outlooks),
    outlookCard("Outlooks of groups", result.group_outlooks),
    html(
      "div.pair",
      card("Error by hours ahead", "Mean absolute error, in the readings' unit.", errors),
      card(
        "Coverage by hours ahead",
        "The share of readings inside the interval.",
        coverageChart(byHorizon("coverage"), settings.level),
      ),
    ),
  ];
}

const summary = facts([
  ["Cells", count(cells.length)],
  groups.length > 0 && ["Groups", count(groups.length)],
  ["Readings", count(result.readings)],
  result.rejected > 0 && ["Outside the bounds, left out", count(result.rejected)],
  ["From", time.full(result.start)],
  ["To", time.full(result.end)],
  [
    "Scored",
    result.last ? `each cell's last ${plural(result.last, "hour")}` : "all of it, from a cold start",
  ],
  ["Horizon", plural(settings.horizon, "hour")],
  ["Holidays", calendarName(calendar)],
  ["Model", settings.preset],
]);
document.body.append(
  html(
    "main",
    overall.points ? scores() : empty("Nothing to score: no cell has readings a day apart."),
    card("What was replayed", null, summary),
  ),
);
