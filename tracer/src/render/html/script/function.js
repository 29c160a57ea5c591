// The view of one function: its figures, its code, and the branches into and out of it. In a diff,
// the other side's code stands where the graph would.

const LONGEST_PATH = 64;

/**
 * The path of always going the most frequent way, until it comes back to itself or leaves the function.
 * `blocks` gives each block on it the block that starts its step.
 */
function hotPathFrom(start) {
  const path = { start, steps: [], blocks: new Map() };
  for (let block = start; block; ) {
    for (const it of straightRun(block)) if (!path.blocks.has(it)) path.blocks.set(it, block);
    const ways = waysOn(block);
    const exit = mostFrequent(ways);
    if (!exit)
      return {
        ...path,
        end: ways.length
          ? "the branch counts that would lead on are not known"
          : "not seen to go on",
      };
    if (path.steps.length === LONGEST_PATH) return { ...path, end: "…" };
    const closesLoop = path.blocks.has(exit.block);
    block = closesLoop ? undefined : exit.block;
    path.steps.push({
      exit,
      block,
      closesLoop,
      share: ways.length > 1 && exit.count / sum(ways, (it) => it.count),
    });
  }
  return path;
}

/** The most frequent way out of the loop that the hot path from a block runs into. */
function wayOutOfLoop(block) {
  const { steps, blocks } = hotPathFrom(block);
  if (!steps.at(-1)?.closesLoop) return undefined;
  const onPath = [...blocks.keys()];
  const loop = onPath.slice(onPath.indexOf(steps.at(-1).exit.block));
  const exits = loop
    .flatMap((it) => it.exits)
    .filter((it) => it.way !== "call" && !loop.includes(it.block));
  return mostFrequent(exits.sort((a, b) => b.count - a.count));
}

function drawPath({ start, steps, blocks, end }, chosen) {
  const link = (site, block) => {
    const element = nearLink(site, start.fn);
    element.ariaCurrent = block === blocks.get(chosen) ? "step" : null;
    return element;
  };
  const drawn = steps.map(({ exit, block, closesLoop, share }) => {
    const arrow = exit.way === "return" ? "returns to" : closesLoop ? "↺" : "→";
    return [
      el("span", { class: "faint" }, joined([arrow, share && percent(share, 0)], " ")),
      link(exit.to, block),
    ];
  });
  return [
    el("b", {}, "Hot path"),
    link(start, start),
    drawn,
    end && el("span", { class: "faint" }, `(${end})`),
  ];
}

/** `view` is the one that it heads: `code` or `calls`. It links to the other. */
function functionHeader(fn, isChosen, view = "code") {
  const { run } = fn;
  const share = (title, text) =>
    figureOf(fn, title) != null && `${percent(figureOf(fn, title), 2)} ${text}`;
  const link = (text, href) => (isChosen ? action("c", text, href) : el("a", { href }, text));
  const facts = [
    el("span", { title: fn.path }, fn.binary),
    share("Self", `of the ${run.time.noun}`),
    share("With callees", "with callees"),
    share("Of branches", "of the branches"),
    fn.row == null && !fn.cut && "no sample or branch of this profile is in it",
    view === "calls" && !fn.cut && link("Its code", codeAddress({ fn })),
    view === "code" && run.calls.length > 0 && link("Callers and callees", callsAddress(fn)),
    figureOf(fn, "With callees") != null &&
      el(
        "a",
        { href: address(`${run.prefix}flame`, { search: fn.name }) },
        "Find it in the flame graph",
      ),
  ];
  const name = functionLabel(fn);
  const whole = fn.signature ?? fn.name;
  return el(
    "div",
    { class: "about" },
    el(
      isChosen ? "h2" : "h3",
      { tabindex: -1, title: name },
      run.side && `${run.side}: `,
      abbreviate(name),
    ),
    el("p", { class: "faint" }, joined(facts, " · ")),
    !abbreviate(name).includes(whole) && el("details", {}, el("summary", {}, "Full name"), whole),
  );
}

function whyNoCode(fn) {
  if (fn.cut) return notice(CUT_NOTE);
  if (fn.failure) return notice(fn.failure);
  if (!fn.start)
    return notice(
      "no code can be shown, as no function is known here: the binary was not found, or has no symbols for it",
    );
  return notice(
    "this page holds the code of the hottest functions only. ",
    el("code", {}, "tracer annotate"),
    " shows any other.",
  );
}

/** The rows of the tables that touch a function, or one instruction of it. */
function relatedRows({ fn, at }) {
  const [branches, blocks] = ["branches", "blocks"].map((id) => tableOf(fn.run, id));
  const isHere = (site) => site.fn === fn && (!at || site.at === at);
  const list = (title, table, isWanted) => {
    const rows = allRows(table).filter((row) => isWanted((column) => cellOf(table, column, row)));
    return rows.length > 0 && card(title, excerpt(table, rows));
  };
  const where = at ? `+${at}` : "it";
  const lists = [
    list(`Branches from ${where}`, branches, (end) => isHere(end("Source"))),
    at && list(`Blocks that start at ${where}`, blocks, (end) => isHere(end("Start"))),
    list(
      `Branches into ${where}`,
      branches,
      (end) => isHere(end("Target")) && (at || end("Source").fn !== fn),
    ),
    at && list(`Blocks that end at ${where}`, blocks, (end) => isHere(end("End"))),
  ];
  return [
    at &&
      aside(
        lists.some(Boolean) ? "" : `No branch in this page starts or ends at ${where}. `,
        el("a", { href: codeAddress({ fn }) }, `All branches of ${abbreviate(fn.name)}`),
      ),
    lists,
    branches && leftOutNotice(branches),
  ];
}

