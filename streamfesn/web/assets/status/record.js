// One test's card: its capture against the good boards, and all that its record holds.

function resultBadges({ pass, verdict, truth }, good) {
  const failure = { known: "fail", unknown: "fail, unknown" }[verdict];
  return [
    pass ? badge("pass", "good") : failure ? badge(failure, "bad") : badge(verdict.replace("_", " "), "warn"),
    pass && known(truth) && truth !== good && badge("escape", "bad"),
    !pass && failure && truth === good && badge("labelled good", "warn"),
  ];
}

function recordCard({ record, tests, trace }, here, good, now) {
  if (!record) return empty(known(here.id) ? "There is no record of this test." : "No test is chosen.");
  const { id, test, pass, label, truth } = record;
  const time = clock(undefined, now);
  const follow = known(here.id)
    ? link({ ...here, id: null, test: null }, false, "Follow the newest")
    : html("span.muted", "the newest");
  const alike = record.candidates.filter((name) => name !== label && name !== good);
  const retest = (other) =>
    other.test === test
      ? html("b", test)
      : link({ ...here, id, test: other.test }, false, `${other.test} (${other.pass ? "pass" : "fail"})`);
  return [
    html("header.row", html("h2.tagged", named(id), resultBadges(record, good)), follow),
    trace
      ? responseCharts({
          name: "This board",
          style: pass ? "actual" : "bad",
          ...trace,
          marked: !pass || (truth ?? good) !== good,
        })
      : empty("Its samples are no longer kept."),
    facts([
      ["Tested", time.full(seconds(record.ts))],
      !pass &&
        known(label) && [
          record.verdict === "known" ? "Fault" : "Nearest fault",
          [named(label), aside(`${wholePercent(record.confidence)} sure`)],
        ],
      !pass && known(label) && alike.length > 0 && ["Looks the same as", joined(alike.map(named))],
      known(record.part) && [
        "Part",
        [named(record.part), known(record.size) && aside(`${ratio(record.size)} of nominal`)],
      ],
      known(record.distance) && ["Distance from good", [ratio(record.distance), aside("the limit is 1")]],
      known(record.shift) && ["Trigger shift", `${ratio(record.shift)} samples`],
      known(truth) && ["Labelled", [named(truth), aside(time.short(seconds(record.labelled)))]],
      record.reason && ["Reason", spelled(record.reason)],
      tests.length > 1 && ["Its tests", joined([...tests].reverse().map(retest))],
      ["Model", count(record.model)],
      ...Object.entries(record.meta ?? {}).map(([key, value]) => [
        named(key),
        named(typeof value === "string" ? value : JSON.stringify(value)),
      ]),
    ]),
  ];
}
