// What the page carries packed, and the files that it hands out.

function inflated(text) {
  const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate")));
}

// A picture's data, with the whole numbers of encoding.rounded turned back into decimals.
async function unpacked(text) {
  const scaled = (whole, unit) =>
    (Array.isArray(whole) ? whole.map((item) => scaled(item, unit)) : whole === null ? null : whole / unit);
  const restored = (value) => {
    if (!value || typeof value !== "object" || Array.isArray(value)) return value;
    if (value.whole) return scaled(value.whole, 10 ** value.decimals);
    return Object.fromEntries(Object.entries(value).map(([name, item]) => [name, restored(item)]));
  };
  return restored(await inflated(text).json());
}

function save(name, blob) {
  const href = URL.createObjectURL(blob);
  html("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

// As in summary.csv, text that a spreadsheet would take for a formula gets an apostrophe.
function csvField(value) {
  if (typeof value !== "string") return String(value ?? "");
  const text = /^\s*[=+\-@]/.test(value) ? `'${value}` : value;
  return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

// Columns in which no row has a value are left out.
function csv([header, ...rows]) {
  const kept = range(header.length).filter((k) => rows.some((row) => (row[k] ?? "") !== ""));
  const lines = [header, ...rows].map((row) => `${kept.map((k) => csvField(row[k])).join(",")}\r\n`);
  return new Blob(lines, { type: "text/csv" });
}

function showFiles() {
  const entry = ({ name, size, content }) => (content === null
    ? html("span", { class: "note" },
      `${name} (${Math.round(size / 1e6)} MB) is too large to carry, and is in the folder where this page was written.`)
    : html("button", { click: async () => save(name, await inflated(content).blob()) }, name));
  section("files", data.files.length > 0 && html("span", { class: "note" }, "Download every digit:"), data.files.map(entry));
}
