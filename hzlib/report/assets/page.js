// The page from top to bottom.

const MAIN_COLUMNS = [
  "n_sites", "energy", "tree_energy", "energy_per_site", "cut", "gap", "fidelity_susceptibility", "renyi2",
  "relative_gap", "v_score", "bond_dimension", "seconds", "converged",
];
const WARNINGS_SHOWN = 6, TAGS_SHOWN = 5;
const everyRow = range(data.rows.length);
const hasFailed = (row) => cell(row, "error") !== null;
const isWarned = (row) => cell(row, "warnings")?.length > 0;

const summary = pagedTable(20, (row) => (hasFailed(row) ? "failed" : isWarned(row) && "warned"));
const view = { text: "", allColumns: false, only: null };
const narrowed = html("span");

function updateSummary(changes) {
  const { text, allColumns, only } = Object.assign(view, changes);
  const words = text.toLowerCase().split(/\s+/);
  const rows = (only ?? everyRow).filter((row) =>
    words.every((word) => cell(row, "tag").toLowerCase().includes(word)));
  const names = [...new Set(["tag", ...data.parameters, ...(allColumns ? valueColumns : MAIN_COLUMNS)])];
  const columns = names.filter((name) => everyRow.some((row) => cell(row, name) !== null)).map((name) => ({
    name,
    value: (row) => cell(row, name),
    content: (row) => (name === "tag" ? systemLink(row) : writtenCell(row, name)),
  }));
  summary.set(rows, columns);
  show(narrowed, only && [
    `Only the ${plural(only.length, "system")} with one warning. `,
    html("button", { click: () => updateSummary({ only: null }) }, "Show all"),
  ]);
}

function showSummary() {
  const input = (event) => updateSummary({ text: event.target.value });
  const change = (event) => updateSummary({ allColumns: event.target.checked });
  section("summary",
    html("h2", {}, "Summary"),
    html("div", { class: "controls" },
      html("input", { type: "search", placeholder: "Filter by tag", "aria-label": "Filter by tag", input }),
      html("label", {}, html("input", { type: "checkbox", change }), " All columns"),
      narrowed),
    summary.element);
  updateSummary({});
}

function showWarnings(most = WARNINGS_SHOWN) {
  const entry = ({ text, failed, varies, rows }) => html("div", { class: failed ? "warning failed" : "warning" },
    html("p", {},
      rows.length > 1 && html("b", {}, plural(rows.length, "system"), varies ? ", the first of which says: " : ": "),
      text),
    html("p", {}, rows.slice(0, TAGS_SHOWN).map(systemLink),
      rows.length > TAGS_SHOWN &&
        html("a", { href: "#summary", click: () => updateSummary({ only: rows }) }, "list them all")));
  const hidden = data.warnings.length - most;
  section("warnings",
    html("h2", {}, "Warnings"),
    data.warnings.slice(0, most).map(entry),
    hidden > 0 && html("button", { click: () => showWarnings(most + 100) }, `${hidden} more kinds`));
}

function showTraining() {
  const figures = data.training.map(({ label, points }) => {
    const series = [{ points: points.map(([x, y, error]) => ({ x, y, error })) }];
    const log = label.startsWith("seconds");
    return figure(label[0].toUpperCase() + label.slice(1), "", chart(series, { label: "step", whole: true }, { log }));
  });
  section("training",
    html("h2", {}, "Training"),
    html("p", { class: "note" }, "Means over consecutive steps. Each step sees other systems, which adds scatter."),
    html("div", { class: "figures" }, figures));
}

async function openFromAddress() {
  const row = Number(/^#system-(\d+)$/.exec(location.hash)?.[1]);
  if (row in data.rows) {
    await showSystem(row);
    document.getElementById("system").scrollIntoView();
  } else if (openedRow === null && data.rows.length) await showSystem(0);
}

const counts = [
  [(row) => cell(row, "converged"), "converged"], [isWarned, "with warnings"], [hasFailed, "failed"],
].map(([test, words]) => `${everyRow.filter(test).length.toLocaleString("en")} ${words}`);
section("counts", `${plural(data.rows.length, "system")}: ${counts.join(", ")}.`);
if (data.warnings.length) showWarnings();
showSummary();
if (data.sweeps.length) showSweeps();
if (data.training.length) showTraining();
section("provenance", html("h2", {}, "Settings"), html("details", {},
  html("summary", {}, "Settings, versions and seed"), html("pre", {}, JSON.stringify(data.provenance, null, 2))));
addEventListener("hashchange", openFromAddress);
// A link to the system that the address names already changes nothing, yet should go there.
addEventListener("click", (event) => {
  if (event.target.closest("a")?.getAttribute("href") === location.hash) openFromAddress();
});
openFromAddress();
