// The report of `crossval`.

const { result, classes, probes, step } = openReport("Cross-validation");
const good = classes.find(({ label }) => label === result.good);
const alike = result.look_alikes;
const tests = new Map(result.classes.map((name, c) => [name, result.tests[c]]));
const escapes = new Map(result.classes.map((name, c) => [name, result.escapes[c]]));
const escaping = result.classes
  .filter((name) => escapes.get(name))
  .sort((a, b) => escapes.get(b) / tests.get(b) - escapes.get(a) / tests.get(a));
const pairs = (found) =>
  joined(
    found.map(([a, b]) => [named(a), " and ", named(b)]),
    "; ",
  );

function conclusion() {
  const faulty = sum(result.classes.map((name) => (name === result.good ? 0 : tests.get(name))));
  const passed = escaping.length
    ? `Faulty boards passed as good in ${count(sum(result.escapes))} of ${plural(faulty, "test")}`
    : `No faulty board passed in ${plural(faulty, "test")}`;
  const share = (name) => [named(name), ` (${percent(escapes.get(name) / tests.get(name))})`];
  const weak = (title, content) =>
    html("li", badge(title, title === "escapes" ? "bad" : "warn"), html("div", content));
  return html(
    "section.card",
    html(
      "p.conclusion",
      known(result.escape_rate) &&
        `${passed}, and ${percent(result.false_reject_rate)} of good boards were rejected. `,
      `${percent(1 - result.error)} of responses were given the right class.`,
    ),
    html(
      "ul.needs",
      !good &&
        weak("no pass", [
          "No class is named ",
          named(result.good),
          ", so no board can pass; name the good one with --good.",
        ]),
      escaping.length > 0 && weak("escapes", joined(escaping.map(share))),
      result.unseen.length > 0 &&
        weak("unseen", ["The probes do not show ", joined(result.unseen.map(named)), "."]),
      result.inseparable.length > 0 &&
        weak("look-alikes", ["Often taken for each other: ", pairs(result.inseparable), "."]),
    ),
  );
}

function classCard({ label, examples, median }) {
  const trace = {
    probes,
    step,
    samples: median,
    good_lower: good?.lower ?? [],
    good_upper: good?.upper ?? [],
  };
  const isFault = label !== result.good;
  return card(
    [named(label), " ", escapes.get(label) > 0 && badge(plural(escapes.get(label), "escape"), "bad")],
    plural(examples, "response"),
    responseCharts({
      name: "Median",
      style: good && isFault ? "bad" : "actual",
      marked: isFault,
      height: 140,
      ...trace,
    }),
  );
}

const repeats = chart({
  label: "Error of each repeat",
  x: fromOne(result.errors),
  axis: countAxis("Repeat", (i) => `Repeat ${i}`),
  series: [
    { name: "Error", style: "model", values: result.errors },
    { name: "Mean", style: "other", level: result.error },
  ],
  format: exactPercent,
  include: [0],
  height: 170,
});

const verdicts = facts([
  ...Object.entries(result.verdicts).map(([verdict, n]) => [
    verdict,
    finePercent(n / (result.responses * result.repeats)),
  ]),
  ["Mean confidence when known", finePercent(result.mean_confidence)],
  ["Right when known", finePercent(result.known_accuracy)],
]);

const method = facts([
  ["Responses", count(result.responses)],
  ["Classes", count(result.classes.length)],
  ["Method", `${result.folds}-fold, ${plural(result.repeats, "repeat")}`],
  good && ["Good class", named(result.good)],
  probes.length > 1 && ["Probes", joined(probes.map(named))],
]);

document.body.append(
  html(
    "main",
    conclusion(),
    html(
      "div.tiles",
      tile("Error", finePercent(result.error), "given another label, or none"),
      alike.length > 0 &&
        tile(
          "Error, look-alikes merged",
          finePercent(result.merged_error),
          "the data cannot tell those apart",
        ),
      tile(
        "Escapes",
        finePercent(result.escape_rate),
        "faulty boards passed as good",
        result.escape_rate > 0 ? "bad" : "plain",
      ),
      tile("False rejects", finePercent(result.false_reject_rate), "good boards not passed"),
      known(result.right_part) &&
        tile(
          "Right part",
          percent(result.right_part),
          `the size is off by ${wholePercent(result.size_error)} in the median`,
        ),
    ),
    html(
      "div.pair.leaning",
      card(
        "Confusion",
        "A row is the truth and a column the nearest class, over all repeats. Faults that came nearest to good are framed.",
        confusionTable(result.classes, result.confusion, result.good),
      ),
      html(
        "div.stack",
        card("Error by repeat", null, repeats),
        card("Verdicts", null, verdicts),
        card("What was tested", null, method),
      ),
    ),
    heading("Classes", "Each against the 1st to the 99th percentile of the good boards, after alignment."),
    html("div.gallery", classes.map(classCard)),
  ),
);
