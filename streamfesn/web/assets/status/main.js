// The status page's course: the address names a view, which is loaded again every few seconds.
//
// A view is {element, load(status)}. `load` asks the API, and gives the function that draws the answers.

const REFRESH = 5000; // milliseconds
const RETRY = 1000; // while the daemon starts
const TYPING = 150; // of quiet, before a search is sent
const PATIENCE = 30000; // a large snapshot or backfill keeps the engine busy for some seconds

// A box whose text is the address's `q`. Typing also sets `fields` there.
function addressedSearch(label, fields) {
  let typing;
  const box = searchBox(label, (q) => {
    turn++;
    rewriteAddress({ ...place(), ...fields, q, count: null });
    clearTimeout(typing);
    typing = setTimeout(refresh, TYPING);
  });
  box.follow = () => box.value === (place().q ?? "") || (box.value = place().q ?? "");
  return box;
}

// A refusal throws an error with its `status`. The path is relative, so a proxy may serve us under a prefix.
async function ask(path, fields = {}) {
  const reply = await fetch(`api/${path}?${query(fields)}`, { signal: AbortSignal.timeout(PATIENCE) });
  if (reply.ok) return reply.json();
  throw Object.assign(new Error((await reply.text()).trim()), { status: reply.status });
}

// Null for a cell, circuit or response that is not there.
function find(path, fields) {
  return ask(path, fields).catch((error) => (error.status === 404 ? null : Promise.reject(error)));
}

function messageView(text) {
  return { element: html("div.card", empty(text)), load: async () => () => {} };
}

// The view that the address names, as the function that makes it and that function's argument.
function chosenView(status) {
  const { view, stream, circuit } = place();
  const [streams, circuits] = [Object.keys(status.streams), Object.keys(status.circuits)];
  const busy = streams.find((name) => status.streams[name].cells);
  if (view === "health") return [healthView];
  if (view === "alerts") return [alertsView];
  if (circuit) return [circuitView, circuit];
  if (stream)
    return streams.includes(stream) ? [streamView, stream] : [messageView, "There is no such stream."];
  if (view === "circuits") return circuits.length === 1 ? [circuitView, circuits[0]] : [circuitsView];
  return !view && location.hash.length > 1 ? [streamView, busy ?? streams[0]] : [nowView];
}

function tabs(streams, kind, name) {
  const onCircuits = [circuitsView.name, circuitView.name].includes(kind);
  const title = (stream) => (streams.length > 1 ? named(stream) : "Traffic");
  return [
    link({ view: "now" }, kind === nowView.name, "Now"),
    streams.map((stream) => link({ stream }, kind === streamView.name && stream === name, title(stream))),
    link({ view: "alerts" }, kind === alertsView.name, "Alerts"),
    link({ view: "circuits" }, onCircuits, "Circuits"),
    link({ view: "health" }, kind === healthView.name, "Health"),
  ];
}

const [navigation, condition, notices, content] = [
  region("nav"),
  region("div.condition"),
  region("div.notices.urgent"),
  html("div"),
];
const conditionLink = (text, tone) => link({ view: "health" }, false, badge(text, tone));
const noticeList = (texts) => texts.map((text) => html("p.notice.bad", { role: "alert" }, text));
let [current, subject, turn, timer, answered] = [null, null, 0, null, null];

function showCondition(text, tone, problems = []) {
  condition.draw(conditionLink, text, tone);
  notices.draw(noticeList, problems);
}

function enter(make, argument) {
  if (current?.make === make && current.argument === argument) return;
  current = { make, argument, ...make(argument) };
  content.replaceChildren(current.element);
  scrollTo(0, 0);
}

// A chosen card is at the top of its view, or beside it.
function bringIntoSight(card) {
  const top = card?.getBoundingClientRect().top;
  if (top < 0 || top > innerHeight / 2) scrollTo(0, 0);
}

// `moved` if the user has just gone to this address.
async function refresh(moved) {
  const mine = ++turn; // the answers to an older turn are dropped
  const before = subject;
  let wait = REFRESH;
  clearTimeout(timer);
  try {
    const status = await ask("status");
    if (mine !== turn) return;
    const [make, argument] = chosenView(status);
    enter(make, argument);
    navigation.draw(tabs, Object.keys(status.streams), make.name, argument);
    const drawView = await current.load(status);
    if (mine !== turn) return;
    const { ready, problems, troubles } = status.health;
    if (problems.length) showCondition("Unhealthy", "bad", problems.map(spelled));
    else if (troubles.length) showCondition(plural(troubles.length, "trouble"), "warn");
    else showCondition(ready ? "Healthy" : "Starting", ready ? "good" : "warn");
    const isChosen = known(place().cell ?? place().id);
    drawView();
    const { cell, circuit, id, test } = place();
    subject = address({ cell, id, test });
    if (moved && isChosen && subject !== before) bringIntoSight(content.querySelector(".chosen"));
    document.title = (cell ?? circuit) ? `${spelled(cell ?? circuit)} · streamfesn` : "streamfesn";
    answered = new Date();
  } catch (error) {
    if (mine !== turn) return;
    if (error.status === 503 && error.message.startsWith("starting")) {
      showCondition("Starting", "warn");
      enter(
        messageView,
        `The daemon is loading its state (${error.message}). A first start also compiles the models, which can take a minute.`,
      );
      wait = RETRY;
    } else if (error.status === 400) {
      showCondition("Bad link", "warn", [`This address cannot be shown: ${spelled(error.message)}`]);
    } else {
      const since = answered ? ` What is shown is from ${answered.toLocaleString()}.` : "";
      showCondition("No answer", "bad", [`The daemon does not answer (${error.message}).${since}`]);
    }
  }
  timer = setTimeout(() => document.hidden || refresh(), wait);
}

document.body.append(banner(navigation, condition), html("main", notices, content));
showCondition("Loading", "plain");
history.scrollRestoration = "manual";
addEventListener("hashchange", () => refresh(true));
document.addEventListener("visibilitychange", () => document.hidden || refresh());
refresh();
