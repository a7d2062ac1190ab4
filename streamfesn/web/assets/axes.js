// Where a chart's ticks go. An x axis has a `title`, `ticks(first, last, pixels)` and `describe(x)`.

// The smallest of 1, 2, 5, 10, 20… that divides `span` into at most `most` steps.
function roundStep(span, most) {
  const power = 10 ** Math.floor(Math.log10(span / most));
  return power * [1, 2, 5, 10].find((factor) => span / (power * factor) <= most + 1e-9);
}

function multiples(step, first, last) {
  return Array.from({ length: last - first + 1 }, (_, i) => Number(((first + i) * step).toPrecision(12)));
}

// Round values that enclose `low` to `high`.
function valueTicks(low, high, most) {
  if (high - low <= Math.abs(high) * 1e-9)
    [low, high] = [Math.min(low, 0), Math.max(high, 0) || Number(low === 0)];
  const step = roundStep(high - low, most);
  return multiples(step, Math.floor(low / step + 1e-9), Math.ceil(high / step - 1e-9));
}

function countAxis(title, describe) {
  return {
    title,
    describe,
    ticks(first, last, pixels) {
      const step = Math.max(roundStep(last - first || 1, Math.max(pixels / 45, 2)), 1);
      return multiples(step, Math.ceil(first / step), Math.floor(last / step)).map((x) => [x, count(x)]);
    },
  };
}

function timeAxis(time) {
  return {
    title: `Time in ${time.zone}`,
    describe: time.full,
    ticks(first, last, pixels) {
      const perHour = pixels / ((last - first) / HOUR);
      const step = [1, 2, 3, 6, 12, 24, 48, 96, 168].find((hours) => hours * perHour >= 68) ?? 336;
      const ticks = [];
      const start = time.wall(first);
      for (let ts = first + Math.round((Math.ceil(start) - start) * HOUR); ts <= last; ts += HOUR) {
        const hour = Math.round(time.wall(ts)) - 96; // from a Monday
        if (hour % step === 0) ticks.push([ts, hour % 24 ? time.time(ts) : time.day(ts).replace(",", "")]);
      }
      return ticks;
    },
  };
}
