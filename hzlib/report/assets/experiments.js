// Magnetisation, thermodynamics and spectra. A system is {tag, cell(name), arrays}.

const experiments = data.experiments.map((one) => ({ ...one, rows: sheet(one) }));
const MOMENT = markup`moment per site (<i>μ</i><sub>B</sub>)`;
const THERMAL = [
  ["chi_t", "χT", markup`<i>χT</i> (cm<sup>3</sup> K mol<sup>−1</sup>)`],
  ["molar_susceptibility", "Molar susceptibility", markup`<i>χ</i> (cm<sup>3</sup> mol<sup>−1</sup>)`],
  ["molar_heat", "Molar heat capacity", markup`<i>C</i> (J K<sup>−1</sup> mol<sup>−1</sup>)`],
  ["moment", "Magnetic moment", MOMENT],
  ["susceptibility", "Susceptibility", markup`<i>χ</i> / <i>N</i>`, (units) => `1/${units}`],
  ["specific_heat", "Specific heat", markup`<i>C</i> / <i>Nk</i><sub>B</sub>`],
  ["entropy", "Entropy", markup`<i>S</i> / <i>Nk</i><sub>B</sub>`],
  ["thermal_energy", "Energy", markup`<i>E</i> / <i>N</i>`, (units) => units],
  ["magnetisation", "Magnetisation", markup`<i>M</i> / <i>N</i>`],
];
const MOST_CUTS = 3, WITHHELD = "This value is withheld: the system's warnings say why.";

// The points of y against x. An empty value is withheld, and the system's warnings say why.
function pointsOf({ arrays }, x, y) {
  return (arrays[y] ?? []).map((value, k) => ({
    x: arrays[x][k], y: value, xError: arrays[`${x}_error`]?.[k], error: arrays[`${y}_error`]?.[k], withheld: value === null && WITHHELD,
  })).sort((a, b) => a.x - b.x);
}

function thermalFigures(systems) {
  const units = systems[0].cell("units"), physical = systems.some(({ arrays }) => arrays.chi_t);
  const temperatures = systems.flatMap(({ arrays }) => arrays.temperatures ?? []);
  const wide = smallest(temperatures) > 0 && largest(temperatures) > 20 * smallest(temperatures);
  const isMeasured = ([name]) => systems.some(({ arrays }) => arrays[`data/${name}`]);
  // With physical units, these would repeat a molar quantity.
  const repeats = ([name]) => physical && ["susceptibility", "specific_heat", "magnetisation"].includes(name);
  return [...THERMAL.filter(isMeasured), ...THERMAL.filter((one) => !isMeasured(one) && !repeats(one))].map(([name, title, symbol, unitsOf]) => {
    const series = systems.flatMap((system, colour) => {
      const measured = pointsOf(system, "data/temperatures", `data/${name}`), own = systems.length > 1 ? system.tag : "";
      const points = pointsOf(system, "temperatures", name);
      return [
        { name: own || (measured.length ? "calculated" : ""), points, colour, style: measured.length && points.length > 5 ? "line" : null },
        { name: `measured ${own}`.trim(), points: measured, style: "dots", colour: systems.length > 1 ? colour : 1 },
      ];
    });
    const view = (log) => [`${log ? "logarithmic" : "linear"} T`, () => curves({
      x: { name: "temperature", label: inUnits(markup`temperature <i>T</i>`, physical ? "K" : units), log, zero: true },
      y: { name, label: inUnits(symbol, units && unitsOf?.(units)), zero: name !== "thermal_energy" },
      series,
    })];
    // A magnetisation that vanishes by symmetry would be drawn as its noise.
    const isNoise = ({ y, error }) => ["magnetisation", "moment"].includes(name) && Math.abs(y) <= 1e-9 + 4 * (error ?? 0);
    return series.some(({ points }) => !points.every(isNoise)) && figure(title, "", [view(wide), view(!wide)]);
  });
}

// A staircase starts at zero field, and runs on a little beyond its last step.
function staircase(points, end) {
  const start = points[0]?.x > 0 ? [{ x: 0, y: 0, hint: "no step" }] : [];
  return [...start, ...points, { x: end, y: points.at(-1)?.y ?? 0, hint: "no step" }];
}

function magnetisationFigures(systems) {
  const view = (x, y) => () => {
    const end = 1.1 * largest(systems.flatMap(({ arrays }) => arrays[x.name] ?? []));
    const series = systems.filter(({ arrays }) => arrays[x.name]).map((system) => {
      const points = pointsOf(system, x.name, y.name), name = systems.length > 1 ? system.tag : "";
      return system.cell("stepped") ? { name, points: staircase(points, end), style: "steps" } : { name, points };
    });
    return curves({ x, y: { ...y, zero: true }, series });
  };
  const views = [
    systems.some(({ arrays }) => arrays.tesla) && ["tesla", view(
      { name: "tesla", label: markup`field <i>B</i> (T)` }, { name: "moment", label: MOMENT })],
    ["energy units", view(
      { name: "fields", label: inUnits(markup`field <i>h</i>`, systems[0].cell("units")) },
      { name: "magnetisation", label: markup`magnetisation <i>M</i> / <i>N</i>` })],
  ].filter(Boolean);
  return systems.some(({ arrays }) => arrays.fields) && figure("Magnetisation curve", "At zero temperature.", views);
}

