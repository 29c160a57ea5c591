// What the tests' expressions use to look at a page. It runs before the page's own script.

const errors = [];
addEventListener("error", (event) => errors.push(event.error?.stack ?? event.message));
addEventListener("securitypolicyviolation", (event) => errors.push(event.blockedURI));

/** Waits for the events that a click or a key has queued, and for the frame after them. */
const settled = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));

const $$ = (selector) => [...document.querySelectorAll(selector)];
const $ = (selector) => $$(selector)[0];
const texts = (selector) => $$(selector).map((it) => it.textContent);
const named = (selector, text) => $$(selector).find((it) => it.textContent === text);
const cells = (title) => texts(`td[data-title="${title}"]`);
const says = (text) => $("main").textContent.includes(text);
const box = (element) => element.getBoundingClientRect();

/** The offsets of the chosen instructions, one for each listing. */
const chosen = () => $$(".row.selected").map((it) => it.dataset.at ?? it.textContent);

function isUncovered(element) {
  const { left, top, width, height } = box(element);
  return element.contains(document.elementFromPoint(left + width / 2, top + height / 2));
}

function pointAt(element) {
  if (!isUncovered(element)) element.scrollIntoView({ block: "center", inline: "center" });
  if (!isUncovered(element)) throw new Error(`${element.outerHTML} cannot be clicked`);
  const { left, top, width, height } = box(element);
  return [left + width / 2, top + height / 2];
}

/** The texts whose contrast with their background is under 4.5, by the formula of WCAG 2. */
function hardToRead() {
  const channels = (colour) => colour.match(/[\d.]+/g).map(Number);
  const linear = (value) => (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4);
  const luminance = (colour) => [0.2126, 0.7152, 0.0722].reduce((all, weight, index) => all + weight * linear(channels(colour)[index] / 255), 0.05);
  const backgroundOf = (element) => {
    const colour = getComputedStyle(element).backgroundColor;
    return channels(colour)[3] === 0 ? backgroundOf(element.parentElement) : colour;
  };
  const hasText = (element) => [...element.childNodes].some((it) => it instanceof Text && it.data.trim());
  const faint = $$("header *, main :not(svg *)").filter(hasText).filter((element) => {
    const ratio = luminance(getComputedStyle(element).color) / luminance(backgroundOf(element));
    return Math.max(ratio, 1 / ratio) < 4.5;
  });
  return faint.map((it) => it.textContent);
}

/** Follows every link that can be reached. Returns how many there are, and those that lead nowhere. */
async function crawl() {
  const [seen, dead] = [new Set(["#overview"]), []];
  for (const href of seen) {
    // Chromium ignores a flood of real navigations.
    history.replaceState(null, "", href);
    dispatchEvent(new HashChangeEvent("hashchange"));
    const offset = /\+(0x[0-9a-f]+)(\?|$)/.exec(href)?.[1];
    const missesItsLine = offset && $(".listing") && !chosen().some((it) => it === offset || it.startsWith("⋯"));
    if (location.hash !== href || missesItsLine || ["No such view", "No function of", "does not single"].some(says)) dead.push(href);
    for (const link of $$("a[href]:not(th a, .at)")) seen.add(link.getAttribute("href"));
  }
  return { links: seen.size, dead };
}
