// Shows the names of functions and sites, which in C++ and Rust can run to thousands of characters.

const LONG_NAME = 64;

/** A function's name, with what tells it from the others of that name in its binary. */
function functionLabel(fn) {
  if (fn.label) return fn.label;
  const namesakes = fn.run.byName.get(fn.name).filter((it) => it.binary === fn.binary);
  const { signature, path, start, offset } = qualifiers(fn, namesakes);
  const hasOtherBuild =
    fn.build && namesakes.some((it) => it.path === fn.path && it.build !== fn.build);
  const details = [path, start, hasOtherBuild && `@${fn.build.slice(0, 8)}`, offset]
    .filter(Boolean)
    .join(" ");
  fn.label = ((signature && fn.signature) || fn.name) + (details && ` [${details}]`);
  return fn.label;
}

/** The name of a site or a function in two pieces, of which the second is the offset. */
function nameParts({ fn, at }) {
  if (at && fn.nameless) return [fn.binary, `+${at}`];
  return [functionLabel(fn), at && at !== "0x0" ? `+${at}` : ""];
}

const fullName = (site) => nameParts(site).join("");

/** Drops the module paths inside angle brackets, and then the innermost brackets' contents. */
function abbreviate(name) {
  if (name.length <= LONG_NAME) return name;
  const tokens = name.match(/operator *(?:<=>|<<|>>|->|[<>])=?|->|[<>]|\w+::|\w+|./gs);
  const upTo = (deepest) => {
    let depth = 0;
    const shown = tokens.map((token) => {
      if (token === "<") return ++depth === deepest + 1 ? "<…" : depth <= deepest ? token : "";
      if (token === ">" && depth) return --depth <= deepest ? token : "";
      return depth > deepest || (depth && /^[a-z_]\w*::$/.test(token)) ? "" : token;
    });
    return shown.join("");
  };
  // In Rust's `<Type as Trait>::method` the outer brackets hold the name itself.
  const attempts = (name.startsWith("<") ? [3, 2, 1] : [3, 2, 1, 0]).map(upTo);
  return attempts.find((it) => it.length <= LONG_NAME) ?? attempts.at(-1);
}

/** Splits a name before its last part, which is the one to keep where room is short. */
function splitScope(name) {
  let [depth, last] = [0, 0];
  for (const { 0: token, index } of name.matchAll(/::(?![<{])|->|[<>()]/g)) {
    if (token === "::" && !depth) last = index;
    else if ("<(".includes(token)) depth++;
    else if (">)".includes(token)) depth = Math.max(0, depth - 1);
  }
  return [name.slice(0, last), name.slice(last)];
}

/** As many of a name's last parts as fit in some characters, and at least one. */
function dropScopes(name, room) {
  let [scope, kept] = splitScope(name);
  while (scope) {
    const [outer, part] = splitScope(scope);
    if (part.length + kept.length > room) break;
    [scope, kept] = [outer, part + kept];
  }
  return kept.replace(/^::/, "");
}

/** A link on one line. It gives up its scope first, then its name, and never its offset. */
function codeLink(site, href = codeAddress(site)) {
  const [name, offset] = nameParts(site);
  const [scope, last] = splitScope(abbreviate(name));
  return el(
    "a",
    { class: "name", href, title: `${name}${offset} in ${site.fn.binary}` },
    scope && el("span", { class: "scope" }, scope),
    el("span", { class: "last" }, last),
    offset && el("span", {}, offset),
  );
}

/** Within the function that is shown, the offset alone names a site. */
const nearLink = (site, fn) =>
  site.fn === fn ? el("a", { href: codeAddress(site) }, `+${site.at}`) : codeLink(site);

/** A name as people type it: `Var::eval` for `<Var as Node>::eval`, and `map::find` for `map<K, V>::find`. */
function plainName(name) {
  let plain = name.replace(/^<([\w:]+).* as .*?>::/, "$1::");
  for (let before; plain !== before; )
    [before, plain] = [plain, plain.replace(/(?:::)?<[^<>]*>/g, "")];
  return plain;
}

const nameText = (name) => (name.includes("<") ? `${name} ${plainName(name)}` : name).toLowerCase();

function searchText(site) {
  site.fn.searchText ??= `${nameText(functionLabel(site.fn))} ${site.fn.binary.toLowerCase()}`;
  return site.at ? `${site.fn.searchText} ${fullName(site).toLowerCase()}` : site.fn.searchText;
}

/** The functions that ran and match, in the order of their table. */
function functionsMatching(run, matches) {
  return (columnOf(run.ranking, "Function")?.values ?? []).filter((fn) =>
    matches(searchText({ fn })),
  );
}

/** For each function whose code the page holds, the hottest place where matching code was inlined. */
function inlinedMatching(run, matches) {
  const withCode = run.functions.filter((fn) => fn.code);
  return withCode.flatMap((fn) => {
    const ran = fn.code.blocks.filter((it) => it.heat != null).sort((a, b) => b.heat - a.heat);
    const line = ran
      .flatMap((it) => it.lines)
      .find(({ source }) => source?.within && matches(nameText(source.within)));
    return line ? { fn, at: line.at, remark: `has ${abbreviate(line.source.within)} inlined` } : [];
  });
}

function siteList(sites, most = 8, view = "code") {
  const remarkOn = ({ fn, remark }) => joined([fn.run.side, remark ?? fn.binary], ": ");
  const items = sites
    .slice(0, most)
    .map((site) =>
      el(
        "li",
        {},
        codeLink(site, codeAddress(site, view)),
        el("span", { class: "faint" }, remarkOn(site)),
      ),
    );
  return el(
    "ul",
    { class: "names" },
    items,
    sites.length > most && el("li", {}, `and ${count(sites.length - most)} more`),
  );
}

/** Follows the news that a search found nothing, since code can have run and yet not be in a view. */
function foundElsewhere(searchedRuns, matches) {
  const sites = searchedRuns.flatMap((run) => [
    ...functionsMatching(run, matches).map((fn) => ({ fn })),
    ...inlinedMatching(run, matches),
  ]);
  if (sites.length) return [aside("This code matches, and was seen to run:"), siteList(sites)];
  return aside(
    "No function's name in this profile matches. Code can still have run between samples, without a symbol, or inlined into another function.",
  );
}
