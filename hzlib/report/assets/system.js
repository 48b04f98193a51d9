// One system: its result, its warnings and its pictures, which are unpacked only when it is opened.

const systemHeading = html("h2"), systemBody = html("div");
// The systems follow each other as in the summary, sorted and filtered.
function neighbour(step) {
  const rows = summary.items().includes(openedRow) ? summary.items() : results.every;
  return rows[rows.indexOf(openedRow) + step];
}
const steps = [["← previous", -1], ["next →", 1]]
  .map(([name, step]) => [stepButton(name, () => goToSystem(neighbour(step), { scroll: false })), step]);

function updateSteps() {
  for (const [button, step] of steps) button.ariaDisabled = String(neighbour(step) === undefined);
}

function referenceLine(row) {
  const { kind, source, digits } = data.references[row] ?? {}, resolution = referenceResolution(row);
  return cell(row, "reference_energy") !== null && note(
    `The reference is ${written(cell(row, "reference_energy"), digits ?? 13)}`, kind && ` (${kind})`, source && `, from ${source}`,
    digits ? `, given to ${plural(digits, "digit")}.` : ".",
    cell(row, "relative_gap") !== null && ` The relative gap to it is ${results.text(row, "relative_gap")}.`,
    resolution && ` Its digits resolve nothing below ${written(resolution, 1)}.`);
}

function headline(row) {
  const units = cell(row, "units") ? ` ${cell(row, "units")}` : "";
  return cell(row, "energy") !== null && html("p", { class: "answer" },
    html("b", {}, `E = ${results.text(row, "energy")}${units}`),
    ` for ${plural(cell(row, "n_sites") ?? 0, "spin")}`,
    cell(row, "converged") !== null && (cell(row, "converged") ? ", converged" : ", not converged"), ".",
    cell(row, "bitstring_cut") !== null && ` The best cut found is ${results.text(row, "bitstring_cut")}.`);
}

function systemFigures(row, drawn) {
  return [
    levelFigure(row),
    drawn.stages && stageFigures(row, drawn.stages),
    drawn.extrapolation && extrapolationFigure(row, drawn.extrapolation),
    drawn.projection?.curve.length > 0 && projectionFigure(row, drawn.projection.curve),
    drawn.correlations?.side > 1 && correlationFigure(drawn.correlations, cell(row, "n_sites")),
    drawn["structure factor"] && structureFigure(drawn["structure factor"]),
    drawn.spins && hasSpins(drawn.spins) && spinFigure(drawn.spins),
    drawn.entropies?.sites.length > 0 && entropyFigure(drawn.entropies),
    drawn.training && trainingFigure(row, drawn.training),
  ];
}

async function showSystem(row) {
  if (row === openedRow) return;
  openedRow = row;
  updateSteps();
  summary.markCurrent(row);
  const drawn = await unpacked(data.pictures[row]);
  if (row !== openedRow) return;
  const facts = results.names
    .filter((name) => !["tag", "warnings", "error"].includes(name) && cell(row, name) !== null)
    .map((name) => html("div", {},
      html("dt", {}, name), html("dd", {}, results.text(row, name)), html("dd", { class: "note" }, results.meaning(name))));
  const measured = drawn.spins || drawn.omitted.includes("spins") || !drawn.stages;
  show(systemHeading, "System ", cell(row, "tag"));
  show(systemBody,
    headline(row), referenceLine(row), warningsOf(results, data.warnings, row),
    cell(row, "degeneracy") > 1 && drawn.spins && note(`The ground state is ${results.text(row, "degeneracy")}-fold degenerate.`),
    figures(cell(row, "tag"), systemFigures(row, drawn)),
    drawn.graph && html("div", { class: "large" }, figures(cell(row, "tag"), latticeFigures(drawn, cell(row, "n_sites")))),
    drawn.spins && !hasSpins(drawn.spins) && note(`Every ⟨Sᵢ⟩ is 0 to within ${written(Math.max(NO_SPIN, 10 ** -drawn.decimals), 1)}.`),
    drawn.omitted.length > 0 && note(`To keep the page small, these are only in results.h5: ${drawn.omitted.join(", ")}.`),
    drawn.spins && drawn.decimals < 10 && note(`In a report this large, the pictures' observables have ${drawn.decimals} decimals.`),
    !measured && note("For correlations and entropies, set evaluate.observables or pass --observables."),
    html("h3", {}, "All values"), html("dl", {}, facts),
    note(`The arrays are under systems/${String(row).padStart(5, "0")} in results.h5.`));
}

function scrollToSystem() {
  const element = document.getElementById("system");
  element.scrollIntoView();
  element.focus({ preventScroll: true });
}

// Each visit is an entry of the history, and the browser restores the scroll position on the way back.
async function goToSystem(row, { scroll = true } = {}) {
  if (location.hash !== `#system-${row}`) history.pushState(history.state, "", `#system-${row}`);
  await showSystem(row);
  if (scroll) scrollToSystem();
}

const rowInAddress = (address) => {
  const row = Number(/^#system-(\d+)$/.exec(address)?.[1]);
  return row in data.rows ? row : null;
};

// An address that was typed has no state yet, and no scroll position to restore.
async function followAddress(typed) {
  const row = rowInAddress(location.hash);
  remember();
  await showSystem(row ?? openedRow ?? 0);
  if (typed && row !== null) scrollToSystem();
}

function showSystems(typed) {
  filled(section("system", html("div", { class: "heading" }, systemHeading, steps.map(([button]) => button)), systemBody),
    { tabindex: -1 }, []);
  addEventListener("popstate", ({ state }) => followAddress(!state));
  addEventListener("click", (event) => {
    const row = rowInAddress(event.target.closest("a")?.getAttribute("href"));
    if (row === null || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    goToSystem(row);
  });
  followAddress(typed);
}
