// Curves against a swept parameter, and averages over disorder.

const along = data.provenance.settings.finetune?.along;
const SWEPT = {
  energy_per_site: { title: "Energy per site", label: markup`<i>E</i> / <i>N</i>`, energy: true },
  energy_derivative: { title: "Derivative of the energy", label: markup`∂<i>E</i> / ∂<i>λ</i>` },
  fidelity_susceptibility: { title: "Fidelity susceptibility", label: markup`<i>χ</i><sub>F</sub>`, zero: true },
  gap: { title: "Gap", label: markup`<i>E</i><sub>1</sub> − <i>E</i><sub>0</sub>`, energy: true, zero: true },
  cut: { title: "Cut", label: "mean cut" },
  renyi2: { title: "Rényi-2 entropy", label: markup`<i>S</i><sub>2</sub> (nats)` },
  total_spin: { title: "Total spin", label: markup`<i>S</i>` },
  total_sz: { title: "Total spin along z", label: markup`⟨<i>S<sup>z</sup></i>⟩` },
  total_s2: { title: "Total spin squared", label: markup`⟨<b>S</b><sup>2</sup>⟩` },
  largest_entropy: { title: "Largest entropy of a cut", label: "von Neumann entropy (nats)" },
  structure_peak: { title: "Peak of the structure factor", label: markup`max <i>S</i>(<b>q</b>) / <i>N</i>` },
};

const curveName = (sweep, at, chosen) =>
  sweep.parameters.map((name, k) => `${name} = ${written(at[k])}`).filter((_, k) => k !== chosen).join(", ");

// The fidelity susceptibility belongs to the middle of its step, whichever parameter is on the axis.
function placeFor(sweep, key, point) {
  const followed = key === "fidelity_susceptibility" ? sweep.parameters.indexOf(along) : -1;
  return followed < 0 || point.midpoint === null ? point.at : point.at.with(followed, point.midpoint);
}

function sweepFigures(sweep, chosen, group) {
  const name = sweep.parameters[chosen], values = distinct(sweep.points.map((point) => point.at[chosen]));
  const numeric = values.every((value) => typeof value === "number");
  const x = numeric
    ? { name, label: name, whole: values.every(Number.isInteger) && name !== along }
    : { name, label: name, names: values.map((value) => written(value)) };
  const across = (at) => (numeric ? at[chosen] : values.indexOf(at[chosen]));
  const quantities = sweep.quantities.map(([key, kind], k) => {
    const { title, label: symbol, energy, zero } = SWEPT[kind], coupling = key.slice(kind.length + 1);
    const stepwise = key === "fidelity_susceptibility" && sweep.points.some(({ midpoint }) => midpoint !== null);
    const caption = stepwise ? `−2 ln F / δ², at the middle of each step in ${along}.`
      : kind === "energy_derivative" && `λ is ${coupling || "the swept coupling"}.`;
    const series = group.flatMap(([, members], colour) => {
      const drawn = members.filter((point) => point.values[k] || point.withheld[k]);
      return grouped(drawn, (point) => curveName(sweep, placeFor(sweep, key, point), chosen)).map(([curve, own]) => ({
        name: curve, colour,
        points: own.map((point) => {
          const [y, error, count] = point.values[k] ?? [], { rows } = point;
          const hint = rows.length > 1 && count && `mean of ${plural(count, "system")}`;
          return {
            x: across(placeFor(sweep, key, point)), y, error, rows, hint,
            withheld: point.withheld[k], hollow: point.unconverged > 0, branch: point.branch,
          };
        }).sort((a, b) => a.x - b.x),
      }));
    });
    const y = { name: key, zero, label: inUnits(symbol, energy && cell(sweep.points[0].rows[0], "units")) };
    return figure(coupling ? `${title} along ${coupling}` : title, caption, curves({ x, y, series, together: true }));
  });
  return figures(sweep.name, quantities, levelCurves(group, x, (point) => across(point.at)));
}

// Every point with its systems, also those that another covers in a figure.
function pointsTable(sweep) {
  const plain = (name, value, meaning) => ({ name, value, meaning, content: (point) => written(value(point)) });
  const averaged = sweep.points.some(({ rows }) => rows.length > 1);
  const columns = [
    { name: "system", value: ({ rows }) => cell(rows[0], "tag"), content: ({ rows }) => systemLink(rows[0]) },
    ...sweep.parameters.map((name, k) => plain(name, (point) => point.at[k], results.meaning(name))),
    averaged && plain("systems", ({ rows }) => rows.length, "How many seeds there are. The link opens the first."),
    averaged && plain("not_converged", (point) => point.unconverged, "How many of them did not converge, or failed."),
    ...sweep.quantities.map(([name, kind], k) => ({
      name, meaning: results.meaning(name) ?? `${SWEPT[kind].title}.`,
      value: (point) => point.values[k]?.[0],
      content: (point) => {
        const [mean, error, count] = point.values[k] ?? [];
        if (!count) return point.withheld[k] && "withheld";
        return withError(mean, error, 7) + (count < point.rows.length ? ` (of ${count})` : "");
      },
    })),
  ].filter(Boolean);
  const table = pagedTable({ pageSize: 15 }).set(sweep.points, columns);
  return averaged
    ? [html("h3", {}, "Disorder averages"), note("Means over the seeds, with their standard errors. Failed systems are left out."), table]
    : html("details", {}, html("summary", {}, `The ${plural(sweep.points.length, "point")} as a table`), table);
}

// One curve for each combination of the other parameters, a few curves at a time.
function sweepCurves(sweep, chosen) {
  const groups = chunks(grouped(sweep.points, (point) => curveName(sweep, point.at, chosen)), MOST_CURVES);
  const holder = html("div"), draw = (k) => show(holder, sweepFigures(sweep, chosen, groups[k]));
  const names = groups.map((group) => `${group[0][0]} … ${group.at(-1)[0]}`);
  return [groups.length > 1 && html("div", { class: "controls" }, choice("Curves", names, 0, draw)), draw(0)];
}

function sweepView(sweep) {
  const counts = sweep.parameters.map((_, k) => distinct(sweep.points.map((point) => point.at[k])).length);
  const chosen = sweep.parameters.includes(along) ? sweep.parameters.indexOf(along) : counts.lastIndexOf(largest(counts));
  const holder = html("div"), draw = (k) => show(holder, sweepCurves(sweep, k));
  return [
    sweep.name && html("h3", {}, sweep.name),
    chosen >= 0 && [
      html("div", { class: "controls" },
        counts.length > 1 && choice("Against", sweep.parameters, chosen, draw),
        html("span", { class: "note" }, "Click a point to open its system.")),
      draw(chosen),
    ],
    pointsTable(sweep),
  ];
}

function showSweeps() {
  const holder = html("div"), draw = (k) => show(holder, sweepView(data.sweeps[k]));
  const names = data.sweeps.map((one) => one.name || one.parameters.join(", "));
  section("sweeps", html("h2", {}, "Sweeps"),
    names.length > 1 && html("div", { class: "controls" }, choice("Sweep", names, 0, draw)), draw(0));
}
