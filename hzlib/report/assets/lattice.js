// Pictures of the sites and their bonds: the tree over the coupling graph, and ⟨S_i·S_j⟩ on each bond.

const MOST_NAMED_SITES = 64, MOST_NAMED_BONDS = 60, MOST_HOVERS = 4000, SHADES = 24;
const SPIN_PRODUCT = markup`⟨<b>S</b><sub><i>i</i></sub>·<b>S</b><sub><i>j</i></sub>⟩`;

const between = (from, to, share) => from.map((x, k) => x + share * (to[k] - x));
const lengthOf = (from, to) => Math.hypot(...from.map((x, k) => x - to[k]));
const polar = (radius, turn) => [radius * Math.sin(2 * Math.PI * turn), radius * Math.cos(2 * Math.PI * turn)];

// Where each vertex of the tree goes, and the path from a vertex to its parent.
function treeLayout(children, places) {
  const sites = children.length + 1, sizes = Array(sites).fill(1);
  for (const [left, right] of children) sizes.push(sizes[left] + sizes[right]);
  if (places) {
    // A node lies nearer its smaller child, so that a chain follows its sites.
    const at = [...places];
    for (const [left, right] of children) at.push(between(at[left], at[right], sizes[left] / (sizes[left] + sizes[right])));
    return { at, sizes, path: (from, to) => [at[from], at[to]] };
  }
  // The sites go round a circle in the tree's order, with the tree outside and the bonds inside.
  const starts = Array(sizes.length).fill(0);
  for (let node = children.length - 1; node >= 0; node--) {
    const [left, right] = children[node];
    [starts[left], starts[right]] = [starts[sites + node], starts[sites + node] + sizes[left]];
  }
  const turns = starts.slice(0, sites).map((start) => (start + 0.5) / sites);
  for (const [left, right] of children) turns.push((turns[left] + turns[right]) / 2);
  const radius = (vertex) => 1 + (0.5 * Math.log(sizes[vertex])) / Math.log(Math.max(sites, 2));
  const at = turns.map((turn, vertex) => polar(radius(vertex), turn));
  const path = (from, to) => {
    const angle = turns[to] - turns[from], steps = Math.ceil(Math.abs(angle) * 120) || 1;
    return [at[from], ...range(steps + 1).map((k) => polar(radius(to), turns[from] + (angle * k) / steps))];
  };
  return { at, sizes, path };
}

// Each bond's path, and the place for its value. One that crosses a periodic boundary ends on an image of its site.
function bondLayout({ pairs, wrapped = [], shifts }, at, round) {
  const shiftOf = new Map(round ? [] : wrapped.map((bond, k) => [bond, shifts[k]])), images = new Map();
  const place = (point) => point.map((x) => Math.round(1000 * x)).join();
  const ends = pairs.map(([i, j], bond) => {
    const shift = shiftOf.get(bond);
    if (!shift) return [at[i], at[j]];
    // All images lie above or to the right.
    const [real, moved, sign] = shift[0] + 1.01 * shift[1] > 0 ? [i, j, 1] : [j, i, -1];
    const image = at[moved].map((x, k) => x + sign * shift[k]);
    images.set(place(image), [moved, image]);
    return [at[real], image];
  });
  const lengths = ends.map(([from, to]) => lengthOf(from, to));
  const usual = [...lengths].sort((a, b) => a - b)[lengths.length >> 1];
  const middles = new Map(grouped(ends, ([from, to]) => place(between(from, to, 0.5))));
  const bonds = ends.map(([from, to], bond) => {
    const middle = between(from, to, 0.5), share = middles.get(place(middle)).length > 1 ? 0.3 : 0.5;
    if (!round && lengths[bond] < 1.9 * usual) return { path: [from, to], spot: between(from, to, share) };
    // A chord bows inwards, and a long bond bows aside so as not to cover others.
    const aside = [middle[0] + 0.15 * (to[1] - from[1]), middle[1] + 0.15 * (from[0] - to[0])];
    const control = round ? between(middle, [0, 0], lengths[bond] / 3) : aside;
    const along = (t) => between(between(from, control, t), between(control, to, t), t);
    const steps = pairs.length > MOST_HOVERS ? 2 : 10;
    return { path: range(steps + 1).map((k) => along(k / steps)), spot: along(share) };
  });
  return { bonds, usual, images: [...images.values()] };
}

