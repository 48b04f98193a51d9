// The warnings and the table of all systems.

const MAIN_COLUMNS = [
  "n_sites", "energy", "tree_energy", "energy_extrapolated", "energy_per_site", "total_spin", "cut", "gap",
  "fidelity_susceptibility", "renyi2", "relative_gap", "v_score", "bond_dimension", "seconds", "converged",
];
const WARNINGS_SHOWN = 6, TAGS_SHOWN = 5;

// What the reader chose is kept in the history's entry, so that it outlives a reload or a visit elsewhere.
const filter = { text: "", allColumns: false, warning: null, ...history.state?.filter };
const remember = () => history.replaceState({ filter, view: summary.view() }, "");
let openedRow = null;

const summary = pagedTable({
  pageSize: 20,
  rowAttributes: (row) => ({ class: results.state(row), "aria-current": row === openedRow && "true" }),
  onChange: () => { remember(); updateSteps(); },
});
const narrowed = html("span"), glossary = html("dl");

function updateSummary(changes, view) {
  const { text, allColumns, warning } = Object.assign(filter, changes);
  const words = text.toLowerCase().split(/\s+/), only = data.warnings[warning]?.rows;
  const rows = (only ?? results.every).filter((row) => words.every((word) => cell(row, "tag").toLowerCase().includes(word)));
  const names = [...new Set(["tag", ...data.parameters, ...(allColumns ? results.names : MAIN_COLUMNS)])]
    .filter((name) => results.names.includes(name) && name !== "levels");
  summary.set(rows, sheetColumns(results, names, systemLink), view);
  show(glossary, names.map((name) => html("div", {}, html("dt", {}, name), html("dd", { class: "note" }, results.meaning(name)))));
  const showAll = () => { updateSummary({ warning: null }); document.querySelector("#summary input").focus(); };
  show(narrowed, only && [`Only the ${plural(only.length, "system")} with one warning. `, html("button", { click: showAll }, "Show all")]);
}

function showSummary() {
  const input = (event) => updateSummary({ text: event.target.value });
  const change = (event) => updateSummary({ allColumns: event.target.checked }, {});
  section("summary",
    html("h2", {}, "Summary"),
    html("div", { class: "controls" },
      html("input", { type: "search", placeholder: "Filter by tag", "aria-label": "Filter by tag", value: filter.text, input }),
      html("label", {}, html("input", { type: "checkbox", checked: filter.allColumns, change }), " All columns"),
      narrowed),
    summary.element,
    html("details", {}, html("summary", {}, "What the columns mean"), glossary));
  updateSummary({}, history.state?.view);
}

const warningBox = ({ failed, advice }, text, ...rest) => html("div", { class: failed ? "warning failed" : "warning" },
  html("p", {}, text), advice && note(advice), rest);

// A row's warnings in its own words, each with the advice for its kind.
function warningsOf(source, groups, row) {
  const own = (place) => groups.find(({ rows, places }) => places[rows.indexOf(row)] === place) ?? {};
  return (source.cell(row, "warnings") ?? []).map((text, place) => warningBox(own(place), text));
}

function warningEntry(group, links) {
  const { text, varies, rows } = group;
  const count = rows.length > 1 && html("b", {}, plural(rows.length, "system"), varies ? ", the first of which says: " : ": ");
  return warningBox(group, [count, text], html("p", { class: "links" }, links));
}

function showWarnings() {
  const entries = [
    ...data.warnings.map((group, warning) => warningEntry(group, [
      group.rows.slice(0, TAGS_SHOWN).map(systemLink),
      group.rows.length > TAGS_SHOWN && html("a", { href: "#summary", click: () => updateSummary({ warning }) }, "list them all"),
    ])),
    ...experiments.flatMap(({ name, warnings, rows: source }) => warnings.map((group) => warningEntry(group,
      group.rows.slice(0, TAGS_SHOWN).map((row) => html("a", { href: `#${name}` }, `${source.cell(row, "tag")} (${name})`))))),
  ];
  const rest = entries.slice(WARNINGS_SHOWN);
  section("warnings", entries.length > 0 && [
    html("h2", {}, "Warnings"), entries.slice(0, WARNINGS_SHOWN),
    rest.length > 0 && html("details", {}, html("summary", {}, plural(rest.length, "more kind")), rest),
  ]);
}
