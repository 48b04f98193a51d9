// Building elements and writing numbers. Text is only ever appended as text, never parsed.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const columnIndex = new Map(data.columns.map((name, index) => [name, index]));
const cell = (row, name) => data.rows[row][columnIndex.get(name)] ?? null;

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== null && value !== false) element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child || child === 0) element.append(child);
  return element;
}

const html = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function show(element, ...children) {
  element.replaceChildren();
  return filled(element, {}, children);
}

const section = (id, ...children) => show(document.getElementById(id), children);
const range = (length) => Array.from({ length }, (_, index) => index);
const largest = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);
const smallest = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);
const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const systemLink = (row) => html("a", { href: `#system-${row}` }, cell(row, "tag"));

const DIGITS = new Map([
  ...["seconds", "relative_gap", "v_score", "variance", "tau"].map((name) => [name, 3]),
  ...["r_hat", "gap", "fidelity_susceptibility", "total_sz", "total_s2"].map((name) => [name, 5]),
]);

function written(value, digits = 10) {
  if (Array.isArray(value)) return value.map((item) => written(item, digits)).join("; ");
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (typeof value !== "number") return String(value ?? "");
  if (Number.isSafeInteger(value)) return String(value);
  const rounded = Number(value.toPrecision(digits));
  return Math.abs(rounded) < 1e-3 ? rounded.toExponential() : String(rounded);
}

// The value down to the second digit of its error.
function withError(value, error) {
  if (!error) return written(value);
  const digits = Math.floor(Math.log10(Math.abs(value))) - Math.floor(Math.log10(error)) + 2;
  return `${written(value, Math.min(Math.max(digits, 1), 12))} ± ${written(error, 2)}`;
}

// The column that holds the error of a sampled one. A swept parameter may have such a name too.
function errorColumn(name) {
  const twin = name === "mc_energy" ? "mc_error" : `${name}_error`;
  const isResult = (column) => columnIndex.has(column) && !data.parameters.includes(column);
  return isResult(name) && isResult(twin) ? twin : null;
}

const errorColumns = new Set(data.columns.map(errorColumn));
const valueColumns = data.columns.filter((name) => !errorColumns.has(name));

function writtenCell(row, name) {
  const value = cell(row, name), error = cell(row, errorColumn(name));
  return Number.isFinite(value) && Number.isFinite(error) && error > 0
    ? withError(value, error) : written(value, DIGITS.get(name));
}

function choice(label, options, chosen, choose) {
  const change = (event) => choose(event.target.selectedIndex);
  const items = options.map((text, index) => html("option", { selected: index === chosen }, text));
  return html("label", {}, label, " ", html("select", { change }, items));
}

const figure = (title, note, ...content) =>
  html("figure", {}, html("figcaption", {}, html("b", {}, title), html("small", {}, note)), content);

const collator = new Intl.Collator("en", { numeric: true });
const compared = (a, b) =>
  typeof a === "number" && typeof b === "number" ? a - b : collator.compare(written(a), written(b));

// A sortable table that holds one page of its items at a time.
// A column is {name, value(item), content(item)}; empty cells sort last in either direction.
function pagedTable(pageSize, rowClass = () => null) {
  const element = html("div");
  let items = [], columns = [], sorted = null, sign = 1, page = 0;

  function sortBy(column) {
    [sign, sorted, page] = [sorted?.name === column.name ? -sign : 1, column, 0];
    draw();
    element.querySelector("th[aria-sort] button").focus({ preventScroll: true });
  }

  function turn(label, to, pages) {
    const click = () => { page = to; draw(); };
    return html("button", { click, disabled: to < 0 || to >= pages || to === page }, label);
  }

  function draw() {
    const keyed = items.map((item) => [sorted?.value(item) ?? null, item]);
    keyed.sort(([a], [b]) => (a === null || b === null ? (a === null) - (b === null) : sign * compared(a, b)));
    const start = page * pageSize, pages = Math.ceil(items.length / pageSize);
    const shown = keyed.slice(start, start + pageSize).map(([, item]) => item);
    const align = columns.map(({ value }) =>
      items.some((item) => typeof value(item) === "number") ? null : "text");
    const head = columns.map((column, k) => {
      const order = sorted?.name === column.name && (sign > 0 ? "ascending" : "descending");
      const words = column.name.split(/(?<=_)/).map((word) => [word, html("wbr")]);
      const button = html("button", { click: () => sortBy(column) }, words);
      return html("th", { class: align[k], "aria-sort": order }, button);
    });
    const body = shown.map((item) => html("tr", { class: rowClass(item) }, columns.map((column, k) =>
      html("td", { class: align[k], title: written(column.value(item), 17) }, column.content(item)))));
    show(element,
      html("div", { class: "scroll" },
        html("table", {}, html("thead", {}, html("tr", {}, head)), html("tbody", {}, body))),
      !items.length && html("p", { class: "note" }, "No rows."),
      pages > 1 && html("div", { class: "controls pager" },
        turn("First", 0, pages), turn("Previous", page - 1, pages),
        html("span", {}, `${start + 1} to ${start + shown.length} of ${items.length}`),
        turn("Next", page + 1, pages), turn("Last", pages - 1, pages)));
  }

  function set(newItems, newColumns) {
    [items, columns, page] = [newItems, newColumns, 0];
    draw();
    return element;
  }

  return { element, set };
}
