// Pictures in two dimensions: matrices in colour, and the tree over the coupling graph.

// Blue at −1, white at 0 and red at 1.
function shade(value) {
  const full = value < 0 ? [33, 102, 172] : [178, 24, 43];
  return full.map((level) => Math.round(255 + (level - 255) * Math.min(Math.abs(value), 1)));
}

function colourScale(low, high) {
  const stops = (low < 0 ? [-1, 0, 1] : [0, 1]).map((value) => `rgb(${shade(value)})`);
  return [
    html("div", { class: "scale", style: `background: linear-gradient(to right, ${stops})` }),
    html("div", { class: "ends" }, [low, high].map((end) => html("span", {}, written(end, 3)))),
  ];
}

// value(row, column) may be null. hint(row, column) names a place for the pointer.
function heatMap(side, value, hint) {
  const values = range(side * side).map((k) => value(Math.floor(k / side), k % side));
  const limit = largest(values.map(Math.abs)) || 1;
  const mousemove = ({ offsetX, offsetY }) => {
    const [row, column] = [offsetY, offsetX].map((offset) =>
      Math.min(Math.max(Math.floor((side * offset) / canvas.clientWidth), 0), side - 1));
    canvas.title = `${hint(row, column)}: ${written(value(row, column), 4)}`;
  };
  const canvas = html("canvas", { width: side, height: side, mousemove });
  const image = new ImageData(side, side);
  values.forEach((one, k) =>
    image.data.set([...(one === null ? [205, 205, 205] : shade(one / limit)), 255], 4 * k));
  canvas.getContext("2d").putImageData(image, 0, 0);
  return html("div", { class: "map" }, canvas, colourScale(smallest(values) < 0 ? -limit : 0, limit));
}

// Where each vertex of the tree goes in the unit square, and the path from a vertex to its parent.
function treeLayout({ children, places }, unit) {
  const sites = children.length + 1;
  const sizes = Array(sites).fill(1);
  for (const [left, right] of children) sizes.push(sizes[left] + sizes[right]);
  if (places) {
    // A node lies nearer its smaller child, so that a chain follows its sites.
    const height = largest(places.map(([, y]) => y)) / unit, width = largest(places.map(([x]) => x)) / unit;
    const at = places.map(([x, y]) => [x / unit + (1 - width) / 2, (1 + height) / 2 - y / unit]);
    for (const [left, right] of children) {
      const share = sizes[left] / (sizes[left] + sizes[right]);
      at.push([0, 1].map((k) => (1 - share) * at[left][k] + share * at[right][k]));
    }
    return { at, sizes, spacing: Math.sqrt((width * height) / sites), path: (from, to) => [at[from], at[to]] };
  }
  // The sites go round a circle in the tree's order, with the tree outside and the bonds inside.
  const starts = Array(sizes.length).fill(0);
  for (let node = children.length - 1; node >= 0; node--) {
    const [left, right] = children[node];
    [starts[left], starts[right]] = [starts[sites + node], starts[sites + node] + sizes[left]];
  }
  const turns = starts.slice(0, sites).map((start) => (start + 0.5) / sites);
  for (const [left, right] of children) turns.push((turns[left] + turns[right]) / 2);
  const radius = (vertex) => 0.33 + (0.17 * Math.log(sizes[vertex])) / Math.log(Math.max(sites, 2));
  const polar = (r, turn) => [0.5 + r * Math.sin(2 * Math.PI * turn), 0.5 - r * Math.cos(2 * Math.PI * turn)];
  const at = turns.map((turn, vertex) => polar(radius(vertex), turn));
  const path = (from, to) => {
    const angle = turns[to] - turns[from], steps = Math.ceil(Math.abs(angle) * 120) || 1;
    return [at[from], ...range(steps + 1).map((k) => polar(radius(to), turns[from] + (angle * k) / steps))];
  };
  return { at, sizes, spacing: 2 / sites, path, round: true };
}

