// The report of `backtest`.

const PAGE = 100; // rows of cells drawn at a time

const { result } = openReport("Backtest");
const { settings, overall, horizons, cells, examples = [] } = result;
const time = clock(settings.timezone ?? "UTC");
const byHorizon = (key) => horizons.map((score) => score[key]);

function cellList() {
  const list = region("div");
  const columns = [
    ["Cell", (score) => named(score.cell), "wide"],
    ["Against yesterday", (score) => html(`span.${versus(score.vs_daily)}`, ratio(score.vs_daily)), "number"],
    ["Against last week", (score) => ratio(score.vs_weekly), "number"],
    ["MAE", (score) => figure(score.mae), "number"],
    ["Yesterday's MAE", (score) => figure(score.daily_mae), "number optional"],
    ["Last week's MAE", (score) => figure(score.weekly_mae), "number optional"],
    ["Coverage", (score) => percent(score.coverage), "number"],
  ];
  function rows(search, most) {
    const found = cells.filter((score) => matches(score.cell, search));
    if (!found.length) return empty("No cell matches.");
    const click = () => list.draw(rows, search, most + PAGE);
    const more = found.length > most && html("button", { click }, "Show more");
    const shown = found.slice(0, most);
    return [
      table(columns, shown),
      html("footer.muted", `${count(shown.length)} of ${plural(found.length, "cell")}`, more),
    ];
  }
  list.draw(rows, "", PAGE);
  const search = searchBox("Search cells", (text) => list.draw(rows, text, PAGE));
  return card("Cells", "The worst against “same hour yesterday” first.", html("div.controls", search), list);
}

function exampleCard(example) {
  const rank = cells.findIndex((score) => score.cell === example.cell);
  const note = `${ratio(cells[rank].vs_daily)} against yesterday; number ${count(rank + 1)} of ${count(cells.length)} from the worst`;
  const options = { readings: example, forecast: example, level: settings.level, time, height: 200 };
  return card(named(example.cell), note, trafficChart(options));
}

function scores() {
  const errors = errorChart(byHorizon("mae"), byHorizon("daily_mae"), byHorizon("weekly_mae"));
  return [
    html(
      "div.tiles",
      tile(
        "Against same hour yesterday",
        ratio(overall.vs_daily),
        "below 1 is better",
        versus(overall.vs_daily),
      ),
      tile(
        "Against same hour last week",
        ratio(overall.vs_weekly),
        "below 1 is better",
        versus(overall.vs_weekly),
      ),
      tile("Interval coverage", percent(overall.coverage), `the aim is ${exactPercent(settings.level)}`),
      tile("Mean absolute error", figure(overall.mae), `over ${plural(overall.points, "forecast hour")}`),
    ),
    html(
      "div.pair",
      card("Error by hours ahead", "Mean absolute error, in the readings' unit.", errors),
      card(
        "Coverage by hours ahead",
        "The share of readings inside the interval.",
        coverageChart(byHorizon("coverage"), settings.level),
      ),
    ),
    cellList(),
    heading(
      "Examples",
      `Cells from the worst to the best. Each forecast runs for ${plural(settings.horizon, "hour")}, and the next starts where it ends.`,
    ),
    html("div.pair", examples.map(exampleCard)),
  ];
}

const summary = facts([
  ["Cells", count(cells.length)],
  ["Readings", count(result.readings)],
  result.rejected > 0 && ["Outside the bounds, left out", count(result.rejected)],
  ["From", time.full(result.start)],
  ["To", time.full(result.end)],
  [
    "Scored",
    result.last ? `each cell's last ${plural(result.last, "hour")}` : "all of it, from a cold start",
  ],
  ["Horizon", plural(settings.horizon, "hour")],
  settings.country && ["Holidays", settings.country],
  ["Model", settings.preset],
]);
document.body.append(
  html(
    "main",
    summary,
    overall.points ? scores() : empty("Nothing to score: no cell has readings a day apart."),
  ),
);
