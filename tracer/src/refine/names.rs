//! Works out which code the names given to `--dso` and `--symbol` stand for.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use foldhash::HashMap;
use rangemap::RangeSet;

use crate::binary::{Binary, NamePattern, Symbol, module_name, split_compilation};
use crate::model::{FileOffset, RuntimeAddr};
use crate::process::Mapped;

/// The cache of answers is emptied when it has this many binaries, so that it stays small.
const MAX_REMEMBERED: usize = 4096;

/// A name that the user gave, and whether anything has matched it yet.
#[derive(Debug)]
struct GivenName {
    name: String,
    matched: bool,
}

/// A name that was given to `--symbol`.
#[derive(Debug)]
struct GivenFunction {
    given: GivenName,
    pattern: NamePattern,
    /// The number in `fib#2`.
    compilation: Option<u32>,
}

/// How much of one binary is wanted.
#[derive(Debug)]
enum WantedPart {
    Nothing,
    Everything,
    Ranges(RangeSet<FileOffset>),
    /// Generated code, whose names are not all known yet.
    ByName,
}

/// Code is wanted if it is in one of the binaries and one of the symbols. An empty list allows any.
#[derive(Debug)]
pub(crate) struct NameFilter {
    /// Each name comes with its canonical path, if it is a file here. Mappings show that path.
    dsos: Vec<(GivenName, Option<String>)>,
    symbols: Vec<GivenFunction>,
    /// The cache of answers, by binary and by the hash of the path that it was mapped from.
    wanted_parts: HashMap<u64, WantedPart>,
}

