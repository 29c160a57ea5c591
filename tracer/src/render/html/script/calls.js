// The view of one function's direct callers and callees, each summed over all call stacks. In a
// diff it has the figures of both sides.

const CUT_NOTE =
  "[cut] stands for the callers that are not known, as their call stacks could not be followed further.";

const callsAddress = (fn) => codeAddress({ fn }, "calls");

/** A row for each caller or callee. `ends` gives a side's calls, each with the function at its far end. */
function neighbourTable(sides, title, ends) {
  const rows = new Map();
  sides.forEach((fn, side) => {
    for (const { fn: other, share, samples } of fn ? ends(fn) : []) {
      const paired = rows.get(other.counterpart);
      const row = paired && !paired.sides[side] ? paired : { sides: [] };
      if (row !== paired) rows.set(other, row);
      row.fn = other;
      row.sides[side] = { share, samples, part: share / figureOf(fn, "With callees") };
    }
  });
  const shareOn = (side) => (row) => row.sides[side]?.share ?? 0;
  const change = (row) => shareOn(1)(row) - shareOn(0)(row);
  const size = changes ? (row) => Math.abs(change(row)) : shareOn(0);
  const ranked = [...rows.values()].sort((a, b) => size(b) - size(a));
  const column = (title, format, value) => ({ title, format, values: ranked.map(value) });
  const figures = changes
    ? [
        column("Old", "share", shareOn(0)),
        column("New", "share", shareOn(1)),
        column("Change", "change", change),
      ]
    : [
        column("Of its total", "share", (row) => row.sides[0].part),
        column("Of all", "rate", shareOn(0)),
        column("Samples", "count", (row) => row.sides[0].samples),
      ];
  return {
    columns: [
      ...figures,
      column(title, "neighbour", (row) => row.fn),
      column("Binary", "word", (row) => (row.fn.cut ? null : row.fn.binary)),
    ],
  };
}

function callsView(fn) {
  const both = [fn, fn.counterpart];
  const sides = !changes ? [fn] : fn.run === runs[0] ? both : both.reverse();
  const list = (title, ends, ifNone) => {
    const table = neighbourTable(sides, title, ends);
    const rows = allRows(table);
    return card(`${title}s`, rows.length ? excerpt(table, rows, { most: 20 }) : aside(ifNone));
  };
  const headers = sides.map((it) => it && functionHeader(it, it === fn, "calls"));
  return {
    title: `Calls of ${abbreviate(functionLabel(fn))}`,
    element: el(
      "div",
      {},
      el(
        "section",
        {},
        headers,
        aside(
          changes
            ? "Each share is of the whole run, with callees. Small changes can be noise: Function changes says which are significant. "
            : "",
          "A recursive call stack counts once in each row, so the rows can add up to more than the total. ",
          sides.some((it) => it?.cut || it?.callers.some((call) => call.fn.cut)) && CUT_NOTE,
        ),
      ),
      el(
        "div",
        { class: "cards" },
        list("Caller", (it) => it.callers, "No call stack shows a caller of it."),
        list("Callee", (it) => it.callees, "No call stack shows it calling a function."),
      ),
    ),
  };
}
