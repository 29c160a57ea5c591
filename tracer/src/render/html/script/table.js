// Draws tables, and sorts and filters them by their true values.

const ROWS_AT_ONCE = 200;

const COLLATOR = new Intl.Collator("en");
const byNumber = (a, b) => (a < b ? -1 : a > b ? 1 : 0);
const bySite = (a, b) =>
  COLLATOR.compare(nameParts(a)[0], nameParts(b)[0]) ||
  byNumber(BigInt(a.at ?? 0), BigInt(b.at ?? 0));
const lowerCase = (value) => String(value).toLowerCase();

function byteStrip([offset, size]) {
  const strip = el("span", { class: "strip", style: `--from:${offset};--size:${size}` });
  return [strip, size === 1 ? `${offset}` : `${offset}–${offset + size - 1}`];
}

/** It gives up the end of the file's name, and never the line. */
function fileAndLine(position) {
  const [, file, line] = /^(.*?)(:\d+)?$/s.exec(position);
  return el(
    "span",
    { class: "name" },
    el("span", { class: "last" }, file),
    line && el("span", {}, line),
  );
}

const signed = (number, decimals) =>
  `${number < 0 ? "−" : "+"}${Math.abs(number).toFixed(decimals)}`;

// `width` is in characters. A column that `grows` shares the room that is left, and needs that much.
const NUMBER = { isNumber: true, compare: byNumber };
const TEXT = { compare: COLLATOR.compare, search: lowerCase, show: String };
const FORMATS = {
  count: { ...NUMBER, show: count },
  integer: { ...NUMBER, show: String, search: String },
  share: { ...NUMBER, show: (it) => percent(it, 2), width: 9 },
  rate: { ...NUMBER, show: percent, width: 6 },
  change: { ...NUMBER, show: (it) => signed(100 * it, 2), width: 7 },
  seconds: { ...NUMBER, show: (it) => `${signed(it, Math.abs(it) < 100 ? 3 : 0)} s`, width: 9 },
  mean: { ...NUMBER, show: (it) => it.toFixed(it < 10 ? 2 : 1), width: 7 },
  word: TEXT,
  text: { ...TEXT, show: abbreviate, grows: true, width: 14 },
  position: { ...TEXT, show: fileAndLine, measure: String },
  sentence: { ...TEXT, grows: true, width: 24 },
  function: {
    compare: (a, b) => bySite({ fn: a }, { fn: b }),
    search: (fn) => searchText({ fn }),
    show: (fn) => codeLink({ fn }),
    grows: true,
    width: 22,
  },
  neighbour: { show: (fn) => codeLink({ fn }, callsAddress(fn)), grows: true, width: 22 },
  site: { compare: bySite, search: searchText, show: codeLink, grows: true, width: 22 },
  bytes: { compare: (a, b) => a[0] - b[0] || a[1] - b[1], show: byteStrip, width: 15 },
};
const WIDEST_WORD = 22;
/** The width of a character and of a cell's padding, in pixels. */
const [CHARACTER, PADDING] = [7.4, 18];

/** The width in pixels that a column needs for some of its rows. */
function columnWidth(column, rows) {
  const { width, show, measure = show } = FORMATS[column.format];
  const length = (row) => (column.values[row] == null ? 0 : measure(column.values[row]).length);
  const widest = () => rows.reduce((most, row) => Math.max(most, length(row)), 0);
  const characters = Math.max(
    width ?? Math.min(widest(), WIDEST_WORD),
    ...column.title.split(" ").map((it) => it.length + 1),
  );
  return Math.ceil(characters * CHARACTER + PADDING);
}

function cell(column, row, isRepeated) {
  const [value, { isNumber, show }] = [
    isRepeated ? null : column.values[row],
    FORMATS[column.format],
  ];
  const attributes = {
    class: `${column.format}${isNumber ? " number" : ""}`,
    "data-title": column.title,
    title: typeof value === "string" && value.length > 14 && value,
    style: column.format === "share" && value != null && `--share:${100 * value}%`,
  };
  return el("td", attributes, value != null && show(value));
}

/** Some rows of a table. In too little room, each row's cells wrap below its names. */
function drawTable(
  table,
  rows,
  { columns = table.columns, headingOf = (it) => it.title, order, widthOf },
) {
  const shared = table.columns.slice(
    0,
    table.columns.findIndex((it) => it.title === table.grouped_by) + 1,
  );
  const isSame = (a, b) => a === b || (a?.fn && isSameSite(a, b));
  const lines = rows.map((row, index) => {
    const continues =
      index > 0 &&
      shared.length > 0 &&
      shared.every(({ values }) => isSame(values[row], values[rows[index - 1]]));
    return el(
      "tr",
      { class: continues ? "continued" : isMinorChange(table, row) && "minor" },
      columns.map((it) => cell(it, row, continues && shared.includes(it))),
    );
  });
  const headings = columns.map((column) => {
    const { isNumber, grows } = FORMATS[column.format];
    const sorted = order?.column === column && (order.isDescending ? "descending" : "ascending");
    const style = !grows && `width:${widthOf(column)}px`;
    return el(
      "th",
      { scope: "col", class: isNumber && "number", title: column.hint, "aria-sort": sorted, style },
      headingOf(column),
    );
  });
  return el(
    "table",
    { "data-needs": sum(columns, widthOf) },
    el("thead", {}, el("tr", {}, headings)),
    el("tbody", {}, lines),
  );
}

