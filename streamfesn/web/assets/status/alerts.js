// Alerts, firing and past: each as a sentence with its figures, and the view that lists them.

const ALERT_TONES = { anomaly: "bad", congestion: "warn", silent: "plain" };
const CAUSES = { sleeping: "Carries nothing", high: "Far above its forecast", low: "Far below its forecast" };
const STATES = [
  ["firing", "Firing"],
  ["past", "Past"],
];

function alertText(alert, time) {
  const at = (iso) => time.short(seconds(iso));
  if (alert.kind === "silent")
    return alert.last_heard ? `Its last reading is of ${at(alert.last_heard)}` : "No readings";
  if (alert.kind === "anomaly")
    return `${CAUSES[alert.cause] ?? "Far from its forecast"}: read ${figure(alert.value)}, forecast ${figure(alert.expected)}`;
  const when = alert.when ? `, from ${at(alert.when)}` : "";
  return `${wholePercent(alert.probability)} chance of congestion${when}: peak ${figure(alert.peak)}, capacity ${figure(alert.capacity)}`;
}

function alertTimes(alert, time, now) {
  const [start, end] = [seconds(alert.start), seconds(alert.end)];
  if (!known(start)) return known(end) ? `ended ${time.short(end)}` : "firing since before the history began";
  if (!known(end)) return `firing since ${time.short(start)} (${ago(start, now)})`;
  return `${time.short(start)} to ${time.short(end)} (${duration(end - start)})`;
}

// The cell `but` goes without its name.
function alertLine(alert, time, now, but) {
  const [stream, cell] = [alert.stream, alert.renamed_to ?? alert.cell];
  const name = known(cell) ? link({ stream, cell }, false, named(cell)) : html("b", "The whole feed");
  return [
    cell !== but && [name, alert.scope === "group" && aside("group"), " "],
    alertText(alert, time),
    aside(alertTimes(alert, time, now)),
  ];
}

// `zones` are by stream.
function alertItem(alert, zones, now, but) {
  return html(
    "li",
    badge(alert.kind, known(alert.end) ? "plain" : ALERT_TONES[alert.kind]),
    html(
      "div",
      alertLine(alert, clock(zones[alert.stream], now), now, but),
      Object.keys(zones).length > 1 && aside("in ", named(alert.stream)),
    ),
  );
}

function alertsView() {
  const [filters, list] = ["div.controls", "div"].map(region);
  const search = addressedSearch("The whole name of a cell or group", {});
  const note = "The newest first, with the figures of when each fired. Times are in the stream's zone.";

  async function load({ timezones, now }) {
    const here = place();
    const { stream, q, kind, count = FIRST_ROWS } = here;
    search.follow();
    const of = (whose) => ask("alerts", { stream, ...whose, kind, count, firing: here.state !== "past" });
    const ofGroup = await of({ group: q });
    const found = q && !ofGroup.matches ? await of({ cell: q }) : ofGroup;
    return () => {
      filters.draw(alertFilters, { ...here, count: null }, Object.keys(timezones));
      list.draw(alertList, found, here, timezones, minute(now));
    };
  }
  return { element: card("Alerts", note, html("div.controls", search), filters, list), load };
}

function alertFilters(here, streams) {
  return [
    choices(here, "state", STATES),
    choices(here, "kind", [["", "All"], ...Object.keys(ALERT_TONES).map((kind) => [kind, kind])]),
    streams.length > 1 &&
      choices(here, "stream", [["", "All streams"], ...streams.map((name) => [name, named(name)])]),
  ];
}

function alertList({ matches, alerts }, here, zones, now) {
  if (!matches) return empty(here.state === "past" ? "No such alert is kept." : "No such alert is firing.");
  return [
    html(
      "ul.needs",
      alerts.map((alert) => alertItem(alert, zones, now)),
    ),
    html(
      "footer.muted",
      `${count(alerts.length)} of ${plural(matches, "alert")}`,
      alerts.length < matches && moreLink(here, alerts.length),
    ),
  ];
}
