// The page's addresses: `#VIEW?PARAMETERS`, and for code `#code/NAME+0xOFFSET` or
// `#calls/NAME`. They are made of names, never of ranks, so they hold in any page of the same
// program.

/** What can tell functions of one name apart. Those that outlast a new build come first. */
const QUALIFIERS = ["binary", "signature", "path", "start", "build", "offset"];

const encode = (text) =>
  encodeURIComponent(text.toWellFormed?.() ?? text).replace(
    /%(3A|2C|40|5B|5D)/g,
    decodeURIComponent,
  );

function address(view, parameters = {}) {
  const pairs = Object.entries(parameters).flatMap(([key, values]) =>
    [values]
      .flat()
      .filter((it) => !isAbsent(it) && it !== "")
      .map((it) => `${key}=${encode(String(it))}`),
  );
  return `#${view}${pairs.length ? "?" : ""}${pairs.join("&")}`;
}

function parseAddress(hash) {
  const [, view, path, query] = /^#?([^/?]*)\/?([^?]*)\??(.*)$/s.exec(hash);
  const [, encoded, offset] = /^(.*?)(?:\+(0x[0-9a-f]+|\d+))?$/is.exec(path);
  let name = encoded;
  try {
    name = decodeURIComponent(encoded);
  } catch {
    // A name that was typed with a bare % stands for itself.
  }
  const at = offset && `0x${BigInt(offset).toString(16)}`;
  // A + in a C++ name is not a space.
  const parameters = new URLSearchParams(query.replaceAll("+", "%2B"));
  return { view: view.toLowerCase(), name, at, parameters };
}

/** The functions that a name can mean. With an offset, a binary's name means its nameless code. */
function functionsCalled(run, name, at) {
  const named =
    run.byName.get(name) ??
    run.byName.get(name.trim()) ??
    run.functions.filter((fn) => fn.signature === name);
  if (!at) return named;
  const [nameless, number] = [run.namelessByBinary.get(name) ?? [], BigInt(at)];
  const holders = nameless.filter((fn) => holds(fn, number));
  const isHeld = (rest) => holders.some((it) => it.path === rest.path && it.build === rest.build);
  return [
    ...named.filter((fn) => !fn.nameless),
    ...holders,
    ...nameless.filter((fn) => !fn.start && !isHeld(fn)),
  ];
}

const qualifierOf = (fn, key) => fn[key] ?? "none";
const isQualified = (fn, parameters) =>
  QUALIFIERS.every((key) => !parameters.has(key) || parameters.get(key) === qualifierOf(fn, key));

/** The fewest qualifiers that single a function out from its namesakes. */
function qualifiers(fn, namesakes) {
  const chosen = {};
  for (const key of QUALIFIERS) {
    const left = namesakes.filter((it) => it[key] === fn[key]);
    if (left.length < namesakes.length) chosen[key] = qualifierOf(fn, key);
    namesakes = left;
  }
  return chosen;
}

/** The address of a site or, without `at`, of a function. */
function codeAddress({ fn, at }, view = "code") {
  const name = at && fn.nameless ? fn.binary : fn.name;
  const path = `${fn.run.prefix}${view}/${encode(name)}${at ? `+${at}` : ""}`;
  return address(path, qualifiers(fn, functionsCalled(fn.run, name, at)));
}
