// The one chart: lines, bands and levels over an evenly spaced x, with a legend and values under the pointer.
//
// chart({label, x, axis, series, format, include, height, spans, marks, more})
//   series   {name, style} and one of: `values`; `lower` and `upper`; a constant `level`. Null is a gap.
//            One that is `unlisted` is not in the legend.
//   include  values that the y axis must reach
//   spans    {name, style, at}: the x to shade. One without a name is not in the legend.
//   marks    {name, style, x}: upright lines. One outside the chart is left out.
//   more     index => further text for the values shown

const MARGIN = { top: 10, right: 12, bottom: 24 };
const CHARACTER = 7; // pixels, at the size of a tick's label
const FAR = 4; // a level this many times the data's reach would flatten it, so only the legend has it

let pointer = null; // remembered, so that a chart drawn again under a resting pointer shows its values
addEventListener("pointermove", (event) => (pointer = event), { passive: true });

// The stretches of indices without a gap.
function runs(values) {
  const found = [];
  values.forEach((value, i) => {
    if (!known(value)) return;
    if (known(values[i - 1])) found.at(-1).push(i);
    else found.push([i]);
  });
  return found;
}

function seriesPath(series, toX, toY) {
  const points = (run, values) =>
    run.map((i) => `${toX(i).toFixed(1)} ${toY(values[i]).toFixed(1)}`).join("L");
  const piece = series.values
    ? (run) => `M${points(run, series.values)}${run.length === 1 ? "m-1 0h2" : ""}`
    : (run) => `M${points(run, series.upper)}L${points([...run].reverse(), series.lower)}Z`;
  const d = runs(series.values ?? series.lower)
    .map(piece)
    .join("");
  return svg("path", { class: `${series.values ? "line" : "band"} ${series.style}`, d });
}

function chartKey(series) {
  return html(`i.key.${series.style}${series.lower || series.at ? ".band" : series.values ? "" : ".level"}`);
}

function chart(options) {
  const { x, axis, format = figure, height = 240 } = options;
  const series = options.series.filter((s) => known(s.level) || (s.values ?? s.lower ?? []).some(known));
  const data = series.flatMap((s) => s.values ?? s.lower?.concat(s.upper) ?? []).filter(known);
  if (!data.length) return empty("Nothing to draw yet.");
  const reach = Math.max(...data.map(Math.abs));
  const levels = series.filter((s) => known(s.level) && (s.level <= FAR * reach || !reach));
  const extent = [...data, ...levels.map((s) => s.level), ...(options.include ?? [])];
  const yTicks = valueTicks(Math.min(...extent), Math.max(...extent), height / 28);

  const spans = (options.spans ?? [])
    .map((span) => ({ ...span, at: new Set(span.at) }))
    .map((span) => ({ ...span, within: x.map((value) => span.at.has(value) || null) }))
    .filter((span) => span.within.some(known));
  const marks = (options.marks ?? []).filter((mark) => mark.x >= x[0] && mark.x <= x.at(-1));

  const plot = html("div.plot", { tabindex: 0, role: "img", "aria-label": options.label });
  plot.style.height = `${height}px`;
  const observer = new ResizeObserver(() => {
    if (plot.isConnected) draw(plot, { ...options, format, height, series, levels, spans, marks, yTicks });
    else observer.disconnect();
  });
  observer.observe(plot);
  const legend = [...series.filter((s) => !s.unlisted), ...spans.filter((span) => span.name)].map((s) =>
    html("span", chartKey(s), s.name, known(s.level) && ` ${format(s.level)}`),
  );
  return html("figure.chart", plot, html("figcaption", legend, html("span.axis-title", axis.title)));
}