// With `products`, the bonds are coloured by ⟨S_i·S_j⟩ and the tree is left out.
function graphPicture(tree, unit, products = null) {
  const { at, sizes, spacing, path, round } = treeLayout(tree, unit);
  const sites = tree.children.length + 1, side = 360, margin = 12;
  const pixels = (place) => place.map((x) => (margin + x * side).toFixed(1));
  const thick = Math.min(Math.max(spacing * side * 0.14, 0.5), 4);
  const lengths = tree.pairs.map(([i, j]) => Math.hypot(at[i][0] - at[j][0], at[i][1] - at[j][1]));
  const usual = [...lengths].sort((a, b) => a - b)[lengths.length >> 1];
  const limit = products ? largest(products.map(Math.abs)) || 1 : 1;
  // Bonds of one look share an element, since there may be thousands.
  const bonds = new Map();
  tree.pairs.forEach(([i, j], bond) => {
    const level = Math.round(12 * (products ? products[bond] / limit : tree.strengths[bond] / unit)) / 12;
    // A chord bows inwards, and a bond across a periodic boundary bows aside.
    const wraps = !round && lengths[bond] > 1.9 * usual;
    const middle = [0, 1].map((k) => (at[i][k] + at[j][k]) / 2);
    const aside = [at[j][1] - at[i][1], at[i][0] - at[j][0]];
    const control = middle.map((x, k) => (round ? x + (0.5 - x) * lengths[bond] : x + (wraps ? 0.06 * aside[k] : 0)));
    const look = `${level} ${Number(wraps)}`;
    bonds.set(look, `${bonds.get(look) ?? ""}M${pixels(at[i])}Q${pixels(control)} ${pixels(at[j])}`);
  });
  const crowding = Math.min(1, Math.sqrt((3 * sites) / tree.pairs.length));
  const graph = [...bonds].map(([look, d]) => {
    const [level, wraps] = look.split(" ").map(Number);
    return svg("path", {
      d, fill: "none", stroke: products ? `rgb(${shade(level)})` : "#8793a1",
      opacity: crowding * (wraps ? 0.3 : products ? 1 : 0.6),
      "stroke-width": crowding * thick * (wraps ? 0.4 : 1.5) * (0.15 + Math.abs(level)),
    });
  });
  const widest = Math.log2(largest(tree.bonds));
  const branches = products ? [] : tree.children.flatMap((pair, node) => pair.map((child) =>
    svg("polyline", {
      points: path(child, sites + node).map(pixels).join(" "), fill: "none", stroke: COLOURS[1],
      "stroke-width": Math.max(thick, 1.5) * (0.2 + (0.7 * Math.log2(tree.bonds[child])) / widest),
      "stroke-linejoin": "round", "stroke-linecap": "round",
    }, sites <= 1024 && svg("title", {}, `${plural(sizes[child], "site")} below, χ = ${tree.bonds[child]}`))));
  const named = spacing * side >= 18 && sites <= 144;
  const dots = range(sites).map((site) => {
    const [x, y] = pixels(at[site]);
    const r = named ? 8 : Math.max(0.8 * thick, 0.6);
    return svg("g", {},
      svg("circle", { cx: x, cy: y, r, fill: named ? "#fff" : "#1d232b", stroke: named && "#1d232b" }),
      named && svg("text", { x, y, dy: 3, "text-anchor": "middle", style: "font-size: 8.5px; fill: #1d232b" }, site),
      sites <= 1024 && svg("title", {}, `site ${site}`));
  });
  const top = Math.max(smallest(at.map(([, y]) => y)) * side - margin, 0) * !round;
  const box = `0 ${top} ${side + 2 * margin} ${side + 2 * (margin - top)}`;
  return [
    svg("svg", { viewBox: box, style: "max-height: 22rem" }, graph, branches, dots),
    products && html("div", { class: "map" }, colourScale(-limit / unit, limit / unit)),
  ];
}
