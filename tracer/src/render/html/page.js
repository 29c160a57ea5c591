"use strict";
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

// Tabs, and the filter over their rows.
const tabs = all("[role=tab]");
const panels = all("[role=tabpanel]");
for (const chosen of tabs) {
  chosen.onclick = () => tabs.forEach((tab, index) => {
    tab.ariaSelected = tab === chosen;
    panels[index].hidden = tab !== chosen;
  });
}
all("input[type=search]")[0].oninput = ({ target }) => {
  const wanted = target.value.trim().toLowerCase();
  for (const row of all("tbody")) row.hidden = !row.textContent.toLowerCase().includes(wanted);
};

const number = (text) => Number(text.replace(/[%+]$/, ""));
// A heading sorts by its column: numbers from the largest, text from A, and empty cells last.
for (const heading of all("th")) {
  heading.onclick = () => {
    const table = heading.closest("table");
    const numeric = heading.classList.contains("n");
    const descending = heading.ariaSort ? heading.ariaSort === "ascending" : numeric;
    for (const other of all("th", table)) other.ariaSort = null;
    heading.ariaSort = descending ? "descending" : "ascending";
    const text = (row) => row.rows[0].cells[heading.cellIndex].textContent;
    const compare = numeric ? (a, b) => number(a) - number(b) : new Intl.Collator().compare;
    const rows = [...table.tBodies].map((row) => [text(row), row]);
    rows.sort(([a], [b]) => !a - !b || (descending ? compare(b, a) : compare(a, b)));
    for (const [, row] of rows) table.append(row);
  };
}

// A frame that is clicked fills the width. The style sheet does the arithmetic.
for (const flame of all(".flame")) {
  flame.onclick = ({ target }) => {
    const frame = target === flame ? flame.firstChild : target;
    flame.style.setProperty("--from", frame.style.getPropertyValue("--x"));
    flame.style.setProperty("--span", frame.style.getPropertyValue("--w"));
  };
}

// A basic block is brought into view in the graph and in the code at once.
function centre(element, pane) {
  const [inner, outer] = [element, pane].map((it) => it.getBoundingClientRect());
  pane.scrollTop += inner.top - outer.top - Math.max(24, (outer.height - inner.height) / 2);
  if (pane.matches(".graph")) pane.scrollLeft += inner.left - outer.left - (outer.width - inner.width) / 2;
}
function select(block) {
  const details = block.closest("details");
  const node = all(`.graph a[href="#${block.id}"]`, details)[0];
  details.open = true;
  for (const old of all(".selected", details)) old.classList.remove("selected");
  for (const element of [block, node].filter(Boolean)) {
    element.classList.add("selected");
    centre(element, element.closest(".listing, .graph"));
  }
}
for (const details of all("details")) {
  details.ontoggle = () => {
    if (details.open && !all(".selected", details).length) all(".hottest", details).forEach(select);
  };
  // One that starts open may have had its event before this script ran.
  details.ontoggle();
}
document.onclick = (event) => {
  const link = event.target.closest("a");
  const block = link
    ? document.getElementById(link.getAttribute("href").slice(1))
    : getSelection().isCollapsed && event.target.closest("pre[id]");
  if (!block) return;
  event.preventDefault();
  select(block);
  block.closest("details").scrollIntoView({ block: "nearest" });
};
