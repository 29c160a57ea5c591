// Both sides of a diff as two listings that scroll as one, with matching code on the same lines.

/** Past this many pairs of rows, finding the best alignment would take too long. */
const MOST_COMPARISONS = 2_000_000;
/** Instructions match if this many mnemonics in a row do. */
const SHAPE_LENGTH = 4;

/** The pairs of items, in order on both sides, whose scores have the highest sum. A score of 0 is no pair. */
function bestPairs([olds, news], score) {
  const best = Array.from({ length: olds.length + 1 }, () => new Float64Array(news.length + 1));
  for (let i = olds.length - 1; i >= 0; i--) {
    for (let j = news.length - 1; j >= 0; j--) {
      const paired = best[i + 1][j + 1] + score(olds[i], news[j]);
      best[i][j] = Math.max(paired, best[i + 1][j], best[i][j + 1]);
    }
  }
  const pairs = [];
  for (let [i, j] = [0, 0]; i < olds.length && j < news.length; ) {
    if (best[i][j] === best[i + 1][j]) i++;
    else if (best[i][j] === best[i][j + 1]) j++;
    else pairs.push([olds[i++], news[j++]]);
  }
  return pairs;
}

/** The instructions that a listing shows, with what they can be matched by. */
function shownInstructions(listing) {
  const rows = [...listing.element.querySelectorAll(".instruction")];
  const instructions = rows.map(listing.instructionOf);
  return rows.map((row, index) => ({
    row,
    at: row.dataset.at,
    isChosen: row.parentNode.classList.contains("selected"),
    operands: instructions[index].operands,
    // One mnemonic matches by chance, and would scatter code that has nothing in common.
    shape: instructions
      .slice(index, index + SHAPE_LENGTH)
      .map((it) => it.mnemonic)
      .join(),
  }));
}

/** An instruction's row, or the first of the remarks that stand above it and belong to it. */
function topRowOf(row) {
  const above = row.previousElementSibling;
  return above?.matches(".source, .entries") ? topRowOf(above) : row;
}

/**
 * Moves rows down until matching instructions are level. `matched` gives the new offset of each
 * branch that the diff has paired, by its old one. Those that end the chosen blocks are always level.
 */
function alignListings(listings, matched) {
  const panes = listings.map((it) => it.element);
  for (const pane of panes) {
    pane.firstChild.style.minHeight = "";
    for (const row of pane.querySelectorAll(".row[style]")) row.removeAttribute("style");
  }
  let sides = listings.map(shownInstructions);
  if (sides[0].length * sides[1].length > MOST_COMPARISONS) {
    const reach = Math.floor(Math.sqrt(MOST_COMPARISONS) / 2);
    sides = sides.map((all) => {
      const chosen = all.findIndex((it) => it.isChosen);
      return all.slice(Math.max(0, chosen - reach), chosen + reach);
    });
  }
  const pairs = bestPairs(sides, (old, it) => {
    if (matched.get(old.at) === it.at) return old.isChosen && it.isChosen ? 1e9 : 20;
    return old.shape !== it.shape ? 0 : old.operands === it.operands ? 2 : 1;
  });
  // All is measured before anything moves, so that the page is laid out only once.
  const topOf = (element) => element.getBoundingClientRect().top;
  const tops = pairs.map((pair) =>
    pair.map(({ row }, side) => topOf(row) - topOf(panes[side].firstChild)),
  );
  const moved = [0, 0];
  pairs.forEach((pair, index) => {
    const gap = tops[index][1] + moved[1] - tops[index][0] - moved[0];
    const side = gap > 0 ? 0 : 1;
    if (Math.abs(gap) < 0.5) return;
    topRowOf(pair[side].row).style.marginTop = `${Math.abs(gap)}px`;
    moved[side] += Math.abs(gap);
  });
  const height = Math.max(...panes.map((it) => it.firstChild.offsetHeight));
  for (const pane of panes) pane.firstChild.style.minHeight = `${height}px`;
}

/** For each compared branch of a function, by its offset: the same branch on the other side, and its change. */
function branchChangesOf(fn) {
  const table = tableOf(changes, "branch-changes");
  const titles = fn.run === runs[0] ? ["Old branch", "New branch"] : ["New branch", "Old branch"];
  const rows = allRows(table).filter((row) => cellOf(table, titles[0], row)?.fn === fn);
  return new Map(
    rows.map((row) => [
      cellOf(table, titles[0], row).at,
      {
        site: cellOf(table, titles[1], row),
        change: cellOf(table, "Change", row),
        isMinor: isMinorChange(table, row),
      },
    ]),
  );
}

/** `listing` is that of `fn`. The other side's stands beside it. */
function sidesPane(fn, listing) {
  const other = fn.counterpart;
  const otherListing = other?.code && listingPane(other);
  const inOrder = (pair) => (fn.run === runs[0] ? pair : pair.reverse());
  const compared = branchChangesOf(fn);
  const matched = new Map(
    [...compared]
      .filter(([, it]) => other && it.site?.fn === other)
      .map(([at, it]) => inOrder([at, it.site.at])),
  );
  const missing = () =>
    other ? whyNoCode(other) : aside("The other side has no function that matches this one.");
  const sides = inOrder([
    [functionHeader(fn, true), listing.element],
    [
      other ? functionHeader(other, false) : el("div"),
      otherListing?.element ?? el("div", {}, missing()),
    ],
  ]);

  function align() {
    if (!otherListing) return;
    const top = listing.element.scrollTop;
    alignListings(inOrder([listing, otherListing]), matched);
    listing.element.scrollTop = otherListing.element.scrollTop = top;
  }

  if (otherListing) {
    const panes = [listing.element, otherListing.element];
    panes.forEach((pane, side) => {
      pane.onscroll = () => {
        if (Math.abs(panes[1 - side].scrollTop - pane.scrollTop) >= 1)
          panes[1 - side].scrollTop = pane.scrollTop;
      };
      // Every button in a listing unfolds some rows.
      pane.addEventListener("click", (event) => event.target.matches("button") && align());
    });
  }

  return {
    element: el(
      "div",
      { class: `sides${otherListing ? " both" : ""}` },
      sides.map((it) => el("div", {}, it)),
    ),
    align,
    unfoldAllThatRan: () => otherListing?.unfoldAllThatRan(),
    /** Brings the other side to the branch that ends a block. Returns its change in words, and where it is. */
    select(block, row) {
      const { at } = lastSite(block);
      const { site, change, isMinor } = compared.get(at) ?? {};
      if (otherListing) {
        const isMatched = site?.fn === other;
        const otherBlock = isMatched ? blockAt(site) : other.code.blocks[other.code.hottest];
        otherListing.select(otherBlock, isMatched ? site.at : otherBlock.at);
        if (!isMatched)
          for (const it of otherListing.element.querySelectorAll(".selected"))
            it.classList.remove("selected");
        align();
        reveal(row, listing.element);
        otherListing.element.scrollTop = listing.element.scrollTop;
      }
      const text = change
        ? `+${at}: ${change}`
        : "This block does not end in a branch that was compared.";
      return {
        remark: el("span", { class: change && !isMinor ? "hot" : "faint", title: text }, text),
        href: (site || other) && codeAddress(site ?? { fn: other }),
      };
    },
  };
}
