// Reads the page's data, and turns its indices into references.
//
// A run is one profile. A site is one instruction: `{ fn, at }`, where `at` is the hex number after
// the `+` in its name.

const { title: pageTitle, runs, changes } = JSON.parse(document.getElementById("data").textContent);

const toSite = (run, [index, at]) => ({ fn: run.functions[index], at });
const isSameSite = (a, b) => a?.fn === b?.fn && a?.at === b?.at;
const columnOf = (table, title) => table?.columns.find((it) => it.title === title);
const cellOf = (table, title, row) => columnOf(table, title)?.values[row] ?? null;
const tableOf = (owner, id) => owner.tables.find((it) => it.id === id);
const allRows = (table) => [...(table?.columns[0]?.values.keys() ?? [])];

function prepareTable(table, run) {
  table.view = (run?.prefix ?? "") + table.id;
  table.runs = run ? [run] : runs;
  for (const column of table.columns) {
    const owner = run ?? runs[column.run];
    column.id = column.title.toLowerCase().replaceAll(" ", "-");
    if (column.format === "site")
      column.values = column.values.map((it) => it && toSite(owner, it));
    if (column.format === "function")
      column.values = column.values.map((it) => owner.functions[it] ?? null);
    if (column.format === "side_function") {
      column.values = column.values.map((it) => it && runs[it[0]].functions[it[1]]);
      column.format = "function";
    }
  }
}

function groupBy(items, key) {
  const groups = new Map();
  for (const item of items) {
    if (!groups.get(key(item))?.push(item)) groups.set(key(item), [item]);
  }
  return groups;
}

runs.forEach((run, number) => {
  run.side = changes && ["Old", "New"][number];
  run.prefix = changes ? `${run.side.toLowerCase()}-` : "";
  for (const fn of run.functions) {
    Object.assign(fn, { run, callers: [], callees: [] });
    fn.counterpart = runs[1 - number]?.functions[fn.counterpart];
    // The numbers that name its instructions run from `first` to `end`.
    fn.first = fn.nameless ? fn.start && BigInt(fn.start) : 0n;
    fn.end = fn.start && fn.first + BigInt(fn.size);
  }
  for (const [from, to, share, samples] of run.calls) {
    const [caller, callee] = [run.functions[from], run.functions[to]];
    caller.callees.push({ fn: callee, share, samples });
    callee.callers.push({ fn: caller, share, samples });
  }
  run.byName = groupBy(run.functions, (fn) => fn.name);
  run.namelessByBinary = groupBy(
    run.functions.filter((fn) => fn.nameless),
    (fn) => fn.binary,
  );
  for (const table of run.tables) prepareTable(table, run);
  // A function that has a row here is one that ran.
  run.ranking = tableOf(run, "functions");
  columnOf(run.ranking, "Function")?.values.forEach((fn, row) => {
    fn.row = row;
  });
});
for (const table of changes?.tables ?? []) prepareTable(table, null);

/** Whether a row is one of a diff's, and no finding. */
const isMinorChange = (table, row) =>
  table.runs?.length === 2 && !cellOf(table, "Significant", row);

const figureOf = (fn, title) => cellOf(fn.run.ranking, title, fn.row);
const holds = (fn, at) => fn.start != null && fn.first <= at && at < fn.end;

/** The block that holds a site, if the page has its function's code. */
function blockAt({ fn, at }) {
  const [wanted, blocks] = [BigInt(at), fn.code?.blocks];
  if (!blocks || !holds(fn, wanted)) return undefined;
  let [low, high] = [0, blocks.length];
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    if (BigInt(blocks[middle].at) <= wanted) low = middle;
    else high = middle;
  }
  return blocks[low];
}

/** A function's code, with each block joined to its neighbours and its graph. */
function codeOf(fn) {
  const { code } = fn;
  if (code.isJoined) return code;
  code.isJoined = true;
  code.blocks.forEach((block, number) => {
    Object.assign(block, { fn, number, entries: [], ran: block.heat != null });
  });
  for (const block of code.blocks) {
    block.exits = (block.exits ?? []).map(([link, way, count]) => {
      const to = toSite(fn.run, link);
      const isLocal = to.fn === fn && way !== "call" && way !== "return";
      return { from: block, to, way, count, block: isLocal ? blockAt(to) : undefined };
    });
    for (const exit of block.exits) exit.block?.entries.push(exit);
  }
  for (const block of code.blocks) block.entries.sort((a, b) => b.count - a.count);
  for (const graph of code.graphs) {
    graph.blocks = graph.nodes.map(([number]) => Object.assign(code.blocks[number], { graph }));
  }
  return code;
}

const lastSite = (block) => ({ fn: block.fn, at: block.lines?.at(-1).at ?? block.at });

/** The blocks from this one on that control was only ever seen to fall through, and the one after them. */
function straightRun(block) {
  const fallsThrough = ({ exits }) =>
    exits.length === 1 && exits[0].way === "fall" && exits[0].block?.ran;
  const blocks = [block];
  while (fallsThrough(blocks.at(-1))) blocks.push(blocks.at(-1).exits[0].block);
  return blocks;
}

/** The most frequent of some sorted exits. Without all of their counts, that is not known. */
const mostFrequent = (exits) =>
  exits.length === 1 || exits.every((it) => it.count != null) ? exits[0] : undefined;

/** The ways on from the next branch at or after a block. Calls are stepped over. */
function waysOn(block) {
  const { exits } = straightRun(block).at(-1);
  const ways = exits.filter((it) => it.way !== "call");
  return ways.length ? ways : exits;
}
