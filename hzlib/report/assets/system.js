// One system: its row, its warnings and its pictures, which are unpacked only when it is opened.

async function unpacked(text) {
  const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

const levelsOf = (row, names) =>
  names.map(([label, column]) => [label, cell(row, column)]).filter(([, level]) => Number.isFinite(level));

function energyFigures(row, stages) {
  const bond = { label: "χ", log: true, whole: true }, reference = cell(row, "reference_energy");
  const points = stages.map(([x, y]) => ({ x, y }));
  const floor = reference ?? cell(row, "energy"), name = reference === null ? "final energy" : "reference";
  const excess = points.map(({ x, y }) => ({ x, y: (y - floor) / Math.abs(floor) }));
  const above = excess.filter(({ y }) => y > 1e-15 && Number.isFinite(y));
  return [
    figure("Energy against χ", "The best contracted energy at each bond dimension.",
      chart([{ points }], bond, {}, levelsOf(row, [["reference", "reference_energy"]]))),
    above.length > 1 && figure(`Distance from the ${name}`, `(E − ${name}) / |${name}|, where it is positive.`,
      chart([{ points: above }], bond, { log: true })),
  ];
}

function treeFigures({ tree, unit }) {
  const part = tree.pairs.length < tree.coupled
    ? ` Only the strongest ${tree.pairs.length} of ${tree.coupled} bonds are drawn.` : "";
  return [
    figure("Tree over the coupling graph", `Grey bonds grow with |J|, and orange branches with χ.${part}`,
      graphPicture(tree, unit)),
    tree.products?.length > 0 && figure("Bond correlations", `⟨Sᵢ·Sⱼ⟩ on each bond.${part}`,
      graphPicture(tree, unit, tree.products)),
  ];
}

function correlationFigure({ correlations: { side, values }, unit }, sites) {
  const holder = html("div");
  const draw = (chosen) => {
    const parts = chosen ? [values[chosen - 1]] : values;
    const value = (i, j) => {
      const place = (Math.max(i, j) * (Math.max(i, j) - 1)) / 2 + Math.min(i, j);
      return i === j ? null : parts.reduce((sum, part) => sum + part[place], 0) / unit;
    };
    return show(holder, heatMap(side, value, (i, j) => `sites ${i} and ${j}`));
  };
  const part = side < sites ? ` Only the first ${side} of ${sites} sites are drawn.` : "";
  return figure("Correlations", `Site 0 is at the top left.${part}`,
    choice("", ["⟨Sᵢ·Sⱼ⟩", "⟨SᵢˣSⱼˣ⟩", "⟨SᵢʸSⱼʸ⟩", "⟨SᵢᶻSⱼᶻ⟩"], 0, draw), draw(0));
}

function spinFigure({ spins, unit }) {
  const series = spins.values.map((values, k) => ({
    name: ["⟨Sˣ⟩", "⟨Sʸ⟩", "⟨Sᶻ⟩"][k], dots: true, points: values.map((y, x) => ({ x, y: y / unit })),
  }));
  return spins.values.some((values) => values.some(Boolean))
    ? figure("Spins", "In the input's order and frame.", chart(series, { label: "site", whole: true }, {}))
    : figure("Spins", `Every ⟨Sᵢ⟩ is 0 to within ${written(1 / unit)}.`);
}

function entropyFigure({ entropies, unit }) {
  const series = ["von Neumann", "Rényi-2"].map((name, k) => ({
    name, dots: true, points: entropies.cuts.map((cut) => ({ x: cut[0], y: cut[k + 1] / unit })),
  }));
  return figure("Entanglement", "Entropy at each cut of the tree, in nats.",
    chart(series, { label: "sites below the cut", whole: true }, {}));
}

function structureFigure({ axes, range: [low, high], plane, values }, unit) {
  const side = axes.length > 1 ? Math.round(Math.sqrt(values.length)) : values.length;
  const wave = (k) => (low + ((high - low) * k) / (side - 1)) / Math.PI;
  const [first, second, third] = axes.map((index) => `q${"₁₂₃"[index] ?? index + 1}`);
  if (axes.length === 1) {
    const points = values.map((y, k) => ({ x: wave(k), y: y / unit }));
    return figure("Structure factor", "S(q), summed over the three components.",
      chart([{ points }], { label: "q / π" }, {}));
  }
  const inPi = (value) => `${written(value, 3)}π`;
  const note = `S(q), with ${first} across and ${second} up, from ${inPi(wave(0))} to ${inPi(wave(side - 1))}`;
  const value = (row, column) => values[column * side + side - 1 - row] / unit;
  const hint = (row, column) => `q = (${inPi(wave(column))}, ${inPi(wave(side - 1 - row))})`;
  return figure("Structure factor", third ? `${note}, at ${third} = ${inPi(plane[0] / Math.PI)}.` : `${note}.`,
    heatMap(side, value, hint));
}

function trainingFigure(row, curve) {
  const points = curve.map(([x, y, error]) => ({ x, y, error }));
  return figure("Energy in training", "The model was trained on this system, so model_energy is in-sample.",
    chart([{ points }], { label: "step", whole: true }, {}, levelsOf(row, [["refined", "energy"]])));
}

function projectionFigure(row, curve) {
  const points = curve.map(([x, y, error]) => ({ x, y, error }));
  const levels = levelsOf(row, [["plain tree", "tree_energy"], ["reference", "reference_energy"]]);
  return figure("Energy of the projected state", "Means over the optimiser's steps. The final energy is from fresh samples.",
    chart([{ points }], { label: "seconds" }, {}, levels));
}

let openedRow = null;

async function showSystem(row) {
  openedRow = row;
  const drawn = await unpacked(data.pictures[row]);
  if (row !== openedRow) return;
  const facts = valueColumns
    .filter((name) => !["tag", "warnings", "error"].includes(name) && cell(row, name) !== null)
    .map((name) => html("div", {}, html("dt", {}, name), html("dd", {}, writtenCell(row, name))));
  const step = (label, to) => to in data.rows && html("a", { href: `#system-${to}` }, label);
  const measured = drawn.spins || drawn.omitted.includes("spins") || !drawn.stages;
  section("system",
    html("h2", {}, "System ", cell(row, "tag")),
    html("div", { class: "controls" }, step("← previous", row - 1), step("next →", row + 1),
      html("span", { class: "note" }, `systems/${String(row).padStart(5, "0")} in results.h5`)),
    (cell(row, "warnings") ?? []).map((text) =>
      html("p", { class: text === cell(row, "error") ? "warning failed" : "warning" }, text)),
    html("dl", {}, facts),
    html("div", { class: "figures" },
      drawn.stages && energyFigures(row, drawn.stages),
      drawn.projection?.curve.length > 0 && projectionFigure(row, drawn.projection.curve),
      drawn.tree && treeFigures(drawn),
      drawn.correlations?.side > 1 && correlationFigure(drawn, cell(row, "n_sites")),
      drawn["structure factor"] && structureFigure(drawn["structure factor"], drawn.unit),
      drawn.entropies?.cuts.length > 0 && entropyFigure(drawn),
      drawn.spins && spinFigure(drawn),
      drawn.training && trainingFigure(row, drawn.training)),
    drawn.omitted.length > 0 && html("p", { class: "note" },
      `To keep the page small, these are only in results.h5: ${drawn.omitted.join(", ")}.`),
    !measured && html("p", { class: "note" },
      "For correlations and entropies, set evaluate.observables or pass --observables."));
}
