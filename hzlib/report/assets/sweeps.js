// Curves against a swept parameter, and averages over disorder.

const along = data.provenance.settings.finetune?.along;
const distinct = (values) => [...new Set(values)].sort(compared);

function sweepFigures(sweep, chosen, group) {
  const name = sweep.parameters[chosen];
  const values = distinct(sweep.points.map((point) => point.at[chosen]));
  const numeric = values.every((value) => typeof value === "number");
  const x = numeric
    ? { label: name, whole: values.every(Number.isInteger) && name !== along }
    : { label: name, names: values.map((value) => written(value)) };
  return sweep.quantities.map(([key, label], k) => {
    const between = key === "fidelity_susceptibility" && name === along;
    const series = group.map(([curve, members]) => ({
      name: curve,
      points: members.filter((point) => point.values[k]).map((point) => {
        const [y, error, count] = point.values[k], [row] = point.rows;
        const own = numeric ? point.at[chosen] : values.indexOf(point.at[chosen]);
        const hint = point.rows.length > 1 ? `mean of ${plural(count, "system")}` : cell(row, "tag");
        return { x: between ? point.midpoint : own, y, error, row, hint, hollow: point.unconverged > 0 };
      }).sort((a, b) => a.x - b.x),
    }));
    const title = label[0].toUpperCase() + label.slice(1);
    return figure(title, between && "−2 ln F / δ², at the middle of each step.", chart(series, x, {}));
  });
}

// One curve for each combination of the other parameters, a few curves at a time.
function sweepCurves(sweep, chosen) {
  const curves = new Map();
  for (const point of sweep.points) {
    const name = sweep.parameters.map((other, k) => `${other} = ${written(point.at[k])}`)
      .filter((_, k) => k !== chosen).join(", ");
    if (!curves.has(name)) curves.set(name, []);
    curves.get(name).push(point);
  }
  const all = [...curves], size = COLOURS.length, holder = html("div", { class: "figures" });
  const groups = range(Math.ceil(all.length / size)).map((k) => all.slice(k * size, (k + 1) * size));
  const draw = (k) => show(holder, sweepFigures(sweep, chosen, groups[k]));
  const names = groups.map((group) => `${group[0][0]} … ${group.at(-1)[0]}`);
  return [groups.length > 1 && choice("Curves", names, 0, draw), draw(0)];
}

function averagesTable(sweep) {
  const plain = (name, value) => ({ name, value, content: (point) => written(value(point)) });
  const columns = [
    ...sweep.parameters.map((name, k) => plain(name, (point) => point.at[k])),
    plain("systems", (point) => point.rows.length),
    plain("not converged", (point) => point.unconverged),
    ...sweep.quantities.map(([, name], k) => ({
      name,
      value: (point) => point.values[k]?.[0],
      content: (point) => {
        const [mean, error, count] = point.values[k] ?? [];
        return count && withError(mean, error) + (count < point.rows.length ? ` (of ${count})` : "");
      },
    })),
  ];
  return [
    html("h3", {}, "Disorder averages"),
    html("p", { class: "note" }, "Means over the seeds, with their standard errors. Failed systems are left out."),
    pagedTable(15).set(sweep.points, columns),
  ];
}

function showSweeps(index = 0) {
  const sweep = data.sweeps[index], holder = html("div");
  const counts = sweep.parameters.map((_, k) => distinct(sweep.points.map((point) => point.at[k])).length);
  const chosen = sweep.parameters.includes(along)
    ? sweep.parameters.indexOf(along) : counts.lastIndexOf(largest(counts));
  const draw = (k) => show(holder, sweepCurves(sweep, k));
  const names = data.sweeps.map((one) => one.name || one.parameters.join(", "));
  section("sweeps",
    html("h2", {}, "Sweeps"),
    html("div", { class: "controls" },
      names.length > 1 ? choice("Sweep", names, index, showSweeps) : html("b", {}, names[0]),
      counts.length > 1 && choice("against", sweep.parameters, chosen, draw),
      chosen >= 0 && html("span", { class: "note" }, "Hollow points are not converged. Click a point to open its system.")),
    chosen >= 0 && draw(chosen),
    sweep.points.some((point) => point.rows.length > 1) && averagesTable(sweep));
}
