// Numbers and times as people read them. What is not known is a dash.

const DASH = "–";
const [HOUR, DAY, YEAR] = [3600, 24 * 3600, 365.25 * 24 * 3600];
const known = (value) => value !== null && value !== undefined;
const orDash =
  (format) =>
  (value, ...more) =>
    known(value) ? format(value, ...more) : DASH;
const sum = (values) => values.reduce((total, value) => total + value, 0);

function numberFormat(options) {
  return orDash(new Intl.NumberFormat("en", options).format);
}

const count = numberFormat({ maximumFractionDigits: 0 });
const ratio = numberFormat({ minimumFractionDigits: 2, maximumFractionDigits: 2 });
const percent = numberFormat({ style: "percent", minimumFractionDigits: 1, maximumFractionDigits: 1 });
const finePercent = numberFormat({ style: "percent", minimumFractionDigits: 2, maximumFractionDigits: 2 });
const wholePercent = numberFormat({ style: "percent" });
const exactPercent = numberFormat({ style: "percent", maximumSignificantDigits: 4 });
const fourDigits = numberFormat({ maximumSignificantDigits: 4 });
const plural = (n, noun, nouns = `${noun}s`) => `${count(n)} ${n === 1 ? noun : nouns}`;

// Traffic has no fixed unit, so large figures take SI prefixes.
const figure = orDash((value) => {
  const size = Math.abs(value);
  if (size >= 1e21 || (size > 0 && size < 1e-4)) return Number(value.toPrecision(3)).toExponential();
  if (size < 1e6) return size >= 1e4 ? count(value) : fourDigits(value || 0);
  const power = Math.floor(Math.log10(size) / 3);
  return `${fourDigits(value / 1000 ** power)} ${"MGTPE"[power - 2]}`;
});

const duration = orDash((seconds) => {
  if (seconds < 120) return `${count(Math.max(seconds, 0))} s`;
  if (seconds < 2 * HOUR) return `${count(seconds / 60)} min`;
  if (seconds < 2 * DAY) return `${count(seconds / HOUR)} h`;
  return seconds < 2 * YEAR ? `${count(seconds / DAY)} days` : `${count(Math.floor(seconds / YEAR))} years`;
});
const ago = (ts, now) => (ts - now > 120 ? `in ${duration(ts - now)}` : `${duration(now - ts)} ago`);
const minute = (ts) => 60 * Math.ceil(ts / 60); // what is drawn from this is drawn again only once a minute
const seconds = (iso) => (known(iso) ? Date.parse(iso) / 1000 : null);

// Times in a stream's zone, or with none in the browser's. A short one has its year if it is far from `now`.
function clock(zone, now) {
  const format = (options) => {
    const formatter = new Intl.DateTimeFormat("en-GB", { timeZone: zone, hourCycle: "h23", ...options });
    return orDash((ts) => formatter.format(ts * 1000));
  };
  let offset;
  try {
    offset = format({ timeZoneName: "longOffset" });
  } catch {
    return clock("UTC", now); // a zone newer than the browser; every chart names the one that it uses
  }
  const [time, day] = [
    { hour: "2-digit", minute: "2-digit" },
    { day: "numeric", month: "short" },
  ];
  const [near, far] = [format({ ...day, ...time }), format({ ...day, year: "numeric", ...time })];
  return {
    zone,
    time: format(time),
    day: format({ weekday: "short", ...day }),
    short: (ts) => (Math.abs(now - ts) < YEAR / 2 ? near : far)(ts),
    full: format({ weekday: "short", year: "numeric", timeZoneName: "short", ...day, ...time }),
    // Hours since 1970 by the wall clock.
    wall(ts) {
      const [, sign, hours = 0, minutes = 0] = offset(ts).match(/GMT(?:(.)(\d\d):(\d\d))?/);
      return ts / HOUR + (sign === "+" ? 1 : -1) * (Number(hours) + minutes / 60);
    },
  };
}
