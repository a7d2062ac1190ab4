// The list of circuits, and one circuit's view: its figures, recent verdicts, a response and the confusion table.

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
      "wide",
    ],
    stat("Responses", count, (stats) => sum(Object.values(stats.verdicts)), "number optional"),
    stat("Classes", count, (stats) => stats.classes, "number optional"),
    stat("Error", percent, (stats) => stats.error),
    stat("Escapes", percent, (stats) => stats.escape_rate),
    stat("False rejects", percent, (stats) => stats.false_reject_rate),
  ];
  return card(
    "Circuits",
    "Rates are over recent labelled responses.",
    table(
      columns,
      circuits.sort(([a], [b]) => a.localeCompare(b)),
    ),
  );
}

function circuitView(circuit) {
  const [title, tiles, list, response, confusion] = [
    "div",
    "div.tiles",
    "div.grow",
    "section.card.chosen",
    "section.card",
  ].map(region);
  const recent = html("section.card.side", html("div", heading("Recent verdicts"), list));
  const body = html("div.listing", tiles, recent, response, confusion);
  body.hidden = true;

  async function load() {
    const detail = await find("circuit", { circuit });
    const pinned = place().id;
    const id = pinned ?? detail?.recent[0]?.id;
    const trace = detail && known(id) ? await find("trace", { circuit, id }) : null;
    return () => {
      title.draw(circuitTitle, circuit, detail && detail.frozen);
      body.hidden = !detail;
      if (!detail) return;
      tiles.draw(circuitTiles, detail.stats);
      list.draw(verdictTable, detail.recent, circuit, detail.good, id);
      response.draw(
        responseCard,
        id,
        trace,
        detail.recent.find((verdict) => verdict.id === id),
        detail.good,
        known(pinned) && circuit,
      );
      confusion.draw(confusionCard, detail.stats.confusion);
    };
  }
  return { element: html("div.stack", title, body), load };
}

// `frozen` is null for a circuit that is not there.
function circuitTitle(circuit, frozen) {
  return [
    html("h1.tagged", named(circuit), frozen && badge("learning is frozen")),
    !known(frozen) && empty("There is no such circuit."),
  ];
}

function circuitTiles(stats) {
  const { unknown, bad_capture: bad } = stats.verdicts;
  return [
    tile(
      "Responses",
      count(sum(Object.values(stats.verdicts))),
      `${count(unknown)} unknown, ${plural(bad, "bad capture")}`,
    ),
    tile("Error", percent(stats.error), "of recent labelled responses"),
    tile(
      "Escapes",
      percent(stats.escape_rate),
      "faulty boards passed as good",
      stats.escape_rate > 0 ? "bad" : "plain",
    ),
    tile("False rejects", percent(stats.false_reject_rate), "good boards not passed"),
    tile("Classes", count(stats.classes), `${plural(stats.examples, "example")}, model ${stats.model}`),
  ];
}

function verdictBadge({ verdict, label }, good) {
  if (verdict === "known") return label === good ? badge("good", "good") : badge("fault", "bad");
  return badge(verdict.replace("_", " "), verdict === "untrained" ? "plain" : "warn");
}

function verdictTable(recent, circuit, good, current) {
  if (!recent.length) return empty("No response has been judged yet.");
  const columns = [
    ["Board", ({ id }) => link({ circuit, id }, false, named(id)), "half"],
    ["Verdict", (verdict) => verdictBadge(verdict, good)],
    ["Label", ({ label }) => (known(label) ? named(label) : DASH), "half"],
    ["Confidence", ({ confidence }) => wholePercent(confidence), "number optional"],
  ];
  return table(columns, recent, ({ id }) => id === current);
}

// `pinnedIn` is the circuit, if the address names this response.
function responseCard(id, trace, verdict, good, pinnedIn) {
  if (!known(id)) return empty("The newest response is drawn here.");
  const others = verdict?.candidates.slice(1) ?? [];
  const follow = pinnedIn
    ? link({ circuit: pinnedIn }, false, "Follow the newest")
    : html("span.muted", "the newest");
  return [
    html("header.row", html("h2.tagged", named(id), verdict && verdictBadge(verdict, good)), follow),
    trace
      ? responseChart([{ name: "Response", style: "actual", values: trace.samples }], trace)
      : empty("No samples are kept for this response: it was a bad capture, or is too old."),
    verdict &&
      facts([
        known(verdict.label) && [
          verdict.verdict === "known" ? "Label" : "Nearest class",
          named(verdict.label),
        ],
        ["Confidence", percent(verdict.confidence)],
        others.length > 0 && ["Looks the same as", others.map((name, i) => [i ? ", " : "", named(name)])],
        verdict.reason && ["Reason", spelled(verdict.reason)],
      ]),
  ];
}

function confusionCard(confusion) {
  const rows = new Map(
    Object.entries(confusion).map(([truth, row]) => [truth, new Map(Object.entries(row))]),
  );
  const classes = [...new Set([...rows].flatMap(([truth, row]) => [truth, ...row.keys()]))].sort();
  const counts = classes.map((truth) => classes.map((given) => rows.get(truth)?.get(given) ?? 0));
  return [
    heading("Confusion", "A row is the truth, and a column the label given before it was learned."),
    classes.length ? confusionTable(classes, counts) : empty("No labelled response has been judged yet."),
  ];
}
