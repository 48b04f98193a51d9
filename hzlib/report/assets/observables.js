// A system's correlations, spins, entropies and structure factor.

const AXES = ["x", "y", "z"];
const SITE_AXIS = { name: "site", label: "site", whole: true };
const NO_SPIN = 1e-6;

function correlationFigure({ side, values, errors }, sites) {
  const view = (components, title) => () => {
    // The components share their samples, and the sum of their errors holds even so.
    const matrix = (parts) => parts && range(side).map((j) => range(side).map((i) => {
      const place = (Math.max(i, j) * (Math.max(i, j) - 1)) / 2 + Math.min(i, j);
      return i === j ? null : Number(sum(components.map((a) => parts[a][place])).toFixed(10));
    }));
    const axis = (name) => ({ name, label: markup`site <i>${name}</i>`, values: range(side), whole: true });
    const z = { name: "correlation", label: title, values: matrix(values), errors: matrix(errors), signed: true };
    return heatMap({ x: axis("i"), y: { ...axis("j"), downwards: true }, z, square: true });
  };
  const component = (a) => markup`⟨<i>S<sub>i</sub><sup>${a}</sup> S<sub>j</sub><sup>${a}</sup></i>⟩`;
  const part = side < sites ? ` Only the first ${side} of ${sites} sites are drawn.` : "";
  return figure("Correlations", `Between all pairs of sites.${part}`, [
    ["Sᵢ·Sⱼ", view([0, 1, 2], SPIN_PRODUCT)], ...AXES.map((a, k) => [`${a}${a}`, view([k], component(a))]),
  ]);
}

function spinFigure({ values, errors }) {
  const series = AXES.map((name, a) => ({
    name, style: "dots", points: values[a].map((y, x) => ({ x, y, error: errors?.[a][x] })),
  }));
  const y = { name: "spin", label: markup`⟨<i>S<sub>i</sub><sup>a</sup></i>⟩`, zero: true };
  return figure("Spins", "In the input's order and frame.", curves({ x: SITE_AXIS, y, series }));
}

const hasSpins = ({ values }) => values.flat().some((value) => Math.abs(value) > NO_SPIN);

function entropyFigure(cuts) {
  const series = [["von Neumann", cuts.von_neumann], ["Rényi-2", cuts.renyi2]].map(([name, values]) => ({
    name, style: "dots", points: values.map((y, k) => ({ x: cuts.sites[k], y })),
  }));
  const x = { name: "sites", label: "sites below the cut", whole: true };
  return figure("Entanglement", "At each cut of the tree.",
    curves({ x, y: { name: "entropy", label: "entropy (nats)", zero: true }, series }));
}

function structureFigure({ axes, lines: [first, second], plane, others, peak, values, errors }) {
  const axis = (k, points) => {
    const name = AXES[axes[k]] ?? String(axes[k] + 1);
    return { name: `q${name}/pi`, label: markup`<i>q<sub>${name}</sub></i> / π`, values: points };
  };
  const z = { name: "structure_factor", label: markup`<i>S</i>(<b>q</b>)`, zero: true };
  const caption = [
    `Summed over the spin components. Its peak is ${written(peak.at(-1), 4)}, at q / π = ${fraction(peak.slice(0, -1))}.`,
    plane.length > 0 && ` The plane is q_z / π = ${fraction(plane[0])}.`,
  ];
  if (!second) {
    const points = [...first, ...others.flat()].map((x, k) => ({ x, y: values[k], error: errors?.[k] })).sort((a, b) => a.x - b.x);
    return figure("Structure factor", caption, curves({ x: axis(0), y: z, series: [{ points, style: "line" }] }));
  }
  const matrix = (flat) => flat && second.map((_, row) => first.map((__, column) => flat[column * second.length + row]));
  const size = first.length * second.length, extra = others.map((q, k) => [...q, values[size + k], errors?.[size + k]]);
  return figure("Structure factor", caption,
    heatMap({ x: axis(0, first), y: axis(1, second), z: { ...z, values: matrix(values), errors: matrix(errors) }, extra, square: true }));
}
