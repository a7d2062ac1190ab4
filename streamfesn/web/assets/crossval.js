// The report of `crossval`.

const { result, envelopes } = openReport("Cross-validation");
const good = envelopes.find((envelope) => envelope.label === result.good);
const alike = result.look_alikes;

function envelopeCard(envelope) {
  const lines = [
    { name: "Median", style: "model", values: envelope.median },
    {
      name: ["Median of ", named(result.good)],
      style: "actual",
      values: envelope === good ? null : good?.median,
    },
  ];
  return card(
    named(envelope.label),
    plural(envelope.examples, "response"),
    responseChart(lines, envelope, { height: 170 }),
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
  zero: true,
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

document.body.append(
  html(
    "main",
    facts([
      ["Responses", count(result.responses)],
      ["Classes", count(result.classes.length)],
      ["Method", `${result.folds}-fold, ${plural(result.repeats, "repeat")}`],
      ["Good class", good ? named(result.good) : "none; name one with --good"],
      alike.length > 0 && [
        "Look-alikes",
        alike.map(([a, b], i) => [i ? "; " : "", named(a), " and ", named(b)]),
      ],
    ]),
    html(
      "div.tiles",
      tile("Error", finePercent(result.error), "given another label, or none"),
      alike.length > 0 &&
        tile(
          "Error, look-alikes merged",
          finePercent(result.merged_error),
          "the data cannot tell those apart",
        ),
      tile("Escapes", finePercent(result.escape_rate), "faulty boards passed as good"),
      tile("False rejects", finePercent(result.false_reject_rate), "good boards not passed"),
    ),
    html(
      "div.pair.leaning",
      card(
        "Confusion",
        "A row is the truth and a column the label given, over all repeats.",
        confusionTable(result.classes, result.confusion),
      ),
      html("div.stack", card("Error by repeat", null, repeats), card("Verdicts", null, verdicts)),
    ),
    heading("Classes", "Each envelope spans the 1st to the 99th percentile of a class's aligned responses."),
    html("div.gallery", envelopes.map(envelopeCard)),
  ),
);
