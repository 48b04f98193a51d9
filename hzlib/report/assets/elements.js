// Building elements and writing numbers. Text is only ever appended as text, never parsed.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== null && value !== undefined && value !== false) element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child || child === 0) element.append(child);
  return element;
}

const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);

function show(element, ...children) {
  element.replaceChildren();
  return filled(element, {}, children);
}

const section = (id, ...children) => show(document.getElementById(id), children);
const note = (...text) => html("p", { class: "note" }, text);
const range = (length) => Array.from({ length }, (_, index) => index);
const sum = (values) => values.reduce((a, b) => a + b, 0);
const largest = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);
const smallest = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);
const chunks = (items, size) => range(Math.ceil(items.length / size)).map((k) => items.slice(k * size, (k + 1) * size));
const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

// [key, items] pairs, in the order in which the keys first appear.
function grouped(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return [...groups];
}

function written(value, digits = 10) {
  if (Array.isArray(value)) return value.map((item) => written(item, digits)).join("; ");
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (value && typeof value === "object") {
    return Object.entries(value).map(([name, item]) => `${name} = ${written(item, digits)}`).join(", ");
  }
  if (typeof value !== "number") return String(value ?? "");
  if (Number.isSafeInteger(value)) return String(value);
  const rounded = Number(value.toPrecision(digits));
  return Math.abs(rounded) < 1e-3 ? rounded.toExponential() : String(rounded);
}

// The value down to the second digit of its error.
function withError(value, error, plainDigits) {
  if (error && typeof error === "object") {
    return Object.keys(value).map((name) => `${name} = ${withError(value[name], error[name])}`).join(", ");
  }
  if (!(Number.isFinite(value) && Number.isFinite(error) && error > 0)) return written(value, plainDigits);
  const decimals = 1 - Math.floor(Math.log10(error));
  if (decimals >= 0 && decimals <= 7 && Math.abs(value) < 1e9) return `${value.toFixed(decimals)} ± ${error.toFixed(decimals)}`;
  const digits = Math.floor(Math.log10(Math.abs(value))) - Math.floor(Math.log10(error)) + 2;
  return `${written(value, Math.min(Math.max(digits, 1), 12))} ± ${written(error, 2)}`;
}

const collator = new Intl.Collator("en", { numeric: true });
const compared = (a, b) =>
  typeof a === "number" && typeof b === "number" ? a - b : collator.compare(written(a), written(b));
const distinct = (values) => [...new Set(values)].sort(compared);

function choice(label, options, chosen, choose) {
  const change = (event) => choose(event.target.selectedIndex);
  const items = options.map((text, index) => html("option", { selected: index === chosen }, text));
  return html("label", {}, label, " ", html("select", { change }, items));
}

// A button that keeps its place and the keyboard's focus while it has nothing to do.
function stepButton(label, step) {
  const click = () => button.ariaDisabled !== "true" && step();
  const button = html("button", { click }, label);
  return button;
}

const DIGITS = new Map([
  ...["seconds", "relative_gap", "v_score", "variance", "tau", "discarded_weight", "reduced_chi_squared"].map((name) => [name, 3]),
  ...["r_hat", "gap", "fidelity_susceptibility", "total_sz", "total_s2", "effective_samples"].map((name) => [name, 5]),
]);

// The rows of the ground states or of one experiment, by their numbers and the names of their columns.
function sheet({ columns, rows, meanings, parameters = [] }) {
  const places = new Map(columns.map((name, index) => [name, index])), lines = new Map(Object.entries(meanings));
  const cell = (row, name) => rows[row][places.get(name)] ?? null;
  // A swept parameter may be named like the column of an error.
  const isResult = (name) => places.has(name) && !parameters.includes(name);
  const errorColumn = (name) => {
    const twin = name === "mc_energy" ? "mc_error" : `${name}_error`;
    return isResult(name) && isResult(twin) ? twin : null;
  };
  const errors = new Set(columns.map(errorColumn)), every = range(rows.length);
  return {
    cell,
    every,
    names: columns.filter((name) => !errors.has(name) && every.some((row) => cell(row, name) !== null)),
    meaning: (name) => lines.get(name),
    text: (row, name) => withError(cell(row, name), cell(row, errorColumn(name)), DIGITS.get(name)),
    state: (row) => (cell(row, "error") !== null ? "failed" : cell(row, "warnings")?.length > 0 && "warned"),
  };
}

const results = sheet(data), { cell } = results;
const systemLink = (row) => html("a", { href: `#system-${row}` }, cell(row, "tag"));
