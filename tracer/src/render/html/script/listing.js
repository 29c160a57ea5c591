// A function's instructions. Blocks outside the chosen part are folded, and each fold says what it holds.

const [ENTRIES_SHOWN, EXITS_SHOWN] = [3, 5];

const listingRow = (kind, ...content) =>
  el("div", { class: `row ${kind}` }, el("span", { class: "text" }, content));

/** The first few items, and a button that puts the others in its place. */
function firstFew(items, most, draw, wrap = (it) => it) {
  if (items.length <= most + 1) return items.map(draw);
  const showRest = () => {
    const rest = items.slice(most).map(draw);
    more.replaceWith(...rest);
    rest[0].querySelector("a").focus({ preventScroll: true });
  };
  const more = wrap(el("button", { onclick: showRest }, `${count(items.length - most)} more`));
  return [...items.slice(0, most).map(draw), more];
}

function lineFigures(line) {
  const parts = [
    line.taken_rate != null && `taken ${percent(line.taken_rate)}`,
    line.mispredict_rate != null && `mispredicted ${percent(line.mispredict_rate)} when taken`,
    line.estimated_miss_rate != null && `est. miss ${percent(line.estimated_miss_rate)}`,
    line.mean_cycles != null && `${line.mean_cycles.toFixed(1)} cycles`,
    line.load,
  ].filter(Boolean);
  return parts.length > 0 && el("span", { class: "figures" }, parts.join(", "));
}

