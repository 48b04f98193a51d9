// The lowest levels by their quantum numbers, for one system and along a sweep.

const QUANTUM_NUMBERS = [
  { name: "total_spin", short: "S", label: markup`total spin <i>S</i>` },
  { name: "momentum", short: "k/π", label: markup`momentum <i>k</i> / π` },
  { name: "sz", short: "Sz", label: markup`total <i>S<sup>z</sup></i>` },
  { name: "parity", short: "P", label: "parity" },
];

// 1/2 for 0.5, as spins and momenta are written.
function fraction(value) {
  if (Array.isArray(value)) return value.length > 1 ? `(${value.map(fraction).join(", ")})` : fraction(value[0]);
  const over = range(24).map((k) => k + 1).find((n) => Math.abs(value * n - Math.round(value * n)) < 1e-6);
  return over > 1 ? `${Math.round(value * over)}/${over}` : written(over ? Math.round(value) + 0 : value, 4);
}

const systemLevels = (row) => cell(row, "levels") ?? cell(row, "energies")?.map((energy) => ({ energy })) ?? [];
const has = (level, { name }) => (level[name] ?? null) !== null;
const levelName = (level, numbers) => numbers.filter((number) => has(level, number))
  .map(({ name, short }) => `${short} = ${fraction(level[name])}`).join(", ");
const excitationAxis = (units) => ({ name: "excitation", label: inUnits(markup`<i>E</i> − <i>E</i><sub>0</sub>`, units), zero: true });

// Bars in a column for each value of one quantum number, coloured by another.
function levelPlot(row, levels, numbers, across) {
  const colouring = numbers.filter((number) => number !== across && number.name !== "sz").slice(0, 1);
  const valueOf = (level) => (across && has(level, across) ? level[across.name] : null);
  const columnOf = (level) => (valueOf(level) === null ? "" : fraction(valueOf(level)));
  const order = (a, b) => [valueOf(a)].flat().map((x, k) => x - [valueOf(b)].flat()[k]).find(Boolean) ?? 0;
  const names = [...new Set([...levels].sort(order).map(columnOf))];
  const lowest = levels[0].energy, width = levels.at(-1).energy - lowest || 1;
  const bars = grouped(levels, (level) => `${columnOf(level)} ${Math.round((1e7 * (level.energy - lowest)) / width)}`)
    .map(([, members]) => ({
      x: names.indexOf(columnOf(members[0])), y: members[0].energy - lowest, colour: levelName(members[0], colouring),
      text: members.length > 1 ? `×${members.length}` : "",
      hint: [`E = ${written(members[0].energy)}`, ...new Set(members.map((level) => levelName(level, numbers)))].filter(Boolean).join("; "),
    }));
  const series = grouped(bars, ({ colour }) => colour).map(([name, points]) => ({ name, points, style: "bars" }));
  const x = { name: across?.name ?? "sector", label: across?.label ?? "", names, range: [-0.6, names.length - 0.4] };
  return curves({ x, y: { ...excitationAxis(cell(row, "units")), zero: false }, series });
}

function levelFigure(row) {
  const levels = systemLevels(row), numbers = QUANTUM_NUMBERS.filter((number) => levels.some((level) => has(level, number)));
  const views = (numbers.length ? numbers : [null])
    .map((across) => [across?.name.replace("_", " "), () => levelPlot(row, levels, numbers, across)]);
  return levels.length > 1 && figure("Levels", `The lowest ${levels.length} states. × counts those that share a bar.`, views);
}

// For each curve of a sweep, the lowest excitation with each value of the first quantum number that all have.
function levelCurves(group, x, placeOf) {
  const alone = ({ rows }) => (rows.length === 1 ? systemLevels(rows[0]) : []);
  const every = group.flatMap(([, members]) => members.flatMap(alone));
  const number = QUANTUM_NUMBERS.find((one) => every.length && every.every((level) => has(level, one)));
  const series = !number ? [] : group.flatMap(([curve, members]) => {
    const points = members.flatMap((point) => {
      const [ground, ...excited] = alone(point);
      return grouped(excited, (level) => levelName(level, [number])).map(([sector, [level]]) => ({
        sector, x: placeOf(point), y: level.energy - ground.energy, rows: point.rows, hollow: point.unconverged > 0,
      }));
    }).sort((a, b) => a.x - b.x);
    return grouped(points, ({ sector }) => sector).sort(([a], [b]) => compared(a, b))
      .map(([sector, own]) => ({ name: [curve, sector].filter(Boolean).join(", "), points: own }));
  });
  return series.length > 0 && figure("Excitations by sector", "The lowest excited level of each sector, where it is among the states that were found.",
    curves({ x, y: excitationAxis(cell(group[0][1][0].rows[0], "units")), series, together: true }));
}