// Paths of one look share a trace, since there may be thousands.
const strokes = (paths, line, rest) => ({
  ...coordinates(paths.flatMap((path) => [...path, null])), mode: "lines", line, hoverinfo: "skip", showlegend: false, ...rest,
});
const hoverSpots = (points, texts) => points.length <= MOST_HOVERS && {
  ...coordinates(points), mode: "markers", marker: { opacity: 0 }, hoverinfo: "text", hovertext: texts, showlegend: false,
};
const thickness = (sites, bonds) => Math.min(Math.max(28 / Math.sqrt(Math.max(sites, bonds / 3)), 0.6), 5);
const BLANK_AXES = () => ({ xaxis: { visible: false }, yaxis: { visible: false, scaleanchor: "x" }, showlegend: true });

function siteTraces(at, sites, images, theme) {
  const named = sites <= MOST_NAMED_SITES, size = named ? (sites > 25 ? 13 : 17) : 1.6 * thickness(sites, 0);
  const dots = (members, name, color) => members.length > 0 && members.length <= MOST_HOVERS && {
    ...coordinates(members.map(([, point]) => point)), name, showlegend: members === images,
    mode: named ? "markers+text" : "markers", text: members.map(([site]) => String(site)), textfont: { size: 0.58 * size, color },
    marker: { size, symbol: members === images ? "square" : "circle", color: named ? theme.paper : color, line: { color, width: Number(named) } },
    hoverinfo: "text", hovertext: members.map(([site]) => `${name} ${site}`),
  };
  return [dots(images, "periodic image of site", theme.faint), dots(range(sites).map((site) => [site, at[site]]), "site", theme.ink)];
}

const planePlaces = ({ places }) => (places?.[0].length === 2 ? places : null);

function treePlot({ children, bonds: dimensions }, graph, places) {
  const sites = children.length + 1, { at, sizes, path } = treeLayout(children, places);
  const { bonds, images } = bondLayout(graph, at, !places), thick = thickness(sites, bonds.length);
  const branches = children.flatMap((pair, node) => pair.map((child) => ({ child, parent: sites + node })));
  const widest = Math.log2(largest(dimensions)) || 1;
  const legend = (name, k) => ({ name, legendgroup: name, showlegend: k === 0 });
  const draw = (theme) => ({
    traces: [
      ...grouped(range(bonds.length), (bond) => Math.round(8 * graph.strengths[bond]) / 8).map(([strength, members], k) =>
        strokes(members.map((bond) => bonds[bond].path), { color: theme.faint, width: thick * (0.15 + strength) },
          { opacity: 0.5, ...legend("coupling", k) })),
      ...grouped(branches, ({ child }) => Math.round((8 * Math.log2(dimensions[child])) / widest) / 8).map(([share, members], k) =>
        strokes(members.map(({ child, parent }) => path(child, parent)),
          { color: theme.colours[1], width: Math.max(thick, 1.5) * (0.2 + 0.6 * share) }, legend("tree", k))),
      hoverSpots(branches.map(({ child, parent }) => between(...path(child, parent).slice(0, 2), 0.5)),
        branches.map(({ child }) => `${plural(sizes[child], "site")} below, χ = ${dimensions[child]}`)),
      ...siteTraces(at, sites, images, theme),
    ].filter(Boolean),
    layout: BLANK_AXES(),
  });
  const table = () => [
    ["kind", "from", "to", "relative_coupling", "bond_dimension", "sites_below"],
    ...graph.pairs.map((pair, bond) => ["coupling", ...pair, graph.strengths[bond]]),
    ...branches.map(({ child, parent }) => ["tree", child, parent, null, dimensions[child], sizes[child]]),
  ];
  return { draw, table };
}

const bondTable = ({ pairs, bond_correlations: values, bond_correlations_error: errors }) => () =>
  [["i", "j", "correlation", "correlation_error"], ...pairs.map((pair, bond) => [...pair, values[bond], errors?.[bond]])];

function blended(from, to, share) {
  const channels = (hex) => [1, 3, 5].map((k) => parseInt(hex.slice(k, k + 2), 16));
  return `rgb(${between(channels(from), channels(to), share).map(Math.round)})`;
}

