// How a system's energy came about: with χ, in training and under projection.

const BOND_AXIS = { name: "bond_dimension", label: markup`bond dimension <i>χ</i>`, log: true, whole: true };
// A logarithmic axis has no zero, and doubles resolve nothing below this.
const ROUNDING = 1e-16;

const energyAxis = (row) => ({ name: "energy", label: inUnits(markup`energy <i>E</i>`, cell(row, "units")) });
const levelsOf = (row, names) => names.map(([name, column]) => [name, cell(row, column)]);
const withErrors = (curve) => [{ points: curve.map(([x, y, error]) => ({ x, y, error })) }];

// Half a unit in the last digit of a reference from the input, relative to it. One of few digits, such as
// −4.5, is more likely exact than rounded.
function referenceResolution(row) {
  const digits = data.references[row]?.digits, size = Math.abs(cell(row, "reference_energy"));
  return digits > 4 && digits < 15 ? (0.5 * 10 ** (Math.floor(Math.log10(size)) + 1 - digits)) / size : null;
}

function distanceFigure(row, points) {
  const reference = cell(row, "reference_energy"), floor = reference ?? points.at(-1).y;
  const distances = (reference === null ? points.filter(({ y }) => y !== floor) : points).map(({ x, y }) => {
    const distance = (y - floor) / Math.abs(floor), lost = Math.abs(distance) < 100 * ROUNDING;
    const hint = lost ? "equal to within rounding" : distance < 0 ? "below the reference" : null;
    return { x, y: distance, drawnAt: Math.max(Math.abs(distance), ROUNDING), hint, symbol: hint ? "triangle-down" : null };
  });
  if (!floor || distances.length < (reference === null ? 2 : 1)) return null;
  const name = reference === null ? "final energy" : "reference", symbol = reference === null ? "final" : "ref";
  const y = { name: "relative_gap", log: true, label: markup`|<i>E</i> − <i>E</i><sub>${symbol}</sub>| / |<i>E</i><sub>${symbol}</sub>|` };
  const caption = reference === null ? "The last stage is the final energy, and so has no point."
    : distances.some(({ hint }) => hint) && "▼ marks an energy at or below the reference.";
  const levels = [["last digit of the reference", referenceResolution(row)]];
  return figure(`Distance from the ${name}`, caption, curves({ x: BOND_AXIS, y, series: [{ points: distances }], levels }));
}

function stageFigures(row, stages) {
  const points = stages.energy.map((y, k) => ({ x: stages.bond_dimension[k], y }));
  const plain = cell(row, "tree_energy") === null ? "" : " This is the plain tree, before projection.";
  const levels = levelsOf(row, [["reference", "reference_energy"], ["extrapolated", "energy_extrapolated"]]);
  return points.length > 0 && [
    figure("Energy against χ", `A curve that still falls at its end needs a larger budget.${plain}`,
      curves({ x: BOND_AXIS, y: energyAxis(row), series: [{ points }], levels })),
    distanceFigure(row, points),
  ];
}

function extrapolationFigure(row, { x: abscissas, energy, slope }) {
  const name = cell(row, "extrapolated_in"), limit = cell(row, "energy_extrapolated");
  const x = { name, label: name === "variance" ? markup`variance ⟨<i>H</i><sup>2</sup>⟩ − ⟨<i>H</i>⟩<sup>2</sup>` : "discarded weight" };
  const series = [
    { name: "at each χ", style: "dots", points: energy.map((y, k) => ({ x: abscissas[k], y })) },
    { name: "fit", style: "line", colour: 0, points: [0, largest(abscissas)].map((at) => ({ x: at, y: limit + slope * at })) },
    { name: "extrapolated", style: "dots", colour: 1, points: [{ x: 0, y: limit, error: cell(row, "energy_extrapolated_error") }] },
  ];
  return figure("Extrapolation", `E → ${results.text(row, "energy_extrapolated")}: an estimate, and not a bound.`,
    curves({ x, y: energyAxis(row), series, levels: levelsOf(row, [["reference", "reference_energy"]]) }));
}

function trainingFigure(row, curve) {
  const x = { name: "step", label: "step", whole: true }, levels = levelsOf(row, [["refined", "energy"]]);
  return figure("Energy in training", "The model was trained on this system, so model_energy is in-sample.",
    curves({ x, y: energyAxis(row), series: withErrors(curve), levels }));
}

function projectionFigure(row, curve) {
  const levels = levelsOf(row, [["reference", "reference_energy"], ["plain tree", "tree_energy"]]);
  return figure("Energy of the projected state", "Means over the optimiser's steps. The final energy is from fresh samples.",
    curves({ x: { name: "seconds", label: "time (s)" }, y: energyAxis(row), series: withErrors(curve), levels }));
}
