// The list of circuits, and one circuit's view: its figures, its test records, and the card of one.

const OUTCOMES = [
  ["", "All"],
  ["failed", "Failed"],
  ["passed", "Passed"],
  ["escapes", "Escapes"],
  ["overruled", "Failed, labelled good"],
];
const UNLABELLED = ["unknown", "bad_capture", "untrained"]; // the verdicts that count as faults of their own

function circuitsView() {
  const element = region("div");
  return {
    element,
    load: async (status) => () => element.draw(circuitTable, Object.entries(status.circuits)),
  };
}

function circuitTable(circuits) {
  if (!circuits.length)
    return html("div.card", empty("No circuit response has come yet. Circuits appear here by themselves."));
  const stat = (title, format, of, classes = "number") => [
    title,
    ([, circuit]) => format(of(circuit.stats)),
    classes,
  ];
  const columns = [
    [
      "Circuit",
      ([name, { frozen }]) =>
        html("div.tagged", link({ circuit: name }, false, named(name)), frozen && badge("frozen")),
      "half",
    ],
    stat("Commonest fault", orDash(faultName), (stats) => commonest(stats)[0]?.[0], "half optional"),
    stat("Tests", count, (stats) => sum(Object.values(stats.verdicts)), "number optional"),
    stat("First-pass yield", percent, (stats) => stats.first_pass_yield),
    stat("Escapes", percent, (stats) => stats.escape_rate),
    stat("False rejects", percent, (stats) => stats.false_reject_rate),
  ];
  circuits.sort(([a], [b]) => a.localeCompare(b));
  return card("Circuits", "Shares are of recent boards.", table(columns, circuits));
}

function circuitView(circuit) {
  const [title, tiles, filters, list] = ["div.stack", "div.tiles", "div.controls", "div.grow"].map(region);
  const [response, scores] = ["section.card.chosen", "div.stack"].map(region);
  const search = addressedSearch("Search serial numbers and meta", { circuit, id: null, test: null });
  const records = html("section.card.side", html("div", html("div.controls", search), filters, list));
  const body = html("div.listing", tiles, records, response, scores);
  body.hidden = true;

  async function load(status) {
    const here = { ...place(), circuit };
    const { q, only, label, verdict, before, count = FIRST_ROWS } = here;
    search.follow();
    const summary = Object.hasOwn(status.circuits, circuit) ? status.circuits[circuit] : null;
    if (!summary) return () => (title.draw(circuitTitle, circuit, null), (body.hidden = true));
    const found = await ask("records", { circuit, q, only, label, verdict, before, count });
    const { id, test } = known(here.id) ? here : (found.records[0] ?? {});
    const tests = known(id) ? (await ask("records", { circuit, id })).records : [];
    const [record] = known(test) ? (await ask("records", { circuit, id, test })).records : tests;
    const trace = record?.has_samples ? await find("trace", { circuit, id, test: record.test }) : null;
    return () => {
      const now = minute(status.now);
      body.hidden = false;
      response.classList.toggle("following", !known(here.id));
      title.draw(circuitTitle, circuit, summary.frozen, summary.stats.lacks_good, summary.good);
      tiles.draw(circuitTiles, summary.stats, circuit);
      filters.draw(recordFilters, { circuit, q, only, label, verdict });
      list.draw(recordTable, found, here, record, summary.good, now);
      response.draw(recordCard, { record, tests, trace }, here, summary.good, now);
      scores.draw(scoreCards, summary.stats.commonest_faults, summary.stats.confusion, summary.good, circuit);
    };
  }
  return { element: html("div.stack", title, body), load };
}

const commonest = (stats) => Object.entries(stats.commonest_faults).sort((a, b) => b[1] - a[1]);
const faultName = (fault) => (UNLABELLED.includes(fault) ? fault.replace("_", " ") : named(fault));
const noGoodClass = (good) => ["No board can pass: no example has the good label ", named(good), "."];

