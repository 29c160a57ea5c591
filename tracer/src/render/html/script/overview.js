// The opening view: where the time went, how far to trust the profile, and what to look at first.

const moreLink = (table, text) =>
  aside(el("a", { href: address(table.view) }, text ?? `All ${table.noun}`));

/** Parts of a whole as one bar, with a legend that gives the figures. */
function partsBar(parts) {
  const shown = parts
    .map(([name, share], colour) => ({ name, share, colour }))
    .filter((it) => it.share > 0);
  return el(
    "div",
    { class: "parts" },
    el(
      "div",
      { "aria-hidden": "true" },
      shown.map((it) =>
        el("span", { class: `part${it.colour}`, style: `width:${100 * it.share}%` }),
      ),
    ),
    el(
      "ul",
      {},
      shown.map((it) =>
        el(
          "li",
          {},
          el("i", { class: `part${it.colour}` }),
          el("b", {}, percent(it.share)),
          ` ${it.name}`,
        ),
      ),
    ),
  );
}

const ownShare = (fn) => figureOf(fn, "Self") ?? 0;

function timeCard(run) {
  const [table, column] = [run.ranking, columnOf(run.ranking, "Self")];
  const title = `Where the ${run.time.noun} went`;
  if (!column) return card(title, aside("The samples do not say where they landed."));
  const binaries = [...groupBy(run.functions, (fn) => fn.binary)]
    .map(([name, all]) => [name, sum(all, ownShare)])
    .sort((a, b) => b[1] - a[1]);
  const rows = sortRows(
    allRows(table).filter((row) => column.values[row]),
    { column, isDescending: true },
  );
  return card(
    title,
    partsBar([
      ...binaries.slice(0, 4),
      ["in other binaries", sum(binaries.slice(4), (it) => it[1])],
    ]),
    excerpt(table, rows, {
      titles: ["Self", "With callees", "Function", "Binary"],
      most: 16,
      isFinal: true,
    }),
    moreLink(table, `All ${count(table.total)} functions`),
  );
}

function figures({ totals, time }) {
  const all = [
    ["samples", count(totals.samples)],
    ["CPU seconds", time.seconds?.toFixed(2)],
    ["taken branches", totals.branches > 0 && count(totals.branches)],
    ["lost", count(totals.lost)],
  ];
  return el(
    "dl",
    {},
    all
      .filter((it) => it[1])
      .map(([name, figure]) => el("div", {}, el("dt", {}, name), el("dd", {}, figure))),
  );
}

function trustCard(run) {
  const trust = run.totals.trust ?? {};
  const unnamed = sum(
    run.functions.filter((fn) => fn.nameless),
    ownShare,
  );
  // The half-width of a 95% interval for a share of one half, which is the widest.
  const margin = 98 / Math.sqrt(run.time.samples);
  const early = (trust.ending_early ?? []).flatMap((it) =>
    (run.byName.get(it.function) ?? []).filter((fn) => fn.path === it.binary && fn.row != null),
  );
  const lines = [
    ...run.trust,
    trust.lost_records &&
      `${quantity(trust.lost_records, "record")} of mappings and tasks went missing, so the samples in doubt have no names`,
    unnamed >= 0.01 && `${percent(unnamed)} of the ${run.time.noun} is in code without symbols`,
    ...run.notices,
    run.time.samples > 0 &&
      `chance alone can move a function's share by an estimated ${margin < 50 ? margin.toFixed(1) : "50 or more"} percentage points at worst`,
    !run.flames.length &&
      "no call stacks were recorded, so there is no flame graph; -g records them",
  ];
  return card(
    run.side ? `${run.side}: ${run.title}` : "How far to trust it",
    figures(run),
    aside(run.summary),
    trust.shares_of &&
      partsBar([
        ["has branches", trust.with_branches],
        ["kernel, without branches", trust.kernel_without_branches],
        ["user code, without branches", trust.user_without_branches],
        ["guests, without branches", trust.guest_without_branches],
      ]),
    el(
      "ul",
      { class: "findings" },
      lines.filter(Boolean).map((it) => el("li", {}, it)),
    ),
    early.length > 0 && [
      aside("Branches are undercounted in:"),
      siteList(early.map((fn) => ({ fn }))),
    ],
  );
}

function leadCard(title, table, titles, rows = allRows(table), most = 6) {
  return (
    rows.length > 0 &&
    card(title, excerpt(table, rows, { titles, most, isFinal: true }), moreLink(table))
  );
}

function reportOverview(run) {
  const ids = ["branches", "unpredictable", "loads", "sharing"];
  const [branches, unpredictable, loads, sharing] = ids.map((id) => tableOf(run, id));
  const measured = columnOf(branches, "Mispredicts");
  const mispredicted = measured
    ? sortRows(
        allRows(branches).filter((row) => measured.values[row]),
        { column: measured, isDescending: true },
      )
    : [];
  const missed = allRows(unpredictable).filter((row) =>
    cellOf(unpredictable, "Estimated misses", row),
  );
  return [
    el(
      "div",
      { class: "cards leads" },
      timeCard(run),
      trustCard(run),
      leadCard("Hottest branches", branches, ["Share", "Taken", "Source", "Target"]),
      leadCard(
        "Most mispredicted, as measured",
        branches,
        ["Mispredicts", "Mispredict rate", "Source"],
        mispredicted,
      ),
      leadCard(
        "Hardest to predict, by estimate",
        unpredictable,
        ["Share", "Estimated rate", "Branch"],
        missed,
      ),
    ),
    leadCard("Slowest loads", loads, ["Estimated time", "Latency (ns)", "Pattern", "Load", "Data"]),
    leadCard(
      "Cache lines that threads share",
      sharing,
      ["Share", "Sharing", "Cache line", "Bytes", "TID", "Kind", "Data", "Code"],
      allRows(sharing),
      8,
    ),
  ];
}

function diffOverview() {
  const significant = changes.tables.map((table) => {
    const rows = allRows(table).filter((row) => cellOf(table, "Significant", row));
    const titles = table.columns.map((it) => it.title).filter((it) => it !== "Significant");
    return card(
      `${count(rows.length)} of ${count(table.held)} ${table.noun} changed significantly`,
      leftOutNotice(table),
      rows.length > 0 && excerpt(table, rows, { titles }),
      moreLink(table),
    );
  });
  return [
    changes.notices.map((it) => notice(it)),
    changes.cpu_time && el("section", {}, el("h3", { class: "alone" }, changes.cpu_time)),
    significant,
    el("div", { class: "cards" }, runs.map(trustCard)),
  ];
}

function overviewView() {
  const title = "Overview";
  return {
    title,
    element: el(
      "div",
      {},
      el("h2", { tabindex: -1, class: "unseen" }, title),
      changes ? diffOverview() : reportOverview(runs[0]),
    ),
  };
}
