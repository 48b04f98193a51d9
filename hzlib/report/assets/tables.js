// Sortable tables: a page at a time on the screen, and whole on paper.

// How many characters fit across a sheet of A4, and the most that a column of text takes of them.
const PRINTED_WIDTH = 100, PRINTED_TEXT = 36;

const breakable = (name) => name.split(/(?<=_)/).map((word) => [word, html("wbr")]);

// A column is {name, meaning, value(item), content(item)}. Empty cells sort last in either direction.
// Sorting and paging replace only the body, so the scroll position and the focus stay.
function pagedTable({ pageSize, rowAttributes = () => ({}), onChange = () => {} }) {
  let given = [], items = [], columns = [], view = { sort: null, sign: 1, page: 0 };
  const head = html("tr"), body = html("tbody"), count = html("span", { class: "note" });
  const meaning = html("p", { class: "note meaning" }), printed = html("div", { class: "printed" });
  const lastPage = () => Math.max(Math.ceil(items.length / pageSize) - 1, 0);
  const turns = [
    ["First", () => 0], ["Previous", () => Math.max(view.page - 1, 0)],
    ["Next", () => Math.min(view.page + 1, lastPage())], ["Last", lastPage],
  ].map(([label, target]) => [stepButton(label, () => update({ page: target() })), target]);
  const pager = html("div", { class: "controls" }, turns.map(([button]) => button), count);
  const element = html("div", {},
    html("div", { class: "screen" },
      pager, html("div", { class: "scroll" }, html("table", {}, html("thead", {}, head), body)), meaning),
    printed);

  function heading(column) {
    const explain = () => column.meaning && show(meaning, html("b", {}, column.name), ": ", column.meaning);
    const click = () => update({ sort: column.name, sign: view.sort === column.name ? -view.sign : 1, page: 0 });
    return html("th", { class: column.align, scope: "col" },
      html("button", { click, focus: explain, pointerenter: explain, title: column.meaning }, breakable(column.name)));
  }

  const shownItems = () => items.slice(view.page * pageSize, (view.page + 1) * pageSize);

  function drawBody() {
    const shown = shownItems();
    show(body, shown.map((item) => html("tr", rowAttributes(item), columns.map((column) =>
      html("td", { class: column.align, title: written(column.value(item), 17) },
        html("span", {}, column.content(item)))))));
    const first = view.page * pageSize;
    show(count, items.length ? `${first + 1} to ${first + shown.length} of ${items.length}` : "No rows.");
  }

  function update(changes) {
    view = { ...view, ...changes };
    const sorted = columns.find(({ name }) => name === view.sort);
    items = given.map((item) => [sorted?.value(item) ?? null, item])
      .sort(([a], [b]) => (a === null || b === null ? (a === null) - (b === null) : view.sign * compared(a, b)))
      .map(([, item]) => item);
    view.page = Math.min(view.page, lastPage());
    columns.forEach((column, k) => {
      head.children[k].ariaSort = column === sorted ? (view.sign > 0 ? "ascending" : "descending") : null;
    });
    for (const [button, target] of turns) {
      button.ariaDisabled = String(target() === view.page);
      button.hidden = lastPage() === 0;
    }
    count.hidden = lastPage() === 0 && items.length > 0;
    drawBody();
    onChange();
  }

  function set(newItems, newColumns, changes = { page: 0 }) {
    const align = ({ value }) => (newItems.some((item) => typeof value(item) === "number") ? null : "text");
    [given, columns] = [newItems, newColumns.map((column) => ({ ...column, align: align(column) }))];
    show(head, columns.map(heading));
    meaning.hidden = !columns.some((column) => column.meaning);
    show(meaning, "Point at a heading for its meaning, and press it to sort.");
    update(changes);
    return element;
  }

  // Every row. Columns that do not fit go into further tables, each of which repeats the first.
  function wholeTables() {
    const [first, ...others] = columns.map((column) => {
      const texts = items.map((item) => html("span", {}, column.content(item)).textContent);
      const longest = largest([...texts, ...column.name.split(/(?<=_)/)].map((text) => text.length));
      return { ...column, texts, width: 2 + (column.align ? Math.min(longest, PRINTED_TEXT) : longest) };
    });
    const parts = [[first]];
    for (const column of others) {
      const taken = sum(parts.at(-1).map(({ width }) => width));
      if (taken + column.width > PRINTED_WIDTH && parts.at(-1).length > 1) parts.push([first]);
      parts.at(-1).push(column);
    }
    return parts.map((part) => html("table", {},
      html("thead", {}, html("tr", {}, part.map(({ name, align, width }) =>
        html("th", { class: align, style: `width: ${width - 2}ch` }, breakable(name))))),
      html("tbody", {}, items.map((item, k) => html("tr", rowAttributes(item),
        part.map(({ texts, align }) => html("td", { class: align }, texts[k])))))));
  }

  printed.addEventListener("printing", ({ detail: begins }) => show(printed, begins && items.length > 0 && wholeTables()));
  const markCurrent = (current) => shownItems().forEach((item, k) => { body.children[k].ariaCurrent = item === current ? "true" : null; });
  return { element, set, markCurrent, items: () => items, view: () => view };
}

// These columns of a `sheet`. `tagContent` makes what stands in the column of tags.
const sheetColumns = (source, names, tagContent) => names.map((name) => ({
  name,
  meaning: source.meaning(name),
  value: (row) => source.cell(row, name),
  content: (row) => (name === "tag" ? tagContent(row) : source.text(row, name)),
}));