function dynamicsFigures([{ arrays, cell: own }]) {
  const { q, omega, structure_factor: values, structure_factor_error: errors } = arrays;
  if (!values) return null;
  const units = own("units"), names = q.map(fraction), line = q.every((one, k) => one.length === 1 && (!k || one[0] > q[k - 1][0]));
  const frequency = { name: "omega", label: inUnits(markup`energy <i>ω</i>`, units), values: omega };
  const path = { name: "q/pi", label: markup`<i>q</i> / π`, values: line ? q.flat() : range(q.length), names: !line && names };
  const total = (parts, components) => (!parts || parts.includes(null) ? null : sum(components.map((a) => parts[a])));
  const sampled = errors?.flat(2).some(Boolean);
  const views = (plot) => [["sum of components", [0, 1, 2], ""], ...AXES.map((a, k) => [a + a, [k], a + a])].map(([name, components, mark]) => [
    name, () => plot(components, {
      name: "structure_factor", zero: true,
      label: inUnits(markup`<i>S</i>${mark && markup`<sup>${mark}</sup>`}(<i>q</i>, <i>ω</i>)`, units && `1/${units}`),
    }),
  ]);
  const map = (components, z) => {
    const matrix = (array) => omega.map((_, w) => array.map((spectrum) => total(spectrum[w], components)));
    return heatMap({ x: path, y: frequency, z: { ...z, values: matrix(values), errors: sampled ? matrix(errors) : null }, power: 2 });
  };
  // Of a long path, evenly spaced wavevectors.
  const count = Math.min(q.length, q.length > MOST_CURVES ? 5 : MOST_CURVES);
  const chosen = range(count).map((k) => Math.round((k * (q.length - 1)) / Math.max(count - 1, 1)));
  const cuts = (components, y) => curves({
    x: frequency, y,
    series: chosen.map((k) => ({
      name: `q/π = ${names[k]}`, style: "line",
      points: omega.map((x, w) => {
        const value = total(values[k][w], components);
        return { x, y: value, error: sampled ? total(errors[k][w], components) : null, withheld: value === null && WITHHELD };
      }),
    })),
  });
  const alongPath = (name, title, caption, symbol, of) => arrays[name] && q.length > 1 && figure(title, caption, curves({
    x: path, y: { name, label: symbol, zero: true }, series: [{ points: arrays[name].map((one, k) => ({ x: path.values[k], y: of(one) })) }],
  }));
  return [
    q.length > MOST_CUTS && omega.length > 1 && figure("Dynamical structure factor", "At zero temperature. The colours follow its square root, to show weak features.", views(map)),
    figure("Spectra", "At fixed q.", views(cuts)),
    alongPath("static_structure_factor", "Static structure factor", "Summed over the components.", markup`<i>S</i>(<i>q</i>)`, sum),
    alongPath("sum_rule", "Sum rule", "The share of S(q) that lies within these frequencies.", markup`∫ <i>S</i>(<i>q</i>, <i>ω</i>) d<i>ω</i> / <i>S</i>(<i>q</i>)`, (one) => one),
  ];
}

const EXPERIMENTS = {
  magnetisation: { title: "Magnetisation", draw: magnetisationFigures, together: MOST_CURVES },
  thermal: { title: "Thermodynamics", draw: thermalFigures, together: MOST_CURVES },
  dynamics: { title: "Dynamics", draw: dynamicsFigures, together: 1 },
};

function showExperiment({ name, rows: source, pictures, warnings }) {
  const { title, draw, together } = EXPERIMENTS[name], tag = (row) => source.cell(row, "tag");
  // Systems share a figure only if they share their units. Each can also be seen alone.
  const groups = grouped(source.every, (row) => source.cell(row, "units")).flatMap(([, rows]) => chunks(rows, together));
  const sets = [...groups.filter((rows) => rows.length > 1), ...source.every.map((row) => [row])];
  const names = sets.map((rows) => (rows.length > 1 ? `${tag(rows[0])} … ${tag(rows.at(-1))}` : tag(rows[0])));
  const holder = html("div");
  let shown = null;

  async function choose(index) {
    const rows = (shown = sets[index]), carried = rows.filter((row) => pictures[row]);
    const systems = await Promise.all(carried.map(async (row) =>
      ({ tag: tag(row), cell: (column) => source.cell(row, column), arrays: await unpacked(pictures[row]) })));
    if (rows !== shown) return;
    show(holder,
      rows.length === 1 && [html("h3", {}, names[index]), warningsOf(source, warnings, rows[0])],
      systems.length > 0 && figures(rows.length > 1 ? "" : names[index], draw(systems)),
      carried.length < rows.length && note(`To keep the page small, some arrays are only in ${name}.h5.`));
  }

  const columns = source.names.filter((column) => !["warnings", "error", "question", "sweep", "ensemble", "category"].includes(column));
  const table = pagedTable({ pageSize: 10, rowAttributes: (row) => ({ class: source.state(row) }) });
  section(name, html("h2", {}, title), table.set(source.every, sheetColumns(source, columns, tag)),
    sets.length > 1 && html("div", { class: "controls" }, choice("Draw", names, 0, choose)), holder);
  choose(0);
}
