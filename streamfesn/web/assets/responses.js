// A circuit's response against the good boards, and the confusion table.

const MOST_TINT = 55; // per cent of its colour behind a count of the confusion table, which leaves it legible
const PREFIXES = ["", "m", "µ", "n", "p"];

// `step` is the seconds between two points, if that is known.
function responseAxis(points, step) {
  if (!known(step)) return countAxis("Point", (i) => `Point ${count(i)}`);
  const power = Math.max(0, Math.min(Math.ceil(-Math.log10((points * step) / 5) / 3), PREFIXES.length - 1));
  const [each, unit] = [step * 1000 ** power, `${PREFIXES[power]}s`];
  return {
    title: `Time in ${unit}`,
    describe: (i) => `${figure((i - 1) * each)} ${unit}`,
    ticks(first, last, pixels) {
      const gap = roundStep((last - first) * each || 1, Math.max(pixels / 60, 2));
      return multiples(gap, 0, Math.floor(((last - first) * each) / gap)).map((t) => [
        1 + t / each,
        figure(t),
      ]);
    },
  };
}

// Each probe's samples, with the good boards' range, the difference from its middle, and where that is worst.
function byProbe({ probes, samples, good_lower: lower, good_upper: upper }) {
  const points = samples.length / (probes.length || 1);
  return (probes.length ? probes : [null]).map((name, p) => {
    const [values, low, high] = [samples, lower, upper].map((all) => all.slice(p * points, (p + 1) * points));
    const reach = low.map((_, i) => (high[i] - low[i]) / 2);
    const difference = low.map((_, i) => values[i] - low[i] - reach[i]);
    const usual = sum(reach) / reach.length || Number.MIN_VALUE; // so that probes of any scale compare
    const excess = reach.map((_, i) => (Math.abs(difference[i]) - reach[i]) / usual);
    const worst = Math.max(...excess);
    return { name, values, lower: low, upper: high, reach, difference, worst, at: excess.indexOf(worst) + 1 };
  });
}

// A chart for each probe. If `marked`, the worst place is, and a last chart enlarges the difference there.
function responseCharts({ name, style, marked, step, height = 190, ...trace }) {
  const probes = byProbe(trace);
  const worst = marked && trace.good_lower.length > 0 && probes.reduce((a, b) => (b.worst > a.worst ? b : a));
  const x = fromOne(probes[0].values);
  const drawn = (probe, label, title, values, lower, upper) => [
    title && html("h3.muted", title),
    chart({
      label,
      x,
      axis: responseAxis(x.length, step),
      series: [
        { name, style, values },
        { name: "Good boards", style: "good", lower, upper },
      ],
      marks: probe === worst && worst.worst > 0 ? [{ name: "worst", style: "actual", x: worst.at }] : [],
      height: values === probe.values ? height : Math.min(height, 150),
    }),
  ];
  const probeName = (probe) => probes.length > 1 && named(probe.name);
  return [
    worst?.worst <= 0 && html("p.muted", "No single point leaves the good boards' range."),
    probes.map((p) => drawn(p, "Response against the good boards", probeName(p), p.values, p.lower, p.upper)),
    worst &&
      drawn(
        worst,
        "Difference from the good boards",
        ["Difference from the good boards", probes.length > 1 && [" on ", probeName(worst)]],
        worst.difference,
        worst.reach.map((reach) => -reach),
        worst.reach,
      ),
  ];
}

// `counts` is [truth][label given], both in the order of `classes`. Faults taken for `good` stand out.
function confusionTable(classes, counts, good) {
  const line = (row, truth) => {
    const total = sum(row);
    const entry = (n, given) => {
      if (!n) return html("td.none", "·");
      const title = `${spelled(classes[truth])} labelled ${spelled(classes[given])}: ${count(n)} (${percent(n / total)})`;
      const style = { "--tint": `${MOST_TINT * Math.sqrt(n / total)}%` };
      const kind = given === truth ? "td.right" : classes[given] === good ? "td.wrong.as-good" : "td.wrong";
      return html(kind, { title, style }, count(n));
    };
    const recall = html("td.recall", percent(total ? row[truth] / total : null));
    return html("tr", html("th", { scope: "row" }, named(classes[truth])), row.map(entry), recall);
  };
  const head = html(
    "tr",
    html("td"),
    classes.map((name) => html("th", { scope: "col" }, named(name))),
    html("th.recall", "Right"),
  );
  return html("div.scroll", html("table.confusion", html("thead", head), html("tbody", counts.map(line))));
}
