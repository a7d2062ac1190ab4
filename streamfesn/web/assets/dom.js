// Builds elements. Strings only ever become text nodes or attribute values, so no name is read as markup.

function fill(element, parts) {
  for (const part of parts.flat(Infinity)) {
    if (part === null || part === undefined || part === false) continue;
    if (part instanceof Node || typeof part !== "object") {
      element.append(part);
      continue;
    }
    for (const [key, value] of Object.entries(part)) {
      if (typeof value === "function") element.addEventListener(key, value);
      else if (key === "style") Object.entries(value).forEach((pair) => element.style.setProperty(...pair));
      else if (value !== null && value !== undefined && value !== false) element.setAttribute(key, value);
    }
  }
  return element;
}

// html("td.number", {title: "…"}, child, …). An object gives attributes, and its functions are listeners.
function html(selector, ...parts) {
  const [tag, ...classes] = selector.split(".");
  return fill(document.createElement(tag), [{ class: classes.join(" ") || null }, parts]);
}

function svg(tag, ...parts) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), parts);
}

// Control characters and direction overrides are spelled out, so that one name cannot pose as another.
function spelled(text) {
  const code = (character) => "\\u" + character.charCodeAt(0).toString(16).padStart(4, "0");
  return text.replace(/[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu, code);
}

// Text from a user. Its direction and its length stay inside its own box.
function named(text) {
  return html("bdi.name", { title: spelled(text) }, spelled(text));
}

// An element that is drawn again only when its data changes, and keeps its scrolling and focus when it is.
function region(selector) {
  const element = html(selector);
  let drawn;
  element.draw = (build, ...data) => {
    const key = JSON.stringify([build.name, data]);
    if (key === drawn) return;
    drawn = key;
    const scrollers = () => [...element.querySelectorAll(".scroll")];
    const scrolled = scrollers().map((box) => [box.scrollLeft, box.scrollTop]);
    const focused = element.contains(document.activeElement) && document.activeElement.href;
    element.replaceChildren(fill(document.createDocumentFragment(), [build(...data)]));
    scrollers().forEach((box, i) => scrolled[i] && box.scrollTo(...scrolled[i]));
    if (focused)
      [...element.querySelectorAll("a")].find((a) => a.href === focused)?.focus({ preventScroll: true });
  };
  return element;
}
