// The daemon's own condition.

function healthView() {
  const element = region("div.stack");
  return { element, load: async (status) => () => element.draw(healthCards, status) };
}

// As in "Rejections of the kind 'json': 12".
function troubleText({ text, count: n }) {
  return spelled(text[0].toUpperCase() + text.slice(1)) + (n ? `: ${count(n)}` : "");
}

function troubleTimes({ since, last }, now) {
  const again = last - since >= 60 ? `, last ${ago(last, now)}` : "";
  return `since ${clock(undefined, now).short(since)} (${ago(since, now)})${again}`;
}

function troubleCard(troubles, now) {
  const item = (trouble) =>
    html(
      "li",
      trouble.fails ? badge("problem", "bad") : badge("warning", "warn"),
      html(
        "div",
        troubleText(trouble),
        aside(troubleTimes(trouble, now)),
        trouble.reason && html("p.muted", `The last: ${spelled(trouble.reason)}`),
      ),
    );
  const note = [
    "Times are this browser's. ",
    html("code", "streamfesn quarantine"),
    " lists every rejected message.",
  ];
  if (!troubles.length) return card("No trouble", "Nothing was lost or rejected in the last day.");
  return card("Troubles", note, html("ul.needs", troubles.map(item)));
}

function healthCards({ health, now, last_arrival: arrival, messages, rejections, streams }) {
  const counts = (byName) => Object.entries(byName).map(([name, n]) => [name.replaceAll("_", " "), count(n)]);
  const trouble = (term, n) => [term, html(n ? "span.bad" : "span", count(n))];
  const ledger = (title, pairs) => html("section.card.ledger", heading(title), facts(pairs));
  const megabytes = (bytes) => (bytes < 1e9 ? `${count(bytes / 1e6)} MB` : `${count(bytes / 1e9)} GB`);
  return [
    troubleCard(health.troubles, now),
    html(
      "div.tiles",
      tile("Broker", health.connected ? "Connected" : "Not connected", "", health.connected ? "good" : "bad"),
      tile("Last message", known(arrival) ? `${duration(now - arrival)} ago` : "None yet", ""),
      tile(
        "Backlog",
        count(health.backlog),
        health.pending_cells
          ? `and ${plural(health.pending_cells, "cell")} to learn again`
          : "stored, not yet processed",
      ),
      tile(
        "Outbox",
        count(health.waiting_forecasts + health.waiting_events),
        "not yet confirmed by the broker",
      ),
      health.alertmanager &&
        tile(
          "Alertmanager",
          health.alertmanager.up ? "Answers" : "No answer",
          `${count(health.alertmanager.waiting)} waiting`,
          health.alertmanager.up ? "good" : "bad",
        ),
      health.disk_writable
        ? tile("Store", megabytes(health.store_bytes), `${megabytes(health.free_bytes)} free`)
        : tile("Store", "Not writable", `${megabytes(health.free_bytes)} free`, "bad"),
    ),
    html(
      "div.gallery",
      ledger("Messages", [
        ...counts(messages),
        ...counts(rejections).map(([kind, n]) => [`rejections for ${kind}`, n]),
        ["in quarantine", count(health.quarantined)],
        ...counts(health.published).map(([kind, n]) => [`${kind}s published`, n]),
      ]),
      ledger("Losses and faults so far", [
        trouble("sessions lost", health.sessions_lost),
        trouble("dropped by the broker", health.broker_drops),
        trouble("sessions taken over", health.takeovers),
        trouble("publishes denied", health.refused_publishes),
        trouble("subscriptions denied", health.refused_subscriptions),
        trouble("events dropped", health.dropped_events),
        trouble("engine failures", health.engine_failures),
      ]),
      Object.entries(streams).map(([name, stream]) =>
        ledger(
          ["Readings of ", named(name)],
          [...counts(stream.readings), ["hours that lacked a part", count(stream.incomplete_hours)]],
        ),
      ),
    ),
  ];
}