function bondPlot(graph, tree, sites) {
  const { pairs, bond_correlations: values, bond_correlations_error: errors } = graph, places = planePlaces(graph);
  const at = places ?? (tree ? treeLayout(tree.children).at : range(sites).map((site) => polar(1, site / sites)));
  const { bonds, usual, images } = bondLayout(graph, at, !places), spots = bonds.map(({ spot }) => spot);
  function draw(theme, size) {
    const { low, high, colorscale } = colourScale(values, theme), thick = thickness(sites, bonds.length);
    const shades = grouped(range(bonds.length), (bond) => Math.round((SHADES * values[bond]) / high) / SHADES)
      .sort(([a], [b]) => Math.abs(a) - Math.abs(b));
    // A value runs beside its bond, in letters that fit between the two sites.
    const extent = (k) => { const all = bonds.flatMap(({ path }) => path.map((point) => point[k])); return largest(all) - smallest(all); };
    const pixels = usual * Math.min((size.width - 150) / extent(0), (size.height - 110) / extent(1));
    const letters = Math.min(Math.max(pixels / 8, 6.5), 13);
    const annotations = bonds.length > MOST_NAMED_BONDS ? [] : bonds.map(({ spot: [x, y], path }, bond) => {
      const [across, up] = path.at(-1).map((end, k) => end - path[0][k]);
      const angle = Math.abs(across) < 1e-6 * usual ? Math.PI / 2 : Math.atan(up / across), aside = 0.6 * (letters + thick) + 1;
      return {
        x, y, text: values[bond].toFixed(3).replace("-", "−"), showarrow: false, font: { size: letters },
        textangle: (-180 * angle) / Math.PI, xshift: -aside * Math.sin(angle), yshift: aside * Math.cos(angle),
      };
    });
    return {
      traces: [
        ...shades.map(([level, members]) => strokes(members.map((bond) => bonds[bond].path), {
          color: blended(theme.middle, level < 0 ? theme.negative : theme.positive, Math.abs(level)),
          width: thick * (0.3 + Math.abs(level)),
        })),
        hoverSpots(spots, pairs.map(([i, j], bond) => `sites ${i} and ${j}: ${withError(values[bond], errors?.[bond], 6)}`)),
        ...siteTraces(at, sites, images, theme),
        {
          x: [null], y: [null], mode: "markers", showlegend: false, hoverinfo: "skip",
          marker: { color: [0], cmin: low, cmax: high, colorscale, colorbar: colourBar(SPIN_PRODUCT) },
        },
      ].filter(Boolean),
      layout: { ...BLANK_AXES(), annotations },
    };
  }
  return { draw, table: bondTable(graph) };
}

// Along a line, each length of bond has a curve against the bonds' midpoints. Null if there are many lengths.
function bondCurves(graph) {
  const { pairs, places, length, wrapped = [], shifts } = graph;
  const shiftOf = new Map(wrapped.map((bond, k) => [bond, shifts[k][0]]));
  const points = pairs.map(([i, j], bond) => {
    const shift = shiftOf.get(bond) ?? 0, span = places[j][0] + shift - places[i][0];
    return {
      x: length * (places[i][0] + span / 2 + Math.max(-shift, 0)), span: written(length * Math.abs(span), 3),
      y: graph.bond_correlations[bond], error: graph.bond_correlations_error?.[bond], hint: `sites ${i} and ${j}`,
    };
  }).sort((a, b) => a.x - b.x);
  const series = grouped(points, ({ span }) => span).sort(([a], [b]) => a - b)
    .map(([span, members]) => ({ name: `distance ${span}`, points: members }));
  const x = { name: "position", label: "middle of the bond" }, y = { name: "correlation", label: SPIN_PRODUCT, zero: true };
  return series.length <= MOST_CURVES ? { ...curves({ x, y, series }), table: bondTable(graph) } : null;
}

function latticeFigures({ tree, graph }, sites) {
  const part = graph.pairs.length < graph.coupled ? ` Only the strongest ${graph.pairs.length} of ${graph.coupled} bonds are drawn.` : "";
  return [
    graph.bond_correlations?.length > 0 && figure("Bond correlations", `⟨Sᵢ·Sⱼ⟩ on ${plural(graph.pairs.length, "bond")}.${part}`,
      (graph.places?.[0].length === 1 && bondCurves(graph)) || bondPlot(graph, tree, sites)),
    tree && figure("Tree over the coupling graph",
      `Couplings grow with |J|, and branches with χ. A good tree joins strongly coupled sites early.${part}`, [
        planePlaces(graph) && ["on the lattice", () => treePlot(tree, graph, graph.places)],
        ["round a circle", () => treePlot(tree, graph, null)],
      ].filter(Boolean)),
  ];
}
