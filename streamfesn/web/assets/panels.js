// The parts that the status page and the reports share. A tone is "good", "warn", "bad" or "plain".

const empty = (...text) => html("p.empty", text);
const badge = (text, tone = "plain") => html(`span.badge.${tone}`, text);
const heading = (title, note) => html("header", html("h2", title), note && html("p.muted", note));
const card = (title, note, ...content) => html("section.card", heading(title, note), content);
const banner = (...parts) => html("header.top", html("div", html("span.brand", "streamfesn"), parts));
const aside = (...text) => [" ", html("span.muted.aside", text)];
const joined = (parts, by = ", ") => parts.map((part, i) => [i ? by : "", part]);
const fromOne = (values) => values.map((_, i) => i + 1);
const versus = (share) => (!known(share) ? "plain" : share < 1 ? "good" : "warn");
const matches = (name, search) => name.toLowerCase().includes(search.trim().toLowerCase());

function tile(title, value, note, tone = "plain") {
  return html("div.tile", html("h2", title), html(`p.value.${tone}`, value), html("p.muted", note));
}

// `columns` are [heading, row => content, classes]. Long and wide tables scroll inside their box.
function table(columns, rows, isCurrent = () => false) {
  const head = columns.map(([title, , classes]) => html("th", { class: classes }, title));
  const line = (row) =>
    html(
      "tr",
      { "aria-current": isCurrent(row) },
      columns.map(([, of, classes]) => html("td", { class: classes }, of(row))),
    );
  return html(
    "div.scroll",
    html("table.list", html("thead", html("tr", head)), html("tbody", rows.map(line))),
  );
}

function facts(pairs) {
  return html(
    "dl.facts",
    pairs.filter(Boolean).map(([term, value]) => html("div", html("dt", term), html("dd", value))),
  );
}

function meter(share, tone, text) {
  const width = `${100 * Math.max(0, Math.min(share, 1))}%`;
  return html("span.meter", html("span", html(`i.${tone}`, { style: { width } })), text);
}

function searchBox(label, onInput) {
  const input = (event) => onInput(event.target.value);
  return html("input", {
    type: "search",
    placeholder: label,
    "aria-label": label,
    maxlength: 256,
    spellcheck: "false",
    input,
  });
}

// `readings` is {ts, value}, and `forecast` and `past` are {ts, yhat, lower, upper}. A missing hour is a gap.
function trafficChart({ readings, forecast, past, spans = [], level, capacity, time, now, ...options }) {
  const [first, last] = [Math.min(...readings.ts, ...forecast.ts), Math.max(...readings.ts, ...forecast.ts)];
  const slot = (ts) => Math.round((ts - first) / HOUR);
  const x = Array.from({ length: slot(last) + 1 }, (_, i) => first + i * HOUR);
  const hourly = (columns, key) => {
    const spread = x.map(() => null);
    columns?.ts.forEach((ts, i) => ts >= first && (spread[slot(ts)] = columns[key][i]));
    return spread;
  };
  const band = (columns) => ({ lower: hourly(columns, "lower"), upper: hourly(columns, "upper") });
  const [step, interval] = [hourly(forecast, "step"), `${exactPercent(level)} interval`];
  return chart({
    label: "Readings and forecast by the hour",
    x,
    axis: timeAxis(time),
    include: [0],
    more: (i) => known(step[i]) && `${plural(step[i], "hour")} ahead`,
    series: [
      { name: "Reading", style: "actual", values: hourly(readings, "value") },
      { name: "Forecast", style: "model", values: hourly(forecast, "yhat") },
      { name: interval, style: "model", ...band(forecast) },
      { name: `Forecast ${past?.ahead} h before`, style: "past", values: hourly(past, "yhat") },
      { name: interval, style: "past", unlisted: true, ...band(past) },
      { name: "Capacity", style: "limit", level: capacity },
    ],
    spans,
    marks: [{ name: "now", style: "actual", x: now }],
    ...options,
  });
}

function horizonChart(label, series, options) {
  const axis = countAxis("Hours ahead", (h) => `${plural(h, "hour")} ahead`);
  return chart({ label, x: fromOne(series[0].values), axis, series, ...options });
}

function errorChart(model, daily, weekly, options) {
  const series = [
    { name: "Model", style: "model", values: model },
    { name: "Same hour yesterday", style: "naive", values: daily },
    { name: "Same hour last week", style: "other", values: weekly },
  ];
  return horizonChart("Error by hours ahead", series, { include: [0], ...options });
}

function coverageChart(coverage, level, options) {
  const series = [
    { name: "Inside the interval", style: "model", values: coverage },
    { name: "Aim", style: "other", level },
  ];
  const include = [Math.max(level - 0.05, 0), Math.min(level + 0.05, 1)]; // or noise would fill the chart
  return horizonChart("Coverage by hours ahead", series, { format: exactPercent, include, ...options });
}

const calendarName = (country) => (known(country) ? `those of ${country}` : "no country's");

// Starts a report, and gives its data.
function openReport(title) {
  const data = JSON.parse(document.getElementById("data").textContent);
  const more = data.files.length > 1 ? ` and ${count(data.files.length - 1)} more` : "";
  const source = data.files[0] === "-" ? "standard input" : data.files[0];
  document.title = `${title} of ${spelled(source)}${more}`;
  document.body.append(banner(html("h1", `${title} of `, named(source), more)));
  return data;
}
