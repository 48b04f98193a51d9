// Plots with two axes: curves with error bars, and heat maps.

const coordinates = (points) => ({ x: points.map((point) => point?.[0] ?? null), y: points.map((point) => point?.[1] ?? null) });

const SYMBOLS = ["circle", "square", "diamond", "triangle-up", "pentagon", "triangle-left", "hexagram", "triangle-right"];
const VIRIDIS = ["#440154", "#472d7b", "#3b528b", "#2c728e", "#21918c", "#28ae80", "#5ec962", "#addc30", "#fde725"];
const DASHES = ["dash", "dot", "dashdot"];
const MOST_MARKERS = 120, PIXELS_OF_A_CLICK = 8;

// An axis is {name, label, log, whole, zero, names, range}: `name` heads its column of the CSV, `zero` keeps 0 in view,
// and `names` label the values 0, 1, 2, …
function axisLayout(axis, values, theme) {
  const layout = { ...axisStyle(axis.label, theme), type: axis.log ? "log" : "linear" };
  const low = smallest(values), high = largest(values);
  if (axis.names) {
    const tickvals = range(axis.names.length).filter((k) => k % Math.ceil(axis.names.length / 9) === 0);
    return { ...layout, range: axis.range, tickvals, ticktext: tickvals.map((k) => label(axis.names[k].slice(0, 24))) };
  }
  if (axis.log && axis.whole) {
    const step = Math.ceil(Math.log2(high / low) / 7) || 1, tickvals = range(40).map((k) => 2 ** (k * step));
    const inside = tickvals.filter((tick) => low <= tick && tick <= high);
    return { ...layout, tickvals: inside.length > 1 ? inside : distinct(values), exponentformat: "none" };
  }
  if (axis.log) {
    const dtick = high < 8 * low || high > 1e5 * low ? undefined : high < 300 * low ? "D2" : 1;
    return { ...layout, dtick, minorloglabels: "complete", exponentformat: low > 1e-3 && high < 1e4 ? "none" : "power" };
  }
  if (axis.zero) layout.rangemode = "tozero";
  if (axis.whole && high - low < 7) layout.dtick = 1;
  // Values that agree to rounding are one value.
  else if (!axis.zero && high - low <= 1e-9 * Math.abs(high)) {
    const margin = Math.abs(high) / 10 || 1;
    layout.range = [low - margin, high + margin];
  }
  return layout;
}

// No line joins two branches of a family: a point with no y stands between them.
const withBreaks = (points) => points.flatMap((point, k) => {
  const before = points[k - 1], differ = [point.branch, before?.branch].every(Number.isFinite) && point.branch !== before.branch;
  return differ ? [{ x: (before.x + point.x) / 2, isBreak: true }, point] : [point];
});