/** The operands lack the address that a direct branch leads to, which changes with every build. */
function splitInstruction({ text, to }) {
  const [, mnemonic, operands] = /^(\S*) ?(.*)$/s.exec(text);
  return { mnemonic, operands: to ? operands.replace(/#?0x[0-9a-f]+$/, "") : operands };
}

function instructionRow(block, line, isFirst, isQuoted) {
  const { fn } = block;
  const { mnemonic, operands } = splitInstruction(line);
  const vaddr = BigInt(line.at) - fn.first + BigInt(fn.start);
  const taken =
    !block.count &&
    line.to &&
    block.exits.find((it) => it.way === "jump" || it.way === "call")?.count;
  return el(
    "div",
    { class: "row instruction", "data-at": line.at, tabindex: -1 },
    el("span", { class: "runs" }, isFirst && block.count != null && count(block.count)),
    el(
      "span",
      { class: `samples${line.samples >= fn.code.samples / 20 ? " hot" : ""}` },
      line.samples && percent(line.samples / fn.code.samples),
    ),
    el("a", { class: "at", href: codeAddress({ fn, at: line.at }), tabindex: -1 }, `+${line.at}`),
    el("span", { class: "vaddr" }, vaddr.toString(16)),
    el(
      "span",
      { class: "text" },
      `${mnemonic.padEnd(6)} `,
      operands,
      line.to && nearLink(toSite(fn.run, line.to), fn),
      taken > 0 && el("span", { class: "figures" }, `taken ${count(taken)}×`),
      lineFigures(line),
      line.data && el("span", { class: "type", title: line.data }, abbreviate(line.data)),
      line.source && !isQuoted && sourcePosition(line.source),
    ),
  );
}

function sourcePosition({ position, within }) {
  return el(
    "span",
    { class: "position", title: within },
    position,
    within && ` in ${abbreviate(within)}`,
  );
}

/** The file and line come first, since a long line of source would push them out of view. */
function sourceRow({ position, text, within }) {
  return listingRow(
    "source",
    el("span", { class: "position", title: position }, fileAndLine(position)),
    text,
    within && el("span", { class: "position", title: within }, `in ${abbreviate(within)}`),
  );
}

/** Optimized code alternates between source lines, so a block quotes each only once. */
function lineRows(block) {
  const quoted = new Set();
  return block.lines.map((line, index) => {
    const isQuoted = Boolean(line.source) && !quoted.has(line.source.position);
    quoted.add(line.source?.position);
    return [isQuoted && sourceRow(line.source), instructionRow(block, line, index === 0, isQuoted)];
  });
}

function drawBlock(block) {
  const { fn, lines } = block;
  const times = (exit) =>
    exit.count != null && el("span", { class: "faint" }, ` ${count(exit.count)}×`);
  const entries = block.entries.filter((it) => it.way === "jump");
  const entryLink = (exit) =>
    el("span", { class: "entry" }, nearLink(lastSite(exit.from), fn), times(exit));
  // The instruction itself links to the target of a direct branch.
  const exits = lines.at(-1).to
    ? []
    : block.exits.filter((it) => ["jump", "call", "return"].includes(it.way));
  const total = sum(exits, (it) => it.count);
  const exitRow = (exit) =>
    listingRow(
      "exit",
      `→ ${percent(exit.count / total).padStart(6)} `,
      nearLink(exit.to, fn),
      times(exit),
    );
  // Back should return to the branch that was followed, and not to where the reader was before.
  const onclick = (event) => {
    if (!isPlainClick(event) || !event.target.closest("a:not(.at)")) return;
    const row = event.target.closest(".row");
    replaceAddress(
      codeAddress(
        row.matches(".entries") ? block : { fn, at: row.dataset.at ?? lastSite(block).at },
      ),
    );
  };
  return el(
    "div",
    {
      class: `block${block.ran ? "" : " cold"}`,
      style: `--heat:${100 * (block.heat ?? 0)}%`,
      onclick,
    },
    entries.length > 0 &&
      listingRow("entries", "from ", firstFew(entries, ENTRIES_SHOWN, entryLink)),
    lineRows(block),
    firstFew(exits, EXITS_SHOWN, exitRow, (button) => listingRow("exit", "→ ", button)),
  );
}

function describeFold(blocks) {
  const ran = blocks.filter((it) => it.ran);
  const cold = sum(
    blocks.filter((it) => !it.ran),
    (it) => it.length,
  );
  const most = largest(ran, (it) => it.count ?? 0)?.count;
  const parts = [
    ran.length > 0 &&
      `${quantity(ran.length, "block")} that ran${most ? `, up to ${count(most)}×` : ""}`,
    cold > 0 && `${quantity(cold, "instruction")} not seen to run`,
  ];
  return `⋯ ${parts.filter(Boolean).join("; ")}`;
}

/** What to unfold with a block: its part or, if it never ran, its neighbours and the hottest part. */
function contextOf(block) {
  const { blocks, graphs } = block.fn.code;
  const [above, below] = [blocks.slice(0, block.number), blocks.slice(block.number + 1)];
  const cold = [
    block,
    above.findLast((it) => it.lines),
    below.find((it) => it.lines),
    ...(graphs[0]?.blocks ?? []),
  ];
  return (block.graph?.blocks ?? cold.filter(Boolean)).flatMap(straightRun);
}

function listingPane(fn) {
  const { blocks } = codeOf(fn);
  const widths = {
    runs: count(largest(blocks, (it) => it.count ?? 0).count ?? 0).length,
    at: blocks.at(-1).at.length + 1,
    vaddr: fn.start.length - 2,
  };
  const style = Object.entries(widths)
    .map(([name, width]) => `--${name}:${Math.max(width, 6) + 1}ch`)
    .join(";");
  const pane = el("div", { class: "listing pane", style });
  const titles = { runs: "Count", samples: "Samples", at: "Offset", vaddr: "Addr" };
  const columns = el(
    "div",
    { class: "row columns" },
    Object.entries(titles).map(([kind, title]) => el("span", { class: kind }, title)),
  );
  // Blocks are only ever added, so what the reader has seen stays where it was.
  const unfolded = new Map();
  const lines = new Map(blocks.flatMap((it) => it.lines ?? []).map((it) => [it.at, it]));
  let folds = new Map();

  function unfold(wanted) {
    for (const block of wanted)
      if (block.lines && !unfolded.has(block)) unfolded.set(block, drawBlock(block));
    const stretches = [];
    for (const block of blocks) {
      const continuesFold =
        block.number > 0 && !unfolded.has(block) && !unfolded.has(blocks[block.number - 1]);
      if (continuesFold) stretches.at(-1).push(block);
      else stretches.push([block]);
    }
    const top = pane.scrollTop;
    folds = new Map();
    setChildren(
      pane,
      el(
        "div",
        {},
        columns,
        stretches.map((it) => unfolded.get(it[0]) ?? drawFold(it)),
      ),
    );
    pane.scrollTop = top;
  }

  function drawFold(stretch) {
    const first = stretch.find((it) => it.lines);
    const open = () => {
      unfold(stretch);
      unfolded.get(first).querySelector(".instruction").focus({ preventScroll: true });
    };
    const text = describeFold(stretch);
    const row = listingRow(
      "fold",
      first ? el("button", { onclick: open }, text) : `${text}, and not in this page`,
    );
    row.tabIndex = -1;
    for (const block of stretch) folds.set(block, row);
    return row;
  }

  return {
    element: pane,
    instructionOf: (row) => splitInstruction(lines.get(row.dataset.at)),
    unfoldAllThatRan: () => unfold(blocks.filter((it) => it.ran)),
    /** Returns the row of the instruction at `at`, or the fold that stands for it. */
    select(block, at) {
      if (!unfolded.has(block)) unfold(contextOf(block));
      for (const old of pane.querySelectorAll(".selected")) old.classList.remove("selected");
      const rows = [...(unfolded.get(block)?.querySelectorAll(".instruction") ?? [])];
      const row = rows.findLast((it) => BigInt(it.dataset.at) <= BigInt(at)) ?? folds.get(block);
      for (const element of [row, unfolded.get(block)]) element?.classList.add("selected");
      reveal(row, pane);
      return row;
    },
  };
}
