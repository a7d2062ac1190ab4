// The address holds the whole view, as fields after its #.

const place = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
const query = (fields) =>
  new URLSearchParams(Object.entries(fields).filter(([, value]) => known(value) && value !== ""));
const address = (fields) => `#${query(fields)}`;

function link(fields, isCurrent, ...content) {
  return html("a", { href: address(fields), "aria-current": isCurrent }, content);
}

// Links that each set the field `key` of the place `here`. `options` are [value, text].
function choices(here, key, options, chosen = here[key] ?? options[0][0]) {
  return html(
    "div.choices",
    options.map(([value, text]) => link({ ...here, [key]: value }, value === chosen, text)),
  );
}

// Without a step for the back button.
function rewriteAddress(fields) {
  if (address(fields) !== location.hash) history.replaceState(null, "", address(fields));
}