// A series is {name, points, style, colour}. Its style is "dots", "line", "steps" or "bars", or else dots on a line.
// A point is {x, y, xError, error, hint, rows, hollow, symbol, text, branch}. It is drawn at `drawnAt` if that is given, and
// as a cross at the top if it has no y but a reason `withheld`. `levels` are [name, y], drawn as dashed lines.
function curves({ x, y, series, levels = [], together = false }) {
  const placed = (point) => Number.isFinite(point.x) && (!x.log || point.x > 0);
  const height = (point) => {
    const value = point.drawnAt ?? point.y;
    return Number.isFinite(value) && (!y.log || value > 0) ? value : null;
  };
  const known = (point) => height(point) !== null;
  series = series.map((one, k) => ({ colour: k, ...one, points: withBreaks(one.points.filter(placed)) }))
    .filter(({ points }) => points.some((point) => known(point) || point.withheld));
  levels = levels.filter(([, level]) => Number.isFinite(level));
  const every = series.flatMap(({ points }) => points), anyWithheld = every.some((point) => point.withheld);
  const breaks = distinct(every.filter(({ isBreak }) => isBreak).map((point) => point.x));
  const across = (point) => (x.names ? x.names[point.x] : point.x);

  function hover({ name }, point) {
    const value = point.withheld ? "no value" : withError(point.y, point.error);
    const parts = together
      ? [`${name ? `${name}: ` : ""}${value}`]
      : [name, markup`${x.label} = ${written(across(point), 6)}`, markup`${y.label} = ${value}`];
    return lines([...parts, point.withheld, point.hint]);
  }

  function trace(one, k, theme) {
    const { points, style } = one, color = theme.colours[one.colour % MOST_CURVES];
    const crowded = points.length > MOST_MARKERS, marked = ["dots", "bars"].includes(style);
    const plain = ["line", "steps"].includes(style) || (crowded && !marked);
    // Later curves have smaller marks, so that one never hides another.
    const size = (crowded || every.length > 3 * MOST_MARKERS ? 4 : 7) + Math.min(series.length - 1, 3) * (1 - (2 * k) / series.length);
    const bars = (name) => ({
      visible: points.some((point) => point[name] > 0), color, thickness: 1, width: crowded ? 0 : 2,
      array: points.map((point) => (Number.isFinite(point[name]) ? point[name] : 0)),
    });
    return {
      name: label(one.name), showlegend: Boolean(one.name), legendgroup: String(k),
      x: points.map((point) => point.x), y: points.map(height),
      mode: marked ? "markers+text" : plain ? "lines" : "lines+markers",
      line: { color, width: 1.6, shape: style === "steps" ? "hv" : "linear" },
      marker: style === "bars" ? { symbol: "line-ew", size: 22, line: { color, width: 2.5 } } : {
        size, line: { color, width: 1.2 },
        symbol: points.map((point) => point.symbol ?? `${SYMBOLS[one.colour % MOST_CURVES]}${point.hollow ? "-open" : ""}`),
        color,
      },
      text: points.map((point) => label(point.text)), textposition: "middle right", textfont: { size: 10 },
      error_x: bars("xError"), error_y: bars("error"),
      hoverinfo: "text", hovertext: points.map((point) => hover(one, point)), customdata: points.map((point) => point.rows ?? []),
    };
  }

  function crosses(one, k, theme) {
    const points = one.points.filter((point) => point.withheld);
    return points.length > 0 && {
      x: points.map((point) => point.x), y: points.map(() => 0.96 - 0.02 * k), yaxis: "y2", showlegend: false, legendgroup: String(k),
      mode: "markers", marker: { symbol: "x-thin", size: 8, line: { color: theme.colours[one.colour % MOST_CURVES], width: 2 } },
      hoverinfo: "text", hovertext: points.map((point) => hover(one, point)), customdata: points.map((point) => point.rows ?? []),
    };
  }

  function draw(theme) {
    const heights = every.filter(known).flatMap((point) => [height(point), height(point) + (Number(point.error) || 0)]);
    const key = (name, style) => ({ name: label(name), x: [null], y: [null], hoverinfo: "skip", ...style });
    const dashed = (k) => ({ color: theme.faint, width: 1.3, dash: DASHES[k % DASHES.length] });
    return {
      traces: [
        ...series.map((one, k) => trace(one, k, theme)),
        ...series.map((one, k) => crosses(one, k, theme)),
        anyWithheld && key("withheld", { mode: "markers", marker: { symbol: "x-thin", size: 8, line: { color: theme.ink, width: 2 } } }),
        every.some((point) => point.hollow && known(point))
          && key("not converged", { mode: "markers", marker: { symbol: "circle-open", color: theme.ink } }),
        breaks.length > 0 && key("branch changes", { mode: "lines", line: dashed(1) }),
        ...levels.map(([name], k) => key(name, { mode: "lines", line: dashed(k) })),
      ].filter(Boolean),
      layout: {
        showlegend: true, hovermode: together ? "x unified" : "closest",
        xaxis: { ...axisLayout(x, every.map((point) => point.x), theme), showspikes: false },
        yaxis: axisLayout(y, [...heights, ...levels.map(([, level]) => level)], theme),
        yaxis2: { overlaying: "y", range: [0, 1], fixedrange: true, visible: false },
        shapes: [
          ...levels.map(([, level], k) => ({ xref: "paper", x0: 0, x1: 1, y0: level, y1: level, line: dashed(k) })),
          ...breaks.map((place) => ({ yref: "paper", y0: 0, y1: 1, x0: place, x1: place, line: dashed(1) })),
        ].map((shape) => ({ type: "line", layer: "below", ...shape })),
      },
    };
  }

  const table = () => [
    ["curve", x.name, `${x.name}_error`, y.name, `${y.name}_error`, "branch", "note"],
    ...series.flatMap(({ name, points }) => points.filter((point) => known(point) || point.withheld).map((point) => {
      const remarks = [point.withheld, point.hollow && "not converged", point.hint];
      return [name, across(point), point.xError, point.y, point.error, point.branch, remarks.filter(Boolean).join("; ")];
    })),
    ...levels.map(([name, level]) => [name, null, null, level]),
  ];

  // Opens the system under the pointer. Where several lie there, it lists them.
  function click({ points, event }, area) {
    const top = area.getBoundingClientRect().top - area.offsetTop;
    const distance = ({ bbox }) => Math.abs(top + (bbox.y0 + bbox.y1) / 2 - event.clientY);
    const near = points.filter((point) => !(distance(point) > smallest(points.map(distance)) + PIXELS_OF_A_CLICK));
    const rows = near.flatMap((point) => point.customdata ?? []);
    if (rows.length === 1) goToSystem(rows[0]);
    return rows.length > 1 && ["Here: ", rows.map(systemLink)];
  }

  return { draw, table, click };
}

