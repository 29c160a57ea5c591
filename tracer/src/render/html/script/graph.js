// The control-flow graph of the part of a function that holds the chosen block.

function blockFigure(block) {
  if (block.count) return `${count(block.count)}×`;
  return block.samples ? quantity(block.samples, "sample") : "";
}

function drawNode(block, [x, y], graph) {
  const [width, height] = graph.node_size;
  const isHidden = (exit) =>
    exit.block &&
    !graph.edges.some((it) => it.from === exit.from.number && it.to === exit.block.number);
  const isAway = (exit) => isHidden(exit) || (!exit.block && exit.way === "jump");
  const [entries, exits] = [block.entries.filter(isHidden), block.exits.filter(isAway)];
  const marks = joined(
    [entries.length > 0 && `${entries.length} in`, exits.length > 0 && `${exits.length} out`],
    ", ",
  ).join("");
  const mnemonic = block.exits.some((it) => it.way !== "fall")
    ? block.lines.at(-1).text.split(" ")[0]
    : "";
  const line = (offset, kind, text) =>
    svg("text", { class: kind, x: x + width / 2, y: y + offset + (marks ? 0 : 6) }, text);
  const hidden = [
    ...entries.map((it) => `from ${fullName(lastSite(it.from))}`),
    ...exits.map((it) => `to ${fullName(it.to)}`),
  ];
  return svg(
    "a",
    { href: codeAddress(block), tabindex: -1, class: marks && "open", "data-block": block.number },
    svg(
      "title",
      {},
      [
        ...block.lines.slice(0, 16).map((it) => it.text),
        ...hidden.slice(0, 16).map((it) => `Not drawn: ${it}`),
      ].join("\n"),
    ),
    svg("rect", { x, y, width, height, rx: 5, style: `--heat:${100 * block.heat}%` }),
    line(10, "offset", `+${block.at} ${mnemonic}`.slice(0, 17)),
    line(22, null, blockFigure(block)),
    marks && line(35, "marks", `⋯ ${marks}`),
  );
}

function drawGraph(graph) {
  const width = graph.bounds[2];
  const edges = graph.edges.map((edge) =>
    svg(
      "g",
      {
        class: `flow ${edge.kind}`,
        "data-from": edge.from,
        "data-to": edge.to,
        "data-count": edge.count,
      },
      svg("path", { d: edge.path, "stroke-width": edge.width }),
      svg("polygon", { points: edge.head }),
    ),
  );
  return svg(
    "svg",
    {
      viewBox: graph.bounds.join(" "),
      width,
      style: `min-width:${0.85 * width}px`,
      role: "img",
      "aria-label": "Control-flow graph",
    },
    edges,
    graph.labels.map(([text, [x, y]]) =>
      svg("text", { class: "weight", x, y }, count(Number(text))),
    ),
    graph.nodes.map(([, corner], index) => drawNode(graph.blocks[index], corner, graph)),
  );
}

const hottestIn = (graph) => largest(graph.blocks, (it) => it.heat);

function graphPane(code) {
  const [caption, pane] = [
    el("div", { class: "columns" }),
    el("div", { class: "graph pane steps" }),
  ];
  let shown;

  function describe(graph) {
    const [number, all] = [code.graphs.indexOf(graph), code.blocks.filter((it) => it.ran)];
    const link = (key, text, other) => action(key, text, other && codeAddress(hottestIn(other)));
    if (code.graphs.length === 1)
      return all.length === 1
        ? "The one block that ran"
        : `All ${count(all.length)} blocks that ran`;
    const share = sum(graph.blocks, (it) => it.count) / sum(all, (it) => it.count);
    return [
      el(
        "span",
        {},
        `Part ${number + 1} of ${code.graphs.length}: ${graph.blocks.length} of ${count(all.length)} blocks that ran`,
        share > 0 && ` (${percent(share)} of all counts)`,
      ),
      link("[", "Hotter", code.graphs[number - 1]),
      link("]", "Colder", code.graphs[number + 1]),
    ];
  }

  return {
    element: pane,
    select(block) {
      const graph = block.graph ?? shown ?? code.graphs[0];
      if (!graph) return setChildren(pane, aside("No block of this function was seen to run."));
      if (graph !== shown) {
        shown = graph;
        setChildren(pane, setChildren(caption, describe(graph)), drawGraph(graph));
      }
      for (const node of pane.querySelectorAll("svg a")) {
        if (node.classList.toggle("selected", Number(node.dataset.block) === block.number))
          reveal(node, pane);
      }
      for (const flow of pane.querySelectorAll(".flow")) {
        flow.classList.toggle(
          "selected",
          [flow.dataset.from, flow.dataset.to].includes(String(block.number)),
        );
      }
    },
  };
}