function fitTables() {
  for (const table of document.querySelectorAll("table")) {
    table.classList.toggle("wrapped", table.parentNode.clientWidth < table.dataset.needs);
  }
}

/** The first few of some rows, with a button for more. */
function excerpt(table, rows, { titles, most = 10, isFinal } = {}) {
  const wanted = titles ? table.columns.filter((it) => titles.includes(it.title)) : table.columns;
  const columns = wanted.filter(({ values }) => rows.some((row) => values[row] != null));
  const element = el("div");
  const draw = (shown) => {
    const more = () => {
      draw(shown + ROWS_AT_ONCE);
      fitTables();
      element.querySelector("tbody").rows[shown].querySelector("a")?.focus();
    };
    return setChildren(
      element,
      drawTable(table, rows.slice(0, shown), { columns, widthOf: (it) => columnWidth(it, rows) }),
      !isFinal &&
        rows.length > shown &&
        aside(el("button", { onclick: more }, `Show more of the ${count(rows.length)} rows`)),
    );
  };
  return draw(most);
}

function leftOutNotice(table) {
  return (
    table.held < table.total &&
    notice(
      `This page holds only the first ${count(table.held)} of ${count(table.total)} ${table.noun}. `,
      "The others ran too, but cannot be found or sorted here. ",
      el("code", {}, "--limit 0"),
      " keeps all.",
    )
  );
}

/** A heading's tooltip cannot be seen on a touch screen, so its text is here too. */
function legend({ columns }) {
  const items = columns
    .filter((it) => it.hint)
    .map((it) => el("li", {}, el("b", {}, it.title), `: ${it.hint}`));
  return (
    items.length > 0 &&
    el(
      "details",
      { class: "aside" },
      el("summary", {}, "What the columns mean"),
      el("ul", {}, items),
    )
  );
}

function rowsMatching(table, matches) {
  const searched = table.columns.filter((it) => FORMATS[it.format].search);
  table.texts ??= allRows(table).map((row) =>
    searched
      .map(({ values, format }) => (values[row] == null ? "" : FORMATS[format].search(values[row])))
      .join(" "),
  );
  return allRows(table).filter((row) => matches(table.texts[row]));
}

/** Empty cells come last in either direction, and equal ones stay in the order of the report. */
function sortRows(rows, { column: { values, format }, isDescending }) {
  const [{ compare }, sign] = [FORMATS[format], isDescending ? -1 : 1];
  const full = rows
    .filter((row) => values[row] != null)
    .sort((a, b) => sign * compare(values[a], values[b]));
  return full.concat(rows.filter((row) => values[row] == null));
}

function tableView(table) {
  const [results, status] = [el("div"), el("span", { class: "faint", role: "status" })];
  // All rows decide the widths, so that no heading moves when the rows are sorted or filtered.
  const widthOf = (column) => (column.width ??= columnWidth(column, allRows(table)));
  let state;
  const change = (news) => {
    state = { ...state, ...news };
    replaceAddress(address(table.view, state));
    draw();
  };
  const box = searchBox("Filter rows", () => change({ filter: box.value, rows: null }));

  function draw() {
    const matches = matcher(state.filter);
    const column = table.columns.find((it) => [it.id, `-${it.id}`].includes(state.sort));
    const order = column && { column, isDescending: state.sort !== column.id };
    const found = matches ? rowsMatching(table, matches) : allRows(table);
    const rows = order ? sortRows(found, order) : found;
    const shown = Math.min(rows.length, Math.max(Number(state.rows) || 0, ROWS_AT_ONCE));
    const headingOf = (it) => {
      const isDescending = it === column ? !order.isDescending : FORMATS[it.format].isNumber;
      const href = address(table.view, {
        filter: state.filter,
        sort: (isDescending ? "-" : "") + it.id,
      });
      return el("a", { href, "data-column": it.id }, it.title);
    };
    const more = () => {
      change({ rows: shown + 5 * ROWS_AT_ONCE });
      results.querySelector("tbody").rows[shown].querySelector("a")?.focus();
    };
    const all = quantity(allRows(table).length, "row");
    status.textContent = matches ? `${count(rows.length)} of ${all} match` : all;
    setChildren(
      results,
      rows.length
        ? drawTable(table, rows.slice(0, shown), { headingOf, order, widthOf })
        : matches && [aside("No row here matches."), foundElsewhere(table.runs, matches)],
      shown < rows.length &&
        aside(
          `These are the first ${count(shown)} of ${count(rows.length)} rows. `,
          el("button", { onclick: more }, "Show more"),
        ),
    );
    fitTables();
  }

  const title = joined([table.runs.length === 1 && table.runs[0].side, table.title], ": ").join("");
  return {
    title,
    element: el(
      "section",
      {},
      el("div", { class: "bar" }, heading(title), status, box),
      table.notes.length > 0 && notice(table.notes.join("; ")),
      leftOutNotice(table),
      legend(table),
      results,
    ),
    update({ parameters }) {
      const focused = document.activeElement?.dataset.column;
      state = {
        filter: parameters.get("filter") ?? "",
        sort: parameters.get("sort")?.toLowerCase(),
        rows: parameters.get("rows"),
      };
      box.value = state.filter;
      draw();
      return [...results.querySelectorAll("th a")].find((it) => it.dataset.column === focused);
    },
  };
}
