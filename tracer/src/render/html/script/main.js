// Shows the view that the address names. Links are plain links, so the browser does the rest.

const main = document.querySelector("main");

const tableTab = (table) => ({
  view: table.view,
  title: table.title,
  make: () => tableView(table),
});

function tabsOf(run) {
  const tabs = run.tables.map(tableTab);
  if (run.flames.length)
    tabs.splice(1, 0, {
      view: `${run.prefix}flame`,
      title: "Flame graph",
      make: () => flameView(run),
    });
  return tabs;
}

const overviewTab = { view: "overview", title: "Overview", make: overviewView };
const tabGroups = [
  { tabs: [overviewTab, ...(changes?.tables.map(tableTab) ?? [])] },
  ...runs.map((run) => ({ side: run.side, tabs: tabsOf(run) })),
];
const tabs = tabGroups.flatMap((it) => it.tabs);
setChildren(
  document.querySelector("nav"),
  tabGroups.map(({ side, tabs }) =>
    el(
      "div",
      { class: side && "side" },
      side && el("b", {}, side),
      tabs.map((tab) => (tab.link = el("a", { href: address(tab.view) }, tab.title))),
    ),
  ),
);

/** What to show: a key that stays the same while the view can be kept, and how to make the view. */
function destination(route) {
  const [, prefix, view] = /^(old-|new-)?(code|calls)$/.exec(route.view) ?? [];
  const run = view && (prefix ? runs.find((it) => it.prefix === prefix) : runs.at(-1));
  if (run) {
    const found = functionsCalled(run, route.name, route.at).filter((fn) =>
      isQualified(fn, route.parameters),
    );
    if (found.length !== 1) return { key: route, make: () => choiceView(run, route, view) };
    if (view === "calls") return { key: callsAddress(found[0]), make: () => callsView(found[0]) };
    return { key: found[0], make: () => functionView(found[0]) };
  }
  const tab = tabs.find((it) => it.view === (route.view || "overview"));
  if (tab) return { key: tab, make: tab.make };
  const unknown = el(
    "section",
    {},
    el("div", { class: "about" }, heading("No such view")),
    aside(`This page has no view called “${route.view}”.`),
  );
  return { key: route, make: () => ({ title: "No such view", element: unknown }) };
}

const linksTo = (href) =>
  [...main.querySelectorAll("a[href]")].filter((it) => it.getAttribute("href") === href);

/** Keeps the reader's place in the history, for Back and reload. */
function savePlace() {
  const href = main.contains(document.activeElement) && document.activeElement.getAttribute("href");
  history.replaceState(
    { top: scrollY, href, nth: href && linksTo(href).indexOf(document.activeElement) },
    "",
  );
}

function replaceAddress(href) {
  history.replaceState(history.state, "", href);
}

let shown = {};

function show({ isFirst } = {}) {
  const route = parseAddress(location.hash);
  const { key, make } = destination(route);
  const isNew = key !== shown.key;
  if (isNew) {
    shown = { key, ...make() };
    setChildren(main, shown.element);
    document.title =
      key === overviewTab ? `${pageTitle} · tracer` : `${shown.title} · ${pageTitle}`;
    for (const tab of tabs) tab.link.ariaCurrent = tab === key ? "page" : null;
    scrollTo(0, 0);
  }
  const target = shown.update?.(route);
  fitTables();
  const place = history.state;
  const left = place?.href && linksTo(place.href)[place.nth];
  // In code, the chosen instruction tells more than the link that was followed from it.
  const focused =
    (left && !left.closest(".pane, .path, .bar") ? left : target) ??
    (!isFirst && main.querySelector("h2"));
  if (focused) focused.focus({ preventScroll: true });
  if (place) scrollTo(0, place.top);
  else if (focused) focused.scrollIntoView({ block: "nearest", inline: "start" });
}

addEventListener("hashchange", () => show());
addEventListener("resize", () => {
  shown.resize?.();
  fitTables();
});
addEventListener("scrollend", savePlace);
addEventListener("click", (event) => {
  const link = event.target.closest("a[href]");
  if (!link || hasModifier(event) || event.shiftKey) return;
  // The first click of a double click may have put another link under the pointer.
  if (event.detail > 1 && !link.matches(".action, th a")) return event.preventDefault();
  // Back should leave a function, and not undo every step that was taken in it.
  const href = link.getAttribute("href");
  if (link.closest(".steps") && destination(parseAddress(href)).key === shown.key) {
    event.preventDefault();
    history.replaceState(null, "", href);
    return show();
  }
  savePlace();
  // The browser does nothing for a link to where it is, but the reader may have scrolled away.
  if (link.hash === location.hash) show();
});
addEventListener("keydown", (event) => {
  if (hasModifier(event)) return;
  if (event.target.matches("input") && event.key !== "Escape") {
    if (event.key === "Enter") main.querySelector("tbody a, .names a")?.focus();
    else return;
  } else if (event.key === "/") {
    const box = main.querySelector("input");
    if (box) box.select();
    else findFunction();
  } else {
    const control = [...main.querySelectorAll("[data-key]")].find(
      (it) => it.dataset.key === event.key,
    );
    if (!control) return;
    control.click();
  }
  event.preventDefault();
});

/** From a view without a search box, `/` leads to that of the table of functions. */
function findFunction() {
  savePlace();
  history.pushState(null, "", address((changes?.tables[0] ?? runs[0].ranking ?? overviewTab).view));
  show();
  main.querySelector("input")?.focus();
}

history.scrollRestoration = "manual";
show({ isFirst: true });