impl NameFilter {
    pub(crate) fn new(dsos: &[String], symbols: &[String]) -> Self {
        let given = |name: &String| GivenName {
            name: name.clone(),
            matched: false,
        };
        let real_path = |name| Some(Path::new(name).canonicalize().ok()?.to_str()?.to_owned());
        let function = |name: &String| {
            let (function, compilation) = split_compilation(name);
            GivenFunction {
                given: given(name),
                pattern: NamePattern::new(function),
                compilation,
            }
        };
        Self {
            dsos: dsos
                .iter()
                .map(|name| (given(name), real_path(name)))
                .collect(),
            symbols: symbols.iter().map(function).collect(),
            wanted_parts: HashMap::default(),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.dsos.is_empty() && self.symbols.is_empty()
    }

    pub(crate) fn wants(&mut self, mapped: &Mapped, addr: RuntimeAddr) -> bool {
        let offset = mapped.place(addr).offset;
        match self.wanted_part(mapped) {
            WantedPart::Nothing => false,
            WantedPart::Everything => true,
            WantedPart::Ranges(ranges) => ranges.contains(&offset),
            WantedPart::ByName => mapped
                .binary()
                .symbol(offset)
                .is_ok_and(|symbol| match_names(&mut self.symbols, mapped.binary(), &symbol)),
        }
    }

    /// Whether the function itself has one of the names, and not only code that was inlined in it.
    pub(crate) fn has_symbol(&mut self, binary: &Binary, symbol: &Symbol) -> bool {
        match_names(&mut self.symbols, binary, symbol)
    }

    /// The parts of a mapping that may be wanted, in order.
    pub(crate) fn ranges(
        &mut self,
        mapped: &Mapped,
        all: Range<RuntimeAddr>,
    ) -> Vec<Range<RuntimeAddr>> {
        // A jitdump's functions come to lie in anonymous memory.
        let names_dump = |(given, _): &(GivenName, _)| given.name.ends_with(".dump");
        if !mapped.binary().has_file_offsets() && self.dsos.iter().any(names_dump) {
            return vec![all];
        }
        let shown = mapped.place(all.start).offset..mapped.place(all.end).offset;
        match self.wanted_part(mapped) {
            WantedPart::Everything | WantedPart::ByName => vec![all],
            WantedPart::Ranges(ranges) if !shown.is_empty() => ranges
                .overlapping(&shown)
                .map(|range| {
                    mapped.address(range.start.max(shown.start))
                        ..mapped.address(range.end.min(shown.end))
                })
                .collect(),
            _ => Vec::new(),
        }
    }

    /// Looks for the names in a newly mapped binary, so that a name is not reported as unmatched
    /// only because its code was never sampled.
    pub(crate) fn look_for_names(&mut self, mapped: &Mapped) {
        let dsos = self.dsos.iter().map(|(given, _)| given);
        let symbols = self.symbols.iter().map(|it| &it.given);
        if dsos.chain(symbols).any(|given| !given.matched) && !mapped.binary().is_kernel() {
            self.wanted_part(mapped);
        }
    }

    /// A message for each name that has matched nothing.
    pub(crate) fn unmatched(&self) -> Vec<String> {
        let dsos = self
            .dsos
            .iter()
            .map(|(given, _)| (given, "--dso", "mapped file"));
        let symbols = self
            .symbols
            .iter()
            .map(|it| (&it.given, "--symbol", "function"));
        let unmatched = dsos.chain(symbols).filter(|(given, ..)| !given.matched);
        unmatched
            .map(|(given, flag, what)| {
                format!(
                    "{flag} {} matched no {what}: give a whole name, in its own letter case",
                    given.name
                )
            })
            .collect()
    }

    fn wanted_part(&mut self, mapped: &Mapped) -> &WantedPart {
        if self.wanted_parts.len() > MAX_REMEMBERED {
            self.wanted_parts.clear();
        }
        let binary = mapped.binary();
        self.wanted_parts
            .entry(mapped.identity())
            .or_insert_with(|| {
                let mut is_named = self.dsos.is_empty();
                for (given, real_path) in &mut self.dsos {
                    let is_module = binary.is_kernel()
                        && module_name(mapped.path()) == module_name(&given.name);
                    if is_module
                        || names_mapped(&given.name, mapped.path(), binary)
                        || real_path.as_deref() == Some(mapped.path())
                    {
                        (given.matched, is_named) = (true, true);
                    }
                }
                if !is_named {
                    WantedPart::Nothing
                } else if self.symbols.is_empty() {
                    WantedPart::Everything
                } else if binary.is_generated() {
                    WantedPart::ByName
                } else {
                    WantedPart::Ranges(named_code(&mut self.symbols, binary))
                }
            })
    }
}

/// The code of the named functions in a binary, wherever they were inlined too.
fn named_code(names: &mut [GivenFunction], binary: &Binary) -> RangeSet<FileOffset> {
    let may_match = |name: &str| names.iter().any(|it| name.contains(it.pattern.keyword()));
    let inlined = binary.inlined_calls(&may_match).into_iter().map(Arc::new);
    let symbols = binary.symbols().chain(inlined);
    let named = symbols.filter(|symbol| match_names(names, binary, symbol));
    let ranges = named.map(|symbol| symbol.range.clone());
    ranges.filter(|range| !range.is_empty()).collect()
}

/// Marks the names that match a symbol, and returns whether there are any.
fn match_names(names: &mut [GivenFunction], binary: &Binary, symbol: &Symbol) -> bool {
    let original = original_of(&symbol.name);
    let matching = names.iter_mut().filter(|it| {
        let is_named = it.pattern.matches(symbol)
            || original.is_some_and(|name| it.pattern.matches_name(name));
        let is_compilation = |number| binary.compilation(symbol.range.start).unwrap_or(1) == number;
        is_named && it.compilation.is_none_or(is_compilation) || symbol.name == it.given.name
    });
    matching.map(|it| it.given.matched = true).count() > 0
}

/// The function that the compiler made a piece or copy of, as `sort` is for `sort.cold`.
fn original_of(name: &str) -> Option<&str> {
    const SUFFIXES: [&str; 6] = ["cold", "part", "isra", "constprop", "lto_priv", "llvm"];
    let mut dots = name.match_indices('.').map(|(at, _)| at);
    let is_suffix = |word: &str| SUFFIXES.contains(&word);
    let end = dots.find(|at| name[at + 1..].split('.').next().is_some_and(is_suffix))?;
    Some(&name[..end])
}

/// Like [`names_file`], where `name` may also end in a build, as `app@1f0c93ab` does.
pub(crate) fn names_binary(name: &str, binary: &Binary) -> bool {
    names_mapped(name, binary.name(), binary)
}

/// Copies of one build have paths of their own, so `path` may not be the binary's name.
fn names_mapped(name: &str, path: &str, binary: &Binary) -> bool {
    let is_build = |(file, build)| binary.is_build(build) && names_file(file, path);
    names_file(name, path) || name.rsplit_once('@').is_some_and(is_build)
}

/// Whether `name` is the path, its last part, or a library's name without its version.
pub(super) fn names_file(name: &str, path: &str) -> bool {
    let path = path.strip_suffix(" (deleted)").unwrap_or(path);
    let file = path.rsplit('/').next().unwrap_or(path);
    name == path
        || file.strip_prefix(name).is_some_and(|rest| {
            rest.is_empty()
                || rest.starts_with(".so")
                || rest.starts_with('.') && name.contains(".so")
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_function_takes_in_the_compilers_copies_of_it() {
        for name in ["sort.cold", "sort.isra.0.cold", "sort.part.0"] {
            assert_eq!(original_of(name), Some("sort"), "{name}");
        }
        for name in ["sorted.cold", "sort.Ints", "sort@plt"] {
            assert_ne!(original_of(name), Some("sort"), "{name}");
        }
    }

    #[test]
    fn a_library_answers_to_its_short_names_only() {
        let answers = |name| names_file(name, "/usr/lib/libc.so.6");
        assert!(
            ["libc", "libc.so", "libc.so.6", "/usr/lib/libc.so.6"]
                .into_iter()
                .all(answers)
        );
        assert!(
            !["lib", "libc.s", "libc.so.60", "/lib/libc.so.6"]
                .into_iter()
                .any(answers)
        );
    }
}
