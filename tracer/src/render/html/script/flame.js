// The flame graph, with the callers on top. Its address holds the zoom and the search.

/** Narrower frames, in pixels, are drawn together as one hatched box. */
const NARROWEST_FRAME = 3;
const FRAME_CHARACTER = 6.8;

/** The frames as a tree whose callees are widest first. Returns the root. */
function treeOf(flame, run) {
  if (flame.nodes) return flame.nodes[0];
  const path = [];
  flame.nodes = flame.frames.map(([depth, label, period, samples]) => {
    const fn = typeof label === "number" ? run.functions[label] : null;
    const node = {
      depth,
      fn,
      name: fn ? functionLabel(fn) : label,
      period,
      samples,
      caller: path[depth - 1],
      callees: [],
    };
    node.caller?.callees.push(node);
    path[depth] = node;
    return node;
  });
  for (const node of flame.nodes) node.callees.sort((a, b) => b.period - a.period);
  return flame.nodes[0];
}

const ancestry = (node) => (node.caller ? [...ancestry(node.caller), node] : [node]);

/** A frame's name in an address. Only a namesake from another binary needs more than its label. */
function frameKey(node) {
  const isShared = node.fn?.run.byName.get(node.fn.name).some((it) => it.binary !== node.fn.binary);
  node.key ??= isShared ? `${node.name}@${node.fn.binary}` : node.name;
  return node.key;
}

/** Marks the frames that match. Returns their period in all and for each name, counting no stack twice. */
function markMatches(root, matches) {
  const [byName, above, verdicts] = [new Map(), new Set(), new Map()];
  let total = 0;
  const visit = (node) => {
    const key = node.fn ?? node.name;
    if (!verdicts.has(key)) verdicts.set(key, Boolean(matches?.(nameText(node.name))));
    node.isMatch = node !== root && verdicts.get(key);
    const isOutermost = node.isMatch && !above.has(key);
    if (isOutermost) {
      if (!above.size) total += node.period;
      const { period, widest, frames } = byName.get(key) ?? { period: 0, widest: node, frames: 0 };
      byName.set(key, {
        period: period + node.period,
        frames: frames + 1,
        widest: widest.period < node.period ? node : widest,
      });
      above.add(key);
    }
    node.holdsMatch = node.callees.map(visit).includes(true) || node.isMatch;
    if (isOutermost) above.delete(key);
    return node.holdsMatch;
  };
  visit(root);
  return { total, found: [...byName.values()].sort((a, b) => b.period - a.period) };
}

