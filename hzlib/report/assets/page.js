// The page from top to bottom, its theme, and its form on paper.

function themeButton() {
  const preference = matchMedia("(prefers-color-scheme: dark)");
  const set = (dark) => {
    document.documentElement.dataset.theme = dark ? "dark" : "light";
    show(button, dark ? "Light theme" : "Dark theme");
    repaintAll();
  };
  const button = html("button", { click: () => set(document.documentElement.dataset.theme !== "dark") });
  preference.addEventListener("change", () => printing || set(preference.matches));
  set(preference.matches);
  return button;
}

function showCounts() {
  const counts = [
    [(row) => cell(row, "converged"), "converged"], [(row) => results.state(row) === "warned", "with warnings"],
    [(row) => results.state(row) === "failed", "failed"],
  ].map(([test, words]) => `${results.every.filter(test).length.toLocaleString("en")} ${words}`);
  section("counts", `${plural(data.rows.length, "system")}: ${counts.join(", ")}.`);
}

function showContents() {
  const links = [...document.querySelectorAll("main > section:not(:empty)")].map(({ id }) =>
    html("a", { href: `#${id}` }, EXPERIMENTS[id]?.title ?? id[0].toUpperCase() + id.slice(1)));
  section("contents", links, themeButton());
}

let unfolded = [];

function onPaper(begins) {
  if (begins) unfolded = [...document.querySelectorAll("details:not([open])")];
  for (const details of unfolded) details.open = begins;
  for (const table of document.querySelectorAll(".printed")) table.dispatchEvent(new CustomEvent("printing", { detail: begins }));
  paintForPaper(begins);
}

const isFirstVisit = !history.state;
showFiles();
showWarnings();
if (data.rows.length || !experiments.length) showCounts();
if (data.rows.length) {
  showSummary();
  showSystems(isFirstVisit);
}
if (data.sweeps.length) showSweeps();
experiments.forEach(showExperiment);
if (Object.keys(data.training.curves).length) showTraining();
section("settings", html("h2", {}, "Settings"), html("details", {},
  html("summary", {}, "Settings, versions and seed"), html("pre", {}, JSON.stringify(data.provenance, null, 2))));
showContents();
addEventListener("beforeprint", () => onPaper(true));
addEventListener("afterprint", () => onPaper(false));
