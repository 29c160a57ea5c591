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

function functionHeader(fn, isChosen) {
  const { run } = fn;
  const share = (title, text) =>
    figureOf(fn, title) != null && `${percent(figureOf(fn, title), 2)} ${text}`;
  const facts = [
    el("span", { title: fn.path }, fn.binary),
    share("Self", `of the ${run.time.noun}`),
    share("With callees", "with callees"),
    share("Of branches", "of the branches"),
    fn.row == null && "no sample or branch of this profile is in it",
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

/** The matched branch on the other side of a diff that ends this block, if there is one. */
function counterpartOf(block) {
  const [table, site] = [tableOf(changes, "branch-changes"), lastSite(block)];
  const titles =
    site.fn.run === runs[0] ? ["Old branch", "New branch"] : ["New branch", "Old branch"];
  const row = columnOf(table, titles[0])?.values.findIndex((it) => isSameSite(it, site));
  return { site: cellOf(table, titles[1], row), change: cellOf(table, "Change", row) };
}

function codeView(fn) {
  const code = codeOf(fn);
  const hottest = code.blocks[code.hottest];
  const slowest = largest(
    code.blocks.flatMap((it) => it.lines ?? []),
    (it) => it.samples ?? 0,
  );
  const [tools, path, remark] = [
    el("div", { class: "bar" }),
    el("div", { class: "path" }),
    el("div"),
  ];
  const listing = listingPane(fn);
  const graph = !changes && graphPane(code);
  const other = fn.counterpart;
  const otherListing = other?.code && listingPane(other);
  let hotPath;

  function sideBySide() {
    const missing = other
      ? whyNoCode(other)
      : aside(
          "No function on the other side was matched with this one. It may not have run there.",
        );
    const sides = [
      [functionHeader(fn, true), listing.element],
      [
        other ? functionHeader(other, false) : el("div"),
        otherListing?.element ?? el("div", {}, missing),
      ],
    ];
    return el(
      "div",
      { class: "sides" },
      (fn.run === runs[0] ? sides : sides.reverse()).map((it) => el("div", {}, it)),
    );
  }

  /** Brings the other side of a diff to the same branch. Returns the link to it. */
  function followOnOtherSide(block) {
    const { site, change } = counterpartOf(block);
    if (otherListing) {
      const isMatched = site?.fn === other;
      const otherBlock = isMatched ? blockAt(site) : other.code.blocks[other.code.hottest];
      if (isMatched || !otherListing.element.firstChild)
        otherListing.select(otherBlock, isMatched ? site.at : otherBlock.at);
      if (!isMatched)
        for (const it of otherListing.element.querySelectorAll(".selected"))
          it.classList.remove("selected");
    }
    const text = change
      ? `+${lastSite(block).at}: ${change}`
      : "This block does not end in a branch that was compared.";
    setChildren(path, el("span", { title: text }, text));
    return action("o", "Other side", (site || other) && codeAddress(site ?? { fn: other }));
  }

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
        graph ? el("div", { class: "panes" }, listing.element, graph.element) : sideBySide(),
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
      const [next, previous] = [waysOn(block), block.entries].map(mostFrequent);
      if (graph) {
        graph.select(block);
        showPath(block);
      }
      const unfoldAll = () => {
        listing.unfoldAllThatRan();
        listing.select(block, found ? at : block.at).focus({ preventScroll: true });
      };
      setChildren(
        tools,
        action("n", "Next on hot path", to(next?.to)),
        action("p", "Previous", to(previous && lastSite(previous.from))),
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
        changes && followOnOtherSide(block),
      );
      return listing.select(block, found ? at : block.at);
    },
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
function choiceView(run, { name, at }) {
  const namesakes = functionsCalled(run, name, at);
  const content = namesakes.length
    ? [
        aside("The address does not single out one of these:"),
        siteList(
          namesakes.map((fn) => ({ fn, at })),
          Infinity,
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
