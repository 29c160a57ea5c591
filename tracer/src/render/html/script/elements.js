// Makes elements and formats figures. Text only ever becomes text nodes and attribute values.

const isAbsent = (value) => value == null || value === false;

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (!isAbsent(value)) element.setAttribute(name, value);
  }
  return setChildren(element, children);
}

/** Children can be nested lists, and those that are null or false are skipped. */
function setChildren(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) if (!isAbsent(child)) element.append(child);
  return element;
}

const el = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const joined = (items, separator) =>
  items.filter((it) => !isAbsent(it)).flatMap((it, index) => (index ? [separator, it] : [it]));
const sum = (items, figure) => items.reduce((total, it) => total + (figure(it) ?? 0), 0);
const largest = (items, figure) =>
  items.reduce((best, it) => (figure(it) > figure(best) ? it : best), items[0]);

const COUNT_FORMAT = new Intl.NumberFormat("en-US");
const count = (number) => COUNT_FORMAT.format(number);
const quantity = (number, one, many = `${one}s`) => `${count(number)} ${number === 1 ? one : many}`;

/** Rounding never turns a little into nothing, or nearly all into all. */
function percent(share, decimals = 1) {
  const [shown, step] = [(100 * share).toFixed(decimals), 10 ** -decimals];
  if (share > 0 && +shown === 0) return `<${step.toFixed(decimals)}%`;
  if (share < 1 && +shown === 100) return `>${(100 - step).toFixed(decimals)}%`;
  return `${shown}%`;
}

const notice = (...text) => el("p", { class: "notice" }, text);
const aside = (...text) => el("p", { class: "aside" }, text);
const heading = (...text) => el("h2", { tabindex: -1 }, text);
const card = (title, ...content) => el("section", {}, el("h3", {}, title), content);

/** A link that a key follows too. Without an address it is shown disabled, so that nothing moves. */
function action(key, text, href) {
  const attributes = {
    class: "action",
    href,
    "data-key": href && key,
    "aria-keyshortcuts": key,
    "aria-disabled": !href && "true",
  };
  return el("a", attributes, text, " ", el("kbd", {}, key === "Escape" ? "Esc" : key));
}

function searchBox(label, oninput) {
  return el("input", {
    type: "search",
    placeholder: `${label} ( / )`,
    "aria-label": label,
    spellcheck: "false",
    oninput,
  });
}

const hasModifier = (event) => event.ctrlKey || event.metaKey || event.altKey;
const isPlainClick = (event) => !hasModifier(event) && !event.shiftKey && event.detail <= 1;

/** Every word of the query must be in the text, in any letter case. A `…` stands for anything. */
function matcher(query) {
  const words = query
    .toLowerCase()
    .split(/[\s,…]+/)
    .filter(Boolean);
  return words.length
    ? (lowerCaseText) => words.every((word) => lowerCaseText.includes(word))
    : null;
}

/** Scrolls a pane only if the element is not in view, so that nothing moves under the pointer. */
function reveal(element, pane) {
  const [inner, outer] = [element, pane].map((it) => it.getBoundingClientRect());
  const top = outer.top + (pane.querySelector(".columns")?.offsetHeight ?? 0);
  if (inner.top < top - 1 || inner.bottom > outer.top + pane.clientHeight + 1) {
    pane.scrollTop += inner.top - outer.top - outer.height / 3;
  }
  if (element instanceof SVGElement && (inner.left < outer.left || inner.right > outer.right)) {
    pane.scrollLeft += inner.left - outer.left - (outer.width - inner.width) / 2;
  }
}