// z.values[row][column] stands at y.values[row] and x.values[column], and may be null. So may z.errors.
// `extra` are [x, y, z, error] between the cells. Those higher than every cell are drawn, as dots.
// A `power` above 1 gives more of the colours to small values.
function heatMap({ x, y, z, extra = [], square = false, power = 1 }) {
  const across = (column) => (x.names ? x.names[column] : x.values[column]);

  function draw(theme) {
    const top = largest(z.values.flat()), peaks = extra.filter(([, , value]) => value > top);
    const { low, high, colorscale } = colourScale([...z.values.flat(), ...peaks.map(([, , value]) => value)], theme);
    const value = z.errors ? "%{z:.4g} ± %{customdata:.2g}" : "%{z:.6~g}";
    // A template, since a text for each cell would be slow. No user's text enters it.
    const hovertemplate = `${x.name} = ${x.names ? "%{text}" : "%{x:.4~g}"}<br>${y.name} = %{y:.4~g}<br>${value}<extra></extra>`;
    const colours = z.signed ? { zmin: low, zmax: high, colorscale } : { zmin: 0, zmax: high, colorscale: VIRIDIS.map((colour, k) => [(k / 8) ** power, colour]) };
    const frame = (axis) => ({ ...axisLayout(axis, axis.values, theme), ticks: "outside", mirror: true, constrain: "domain" });
    return {
      traces: [{
        type: "heatmap", x: x.values, y: y.values, z: z.values, customdata: z.errors, ...colours,
        text: x.names ? z.values.map(() => x.names) : undefined, colorbar: colourBar(z.label), hovertemplate, hoverongaps: false,
      }, peaks.length > 0 && {
        ...coordinates(peaks), mode: "markers", showlegend: false,
        marker: { size: 7, color: peaks.map(([, , height]) => height), cmin: 0, cmax: high, colorscale: colours.colorscale, line: { width: 0.6 } },
        hoverinfo: "x+y+text", hovertext: peaks.map(([, , height, error]) => withError(height, error, 6)),
      }].filter(Boolean),
      layout: { xaxis: frame(x), yaxis: { ...frame(y), ...(square && { scaleanchor: "x" }), ...(y.downwards && { autorange: "reversed" }) } },
    };
  }

  const table = () => [
    [x.name, y.name, z.name, `${z.name}_error`],
    ...x.values.flatMap((_, column) => y.values.map((up, row) =>
      [across(column), up, z.values[row][column], z.errors?.[row][column]])).filter(([, , value]) => value !== null),
    ...extra,
  ];
  return { draw, table, savedSize: square ? { width: 580 } : {} };
}
