// Curves with error bars.

// Okabe and Ito's colours, which stay distinct for colour-blind readers.
const COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#8c8c8c"];
const CHART = { width: 400, height: 250, left: 62, right: 12, top: 18, bottom: 36 };
const MOST_MARKERS = 400;

// Maps values to the pixels from `start` to `end`. `options.names` label the values 0, 1, 2, …
function axis(values, start, end, { log = false, whole = false, names = null }) {
  const warp = log ? Math.log10 : (value) => value;
  let low = warp(smallest(values)), high = warp(largest(values));
  // Values that agree to rounding are one value.
  const flat = high - low <= 1e-12 * Math.abs(high);
  const margin = flat ? (log || whole ? 1 : Math.abs(high) / 10 || 1) : (high - low) / 18;
  [low, high] = [low - margin, high + margin];
  const at = (value) => start + ((end - start) * (warp(value) - low)) / (high - low);
  const between = (from, to, step) => {
    const first = Math.ceil(from / step);
    return range(Math.max(Math.floor(to / step) - first + 1, 0)).map((k) => (first + k) * step);
  };
  if (names) {
    const every = Math.ceil(names.length / 6);
    return { at, ticks: between(0, names.length - 1, every).map((k) => [k, names[k].slice(0, 10)]) };
  }
  if (log && high - low > 0.7) {
    const base = whole ? Math.log10(2) : 1;
    const step = base * Math.ceil((high - low) / base / 7);
    const tidy = (value) => Number(value.toPrecision(8));
    const labelled = (ticks) => ({ at, ticks: ticks.map((value) => [value, written(value)]) });
    const powers = between(low, high, step).map((power) => tidy(10 ** power));
    if (powers.length > 1) return labelled(powers);
    return labelled(between(low - 1, high, 1)
      .flatMap((power) => [1, 2, 5].map((k) => tidy(k * 10 ** power)))
      .filter((value) => low <= warp(value) && warp(value) <= high));
  }
  const [from, to] = log ? [10 ** low, 10 ** high] : [low, high];
  const decade = 10 ** Math.floor(Math.log10((to - from) / 6));
  const round = [1, 2, 5, 10].map((k) => k * decade).find((size) => (to - from) / size <= 6);
  const step = whole ? Math.max(round, 1) : round;
  const ticks = between(from, to, step);
  // Labels that would share many digits become distances from the first.
  const origin = Math.abs(ticks[0]) > 2e4 * step ? ticks[0] : 0;
  const label = (value) => {
    const distance = Number((Math.round((value - origin) / step) * step).toPrecision(6));
    return Math.abs(distance) >= 1e6 ? distance.toExponential() : written(distance);
  };
  return { at, origin, ticks: ticks.map((value) => [value, label(value)]) };
}

// A series is {name, points, dots}, and a point {x, y, error, hollow, row, hint}.
// `levels` are [name, y] pairs, drawn as dashed lines.
function chart(series, x, y, levels = []) {
  const { width, height, left, right, top, bottom } = CHART;
  const drawable = (point) => [point.x, point.y].every(Number.isFinite) && (!y.log || point.y > 0);
  series = series.map((one) => ({ ...one, points: one.points.filter(drawable) }));
  const points = series.flatMap((one) => one.points);
  if (!points.length) return html("p", { class: "note" }, "No values.");
  const errorOf = (point) => (Number.isFinite(point.error) && !y.log ? point.error : 0);
  const heights = points.flatMap((point) => [point.y - errorOf(point), point.y + errorOf(point)]);
  const across = axis(points.map((point) => point.x), left, width - right, x);
  const up = axis([...heights, ...levels.map(([, level]) => level)], height - bottom, top, y);
  const rule = (level, style) =>
    svg("line", { x1: left, x2: width - right, y1: up.at(level), y2: up.at(level), ...style });
  const offset = ({ origin }) => (origin ? `from ${written(origin, 13)}` : "");

  function marker(point, colour) {
    const where = x.names ? x.names[point.x] : written(point.x);
    const hint = [`${x.label} ${where}: ${withError(point.y, point.error)}`, point.hint];
    const dot = svg("circle", {
      cx: across.at(point.x), cy: up.at(point.y), r: points.length > 80 ? 1.7 : 3,
      stroke: colour, fill: point.hollow ? "#fff" : colour,
    }, svg("title", {}, hint.join("\n").trim()));
    return point.row === undefined ? dot : svg("a", { href: `#system-${point.row}` }, dot);
  }

  const curves = series.map((one, index) => {
    const stroke = COLOURS[index % COLOURS.length], fill = "none";
    const places = one.points.map((point) => `${across.at(point.x)},${up.at(point.y)}`);
    const bars = one.points.filter(errorOf).map((point) =>
      `M${across.at(point.x)},${up.at(point.y - point.error)}V${up.at(point.y + point.error)}`);
    const marked = one.points.length <= MOST_MARKERS;
    const dots = places.map((place) => `M${place}h0`).join("");
    return [
      bars.length > 0 && svg("path", { class: "errors", d: bars.join(""), stroke, opacity: 0.55 }),
      !one.dots && svg("polyline", { points: places.join(" "), stroke, fill, "stroke-width": 1.4 }),
      marked && one.points.map((point) => marker(point, stroke)),
      !marked && one.dots && svg("path", { d: dots, stroke, "stroke-width": 3, "stroke-linecap": "round" }),
    ];
  });
  const picture = svg("svg", { viewBox: `0 0 ${width} ${height}` },
    up.ticks.map(([value, text]) => [
      rule(value, { class: "grid" }),
      svg("text", { x: left - 5, y: up.at(value) + 4, "text-anchor": "end" }, text),
    ]),
    across.ticks.map(([value, text]) => [
      svg("line", { class: "grid", x1: across.at(value), x2: across.at(value), y1: top, y2: height - bottom }),
      svg("text", { x: across.at(value), y: height - bottom + 14, "text-anchor": "middle" }, text),
    ]),
    svg("text", { x: (left + width) / 2, y: height - 5, "text-anchor": "middle" }, x.label, " ", offset(across)),
    svg("text", { x: left, y: top - 6 }, offset(up)),
    levels.map(([name, level]) => [
      rule(level, { stroke: "#555", "stroke-dasharray": "4 3" }),
      svg("text", { x: left + 4, y: up.at(level) - 4 }, name),
    ]),
    curves);
  const keys = series.map((one, index) =>
    html("span", { style: `color: ${COLOURS[index % COLOURS.length]}` }, "● ", one.name));
  return [picture, series.length > 1 && html("div", { class: "legend" }, keys)];
}