// `frozen` is null for a circuit that is not there.
function circuitTitle(circuit, frozen, lacksGood, good) {
  return [
    html("h1.tagged", named(circuit), frozen && badge("learning is frozen")),
    lacksGood && html("p.notice.bad", noGoodClass(good)),
    !known(frozen) && empty("There is no such circuit."),
  ];
}

function circuitTiles(stats, circuit) {
  const { unknown, bad_capture: bad } = stats.verdicts;
  const more = (only, text) => link({ circuit, only }, false, text);
  return [
    tile("First-pass yield", percent(stats.first_pass_yield), "of recent boards"),
    tile(
      "Tests",
      count(sum(Object.values(stats.verdicts))),
      `${count(unknown)} unknown, ${plural(bad, "bad capture")}`,
    ),
    tile(
      "Escapes",
      percent(stats.escape_rate),
      more("escapes", "faulty boards that passed"),
      stats.escape_rate > 0 ? "bad" : "plain",
    ),
    tile(
      "False rejects",
      percent(stats.false_reject_rate),
      more("overruled", `${plural(stats.overruled, "good label")} on failed boards`),
    ),
    tile("Wrong class", percent(stats.error), "of recent labelled tests"),
    tile("Classes", count(stats.classes), `${plural(stats.examples, "example")}, model ${stats.model}`),
  ];
}

function recordFilters(here) {
  const fault = here.label ?? here.verdict;
  const all = link({ ...here, label: null, verdict: null }, false, "Show every fault");
  return [
    choices(here, "only", OUTCOMES),
    known(fault) && html("p.muted", "Only ", faultName(fault), ". ", all),
  ];
}

function recordTable({ records, next }, here, current, good, now) {
  if (!records.length) return empty("No test matches.");
  const time = clock(undefined, now);
  const columns = [
    [
      "Board",
      ({ id, test }) =>
        html("div.tagged", link({ ...here, id, test }, false, named(id)), test > 1 && aside(`test ${test}`)),
      "half",
    ],
    ["Time", ({ ts }) => time.short(seconds(ts)), "muted"],
    [
      "Result",
      (record) =>
        html(
          "div.tagged",
          resultBadges(record, good),
          !record.pass && record.verdict === "known" && named(record.label),
        ),
      "half",
    ],
  ];
  const isCurrent = ({ id, test }) => id === current?.id && test === current.test;
  return [
    table(columns, records, isCurrent),
    html(
      "footer.muted",
      known(here.before) ? link({ ...here, before: null }, false, "Newest") : "The newest first",
      known(next) && link({ ...here, before: next }, false, "Older"),
    ),
  ];
}

function scoreCards(faults, confusion, good, circuit) {
  const ranked = commonest({ commonest_faults: faults });
  const failed = (fault) => ({
    circuit,
    only: "failed",
    [UNLABELLED.includes(fault) ? "verdict" : "label"]: fault,
  });
  const columns = [
    ["Fault", ([fault]) => link(failed(fault), false, faultName(fault)), "wide"],
    ["Boards", ([, n]) => meter(n / ranked[0][1], "model", count(n)), "number"],
  ];
  const rows = new Map(
    Object.entries(confusion).map(([truth, row]) => [truth, new Map(Object.entries(row))]),
  );
  const classes = [...new Set([...rows].flatMap(([truth, row]) => [truth, ...row.keys()]))].sort();
  const counts = classes.map((truth) => classes.map((given) => rows.get(truth)?.get(given) ?? 0));
  return [
    card(
      "Commonest faults",
      "In the first tests of recent boards.",
      ranked.length ? table(columns, ranked) : empty("No recent board has failed its first test."),
    ),
    card(
      "Confusion",
      "A row is the truth, and a column the nearest class before the label came. Faults nearest to good are framed.",
      classes.length
        ? confusionTable(classes, counts, good)
        : empty("No labelled response has been judged yet."),
    ),
  ];
}