function flameView(run) {
  const view = `${run.prefix}flame`;
  const graph = el("div", { class: "flame", role: "group", "aria-label": "Call stacks" });
  const [events, reset, detail, results, notices] = [
    el("span"),
    el("span"),
    el("div", { class: "bar detail" }),
    el("div", { role: "status" }),
    el("div"),
  ];
  const box = searchBox("Search frames", () => {
    replaceAddress(addressOf(zoomed));
    draw();
  });
  let flame, root, zoomed, current, drawn, pixels;

  const eventParameter = (it) => it !== run.flames[0] && it.event;
  const addressOf = (node, search = box.value) =>
    address(view, {
      event: eventParameter(flame),
      search,
      zoom: ancestry(node).slice(1).map(frameKey),
    });
  const shareOf = (period) => percent(period / (root.period || 1), 2);
  const describe = (node) => `${shareOf(node.period)}, ${quantity(node.samples, "sample")}`;
  const placed = (depth, left, width) =>
    `--depth:${depth};left:${100 * left}%;width:${100 * width}%`;

  function choose(node) {
    if (current?.element) current.element.tabIndex = -1;
    current = node;
    node.element.tabIndex = 0;
    setChildren(
      detail,
      node.fn ? codeLink({ fn: node.fn }) : el("b", {}, node.name),
      el("span", { class: "faint" }, describe(node)),
      action("c", "Its code", node.fn && !node.fn.cut && codeAddress({ fn: node.fn })),
      action("w", "Who calls it", node.fn && callsAddress(node.fn)),
    );
  }

  function drawFrame(node, left, width) {
    const kind = node.fn?.cut ? "cut" : !node.fn ? "thread" : node.fn.kernel ? "kernel" : "user";
    const shade =
      [...node.name.slice(-24)].reduce((hash, it) => (hash * 31 + it.codePointAt(0)) % 997, 0) % 36;
    node.element = el(
      "a",
      {
        class: `${kind}${node.isMatch ? " match" : ""}${node.depth < zoomed.depth ? " caller" : ""}`,
        href: addressOf(node),
        tabindex: -1,
        title: `${node.name}: ${describe(node)}`,
        style: `${placed(node.depth, left, width)};--shade:${shade}`,
        onfocus: () => choose(node),
      },
      dropScopes(abbreviate(node.name), (width * pixels) / FRAME_CHARACTER),
    );
    drawn.push(node);
    return node.element;
  }

  function drawCallees(node, left, narrowest) {
    const widthOf = (period) => period / (zoomed.period || 1);
    const boxes = node.callees
      .filter((it) => widthOf(it.period) >= narrowest)
      .map((callee) => {
        const start = left;
        left += widthOf(callee.period);
        return [
          drawFrame(callee, start, widthOf(callee.period)),
          drawCallees(callee, start, narrowest),
        ];
      });
    const rest = node.callees.slice(boxes.length);
    return [
      boxes,
      rest.length > 0 &&
        el("span", {
          class: `rest${rest.some((it) => it.holdsMatch) ? " match" : ""}`,
          title: `${quantity(rest.length, "frame")} too narrow to draw: zoom in, or search`,
          style: placed(node.depth + 1, left, widthOf(sum(rest, (it) => it.period))),
        }),
    ];
  }

  function describeMatches(matches, { total, found }) {
    if (!found.length) return [aside("No frame matches."), foundElsewhere([run], matches)];
    const items = found
      .slice(0, 5)
      .map(({ period, widest, frames }) =>
        el(
          "li",
          {},
          el("b", {}, shareOf(period)),
          widest.fn ? codeLink({ fn: widest.fn }) : widest.name,
          widest.fn && el("a", { class: "action", href: callsAddress(widest.fn) }, "Who calls it"),
          el(
            "a",
            { class: "action", href: addressOf(widest) },
            frames > 1 ? `Widest of ${count(frames)}` : "Zoom to it",
          ),
        ),
      );
    return [
      aside(
        `${shareOf(total)} of the call stacks hold a match, in ${quantity(found.length, "name")}${found.length > 5 ? ". The largest" : ""}:`,
      ),
      el("ul", { class: "names" }, items),
      zoomed !== root && describeMatchesInView(total),
    ];
  }

  /** The search is of the whole graph, and a zoom shows only a part of that. */
  function describeMatchesInView(total) {
    const matching = (node) => (node.isMatch ? node.period : sum(node.callees, matching));
    const inView = ancestry(zoomed).some((it) => it.isMatch) ? zoomed.period : matching(zoomed);
    if (inView === total) return aside("All of them are in the zoomed part.");
    return aside(
      inView
        ? `The zoomed part has ${percent(inView / total)} of them. `
        : "None of them is in the zoomed part. ",
      el("a", { href: addressOf(root) }, "Show all matches"),
    );
  }

  function draw() {
    const matches = matcher(box.value);
    const marked = markMatches(root, matches);
    setChildren(results, matches && describeMatches(matches, marked));
    [drawn, pixels] = [[], graph.clientWidth];
    setChildren(
      graph,
      ancestry(zoomed).map((it) => drawFrame(it, 0, 1)),
      drawCallees(zoomed, 0, NARROWEST_FRAME / pixels),
    );
    graph.style.setProperty("--rows", largest(drawn, (it) => it.depth).depth + 2);
    graph.classList.toggle("searched", Boolean(matches));
    setChildren(
      reset,
      action("Escape", "Reset", (zoomed !== root || box.value !== "") && addressOf(root, "")),
    );
    choose(zoomed);
  }

  graph.onkeydown = (event) => {
    // Frames are drawn from left to right, so those of one depth are in order.
    const row = drawn.filter((it) => it.depth === current.depth);
    const moves = {
      ArrowLeft: row[row.indexOf(current) - 1],
      ArrowRight: row[row.indexOf(current) + 1],
      ArrowUp: current.caller,
      ArrowDown: drawn.find((it) => it.caller === current),
    };
    if (!(event.key in moves) || hasModifier(event)) return;
    event.preventDefault();
    moves[event.key]?.element.focus();
  };

  const title = joined([run.side, "Flame graph"], ": ").join("");
  return {
    title,
    element: el(
      "section",
      {},
      el("div", { class: "bar" }, heading(title), events, reset, box),
      notices,
      results,
      detail,
      graph,
      aside(
        "Callers are above their callees. A click or Enter zooms, and the arrow keys move. Hatched boxes hold frames that are too narrow to draw. ",
        run.functions.some((fn) => fn.cut) && CUT_NOTE,
      ),
    ),
    /** Which frames are wide enough, and how much of their names fits, depends on the width. */
    resize() {
      if (graph.clientWidth === pixels) return;
      const [chosen, hadFocus] = [current, graph.contains(document.activeElement)];
      draw();
      if (drawn.includes(chosen)) choose(chosen);
      if (hadFocus) current.element.focus({ preventScroll: true });
    },
    update({ parameters }) {
      flame = run.flames.find((it) => it.event === parameters.get("event")) ?? run.flames[0];
      zoomed = root = treeOf(flame, run);
      const isFound = parameters.getAll("zoom").every((key) => {
        const callee = zoomed.callees.find((it) => frameKey(it) === key || it.name === key);
        zoomed = callee ?? zoomed;
        return callee;
      });
      box.value = parameters.get("search") ?? "";
      setChildren(
        events,
        joined(
          run.flames.map((it) =>
            it === flame
              ? el("span", { class: "faint" }, it.event)
              : el("a", { href: address(view, { event: eventParameter(it) }) }, it.event),
          ),
          " · ",
        ),
      );
      setChildren(
        notices,
        !isFound &&
          notice("this profile does not have the whole call stack that the address names"),
        flame.is_cut &&
          notice("the narrowest or deepest frames are not in this page, so a search can miss them"),
      );
      draw();
      return zoomed.element;
    },
  };
}