function draw(plot, spec) {
  const { x, axis, series, levels, yTicks, format, height, spans, marks } = spec;
  const left = 12 + CHARACTER * Math.max(...yTicks.map((y) => format(y).length));
  const [right, top, bottom] = [plot.clientWidth - MARGIN.right, MARGIN.top, height - MARGIN.bottom];
  if (right <= left) return;
  const at = (value) => left + (right - left) * (x.length > 1 ? (value - x[0]) / (x.at(-1) - x[0]) : 0.5);
  const toX = (i) => at(x[i]);
  const toY = (value) => bottom - ((bottom - top) * (value - yTicks[0])) / (yTicks.at(-1) - yTicks[0]);
  const across = (style, y) => svg("path", { class: style, d: `M${left} ${Math.round(y) + 0.5}H${right}` });
  const fits = (middle, text) => middle + (CHARACTER * text.length) / 2 <= plot.clientWidth + CHARACTER;
  const edge = (i, side) => (toX(i) + toX(Math.max(0, Math.min(i + side, x.length - 1)))) / 2;
  const shade = (style, run) =>
    svg("path", {
      class: `span ${style}`,
      d: `M${edge(run[0], -1)} ${top}H${edge(run.at(-1), 1)}V${bottom}H${edge(run[0], -1)}Z`,
    });
  const upright = ({ name, style, x: value }) => {
    const leftward = at(value) + CHARACTER * name.length > right;
    const label = { class: leftward ? "y" : null, x: at(value) + (leftward ? -4 : 4), y: top + 12 };
    return svg(
      "g",
      { class: `mark ${style}` },
      svg("path", { d: `M${at(value)} ${top}V${bottom}` }),
      svg("text", label, name),
    );
  };

  const picture = svg(
    "svg",
    { width: plot.clientWidth, height, viewBox: `0 0 ${plot.clientWidth} ${height}` },
    spans.map((span) => runs(span.within).map((run) => shade(span.style, run))),
    yTicks.map((y) => [
      across("grid", toY(y)),
      svg("text", { class: "y", x: left - 8, y: toY(y) + 4 }, format(y)),
    ]),
    axis
      .ticks(x[0], x.at(-1), right - left)
      .map(([value, text]) => [
        svg("path", { class: "grid", d: `M${Math.round(at(value)) + 0.5} ${top}V${bottom + 4}` }),
        fits(at(value), text) && svg("text", { class: "x", x: at(value), y: height - 6 }, text),
      ]),
    series.filter((s) => s.lower).map((s) => seriesPath(s, toX, toY)),
    levels.map((s) => across(`line level ${s.style}`, toY(s.level))),
    series
      .filter((s) => s.values)
      .reverse()
      .map((s) => seriesPath(s, toX, toY)),
    marks.map(upright),
  );
  const [cursor, tip] = [svg("g"), html("div.tip", { hidden: true })];
  plot.replaceChildren(fill(picture, [cursor]), tip);

  let shown = null;
  function show(index) {
    shown = index === null ? null : Math.max(0, Math.min(index, x.length - 1));
    cursor.replaceChildren();
    tip.hidden = shown === null;
    if (tip.hidden) return;
    const here = series.filter((s) => known((s.values ?? s.lower)?.[shown]));
    const value = (s) =>
      s.values ? format(s.values[shown]) : `${format(s.lower[shown])} to ${format(s.upper[shown])}`;
    fill(cursor, [
      svg("path", { class: "cursor", d: `M${toX(shown)} ${top}V${bottom}` }),
      here.map(
        (s) =>
          s.values && svg("circle", { class: s.style, cx: toX(shown), cy: toY(s.values[shown]), r: 3.5 }),
      ),
    ]);
    tip.replaceChildren(
      html("b", axis.describe(x[shown])),
      ...here.map((s) => html("div", chartKey(s), s.name, html("b", value(s)))),
      ...spans.filter((s) => s.name && s.within[shown]).map((s) => html("div", chartKey(s), s.name)),
      html("div.muted", here.length ? spec.more?.(shown) : "No reading"),
    );
    const side = toX(shown) > (left + right) / 2 ? toX(shown) - tip.offsetWidth - 12 : toX(shown) + 12;
    tip.style.left = `${Math.max(0, Math.min(side, plot.clientWidth - tip.offsetWidth))}px`;
  }
  const follow = (event) =>
    show(
      Math.round(
        ((event.clientX - plot.getBoundingClientRect().left - left) / (right - left)) * (x.length - 1),
      ),
    );
  plot.onpointermove = plot.onpointerdown = follow;
  plot.onpointerleave = (event) => event.pointerType !== "touch" && show(null);
  plot.onblur = () => show(null);
  plot.onkeydown = (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (step) show(shown === null ? x.length - 1 : shown + step);
  };
  if (pointer?.pointerType === "mouse" && plot.contains(document.elementFromPoint(pointer.x, pointer.y)))
    follow(pointer);
}