function codeView(fn) {
  const code = codeOf(fn);
  const hottest = code.blocks[code.hottest];
  const slowest = largest(
    code.blocks.flatMap((it) => it.lines ?? []),
    (it) => it.samples ?? 0,
  );
  const [tools, path, remark] = [
    el("div", { class: "bar tools steps" }),
    el("div", { class: "path steps" }),
    el("div"),
  ];
  const listing = listingPane(fn);
  const graph = !changes && graphPane(code);
  const sides = changes && sidesPane(fn, listing);
  let hotPath;

  function showPath(block) {
    if (!hotPath?.blocks.has(block)) hotPath = hotPathFrom(block);
    const left = path.scrollLeft;
    const step = setChildren(path, drawPath(hotPath, block)).querySelector("[aria-current]");
    const isInView =
      step.offsetLeft >= left && step.offsetLeft + step.offsetWidth <= left + path.clientWidth;
    path.scrollLeft = isInView ? left : step.offsetLeft - path.clientWidth / 3;
  }

  return {
    element: el(
      "div",
      {},
      el(
        "section",
        {},
        graph && functionHeader(fn, true),
        remark,
        tools,
        path,
        graph ? el("div", { class: "panes" }, listing.element, graph.element) : sides.element,
        graph &&
          aside(
            "Blue edges are jumps, grey ones fall through, and dashed ones step over a call. A dashed block has edges that are not drawn; the listing has them all.",
          ),
      ),
      relatedRows({ fn }),
    ),
    update({ at }) {
      const found = at && blockAt({ fn, at });
      const block = found || hottest;
      setChildren(
        remark,
        at && !found && notice(`+${at} is outside this function, so this is its hottest block`),
      );
      const to = (site) => site && codeAddress(site);
      // A loop of one block leads to itself, which would be no step at all.
      const next = mostFrequent(waysOn(block).filter((it) => it.block !== block));
      const previous = mostFrequent(block.entries.filter((it) => it.from !== block));
      const row = listing.select(block, found ? at : block.at);
      const otherSide = sides?.select(block, row);
      if (otherSide) setChildren(path, otherSide.remark);
      if (graph) {
        graph.select(block);
        showPath(block);
      }
      const unfoldAll = () => {
        listing.unfoldAllThatRan();
        sides?.unfoldAllThatRan();
        sides?.align();
        listing.select(block, found ? at : block.at).focus({ preventScroll: true });
      };
      setChildren(
        tools,
        action("n", "Next on hot path", to(next?.to)),
        action("p", "Previous", to(previous && lastSite(previous.from))),
        action("l", "Leave the loop", to(wayOutOfLoop(block)?.to)),
        action("h", "Hottest", to(hottest)),
        action("s", "Most samples", to(slowest.samples && { fn, at: slowest.at })),
        action(
          "j",
          "Block below",
          to(code.blocks.find((it) => it.ran && it.number > block.number)),
        ),
        action(
          "k",
          "Block above",
          to(code.blocks.findLast((it) => it.ran && it.number < block.number)),
        ),
        code.graphs.length > 1 &&
          el(
            "button",
            { class: "action", "data-key": "a", onclick: unfoldAll },
            "Unfold all that ran ",
            el("kbd", {}, "a"),
          ),
        otherSide && action("o", "Other side", otherSide.href),
      );
      return row;
    },
    resize: sides?.align,
  };
}

function functionView(fn) {
  const title = abbreviate(functionLabel(fn));
  if (fn.code) return { title, ...codeView(fn) };
  const related = el("div");
  const other =
    fn.counterpart && aside(action("o", "Other side", codeAddress({ fn: fn.counterpart })));
  return {
    title,
    element: el(
      "div",
      {},
      el("section", {}, functionHeader(fn, true), whyNoCode(fn), other),
      related,
    ),
    update: ({ at }) => void setChildren(related, relatedRows({ fn, at })),
  };
}

/** For an address that names several functions, or none. */
function choiceView(run, { name, at }, view) {
  const namesakes = functionsCalled(run, name, at);
  const content = namesakes.length
    ? [
        aside("The address does not single out one of these:"),
        siteList(
          namesakes.map((fn) => ({ fn, at })),
          Infinity,
          view,
        ),
      ]
    : [
        aside("No function of this profile has exactly this name."),
        foundElsewhere([run], matcher(name) ?? (() => true)),
      ];
  return {
    title: name,
    element: el("section", {}, el("div", { class: "about" }, heading(name)), content),
  };
}
