//! Works out which code the names given to `--dso` and `--symbol` stand for.

use std::ops::Range;
use std::path::Path;

use foldhash::HashMap;
use rangemap::RangeSet;

use crate::binary::{BinaryId, Symbol, kernel};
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
pub struct NameFilter {
    /// Each name comes with its canonical path, if it is a file here. Mappings show that path.
    dsos: Vec<(GivenName, Option<String>)>,
    symbols: Vec<GivenName>,
    /// The cache of answers, by binary and by the hash of the path that it was mapped from.
    wanted_parts: HashMap<(BinaryId, u64), WantedPart>,
}

impl NameFilter {
    pub fn new(dsos: &[String], symbols: &[String]) -> Self {
        let given = |name: &String| GivenName {
            name: name.clone(),
            matched: false,
        };
        let real_path = |name| Some(Path::new(name).canonicalize().ok()?.to_str()?.to_owned());
        Self {
            dsos: dsos
                .iter()
                .map(|name| (given(name), real_path(name)))
                .collect(),
            symbols: symbols.iter().map(given).collect(),
            wanted_parts: HashMap::default(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.dsos.is_empty() && self.symbols.is_empty()
    }

    pub fn wants(&mut self, mapped: &Mapped, addr: RuntimeAddr) -> bool {
        let offset = mapped.place(addr).offset;
        match self.wanted_part(mapped) {
            WantedPart::Nothing => false,
            WantedPart::Everything => true,
            WantedPart::Ranges(ranges) => ranges.contains(&offset),
            WantedPart::ByName => mapped
                .binary()
                .symbol(offset)
                .is_ok_and(|symbol| match_names(&mut self.symbols, &symbol)),
        }
    }

    /// The parts of a mapping that may be wanted, in order.
    pub fn ranges(&mut self, mapped: &Mapped, all: Range<RuntimeAddr>) -> Vec<Range<RuntimeAddr>> {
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
    pub fn look_for_names(&mut self, mapped: &Mapped) {
        let dsos = self.dsos.iter().map(|(given, _)| given);
        if dsos.chain(&self.symbols).any(|given| !given.matched) && !mapped.binary().is_kernel() {
            self.wanted_part(mapped);
        }
    }

    /// A message for each name that has matched nothing.
    pub fn unmatched(&self) -> Vec<String> {
        let dsos = self
            .dsos
            .iter()
            .map(|(given, _)| (given, "--dso", "mapped file"));
        let symbols = self
            .symbols
            .iter()
            .map(|given| (given, "--symbol", "function"));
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
            .entry((binary.id(), mapped.path_hash()))
            .or_insert_with(|| {
                let mut is_named = self.dsos.is_empty();
                for (given, real_path) in &mut self.dsos {
                    let is_module = binary.is_kernel()
                        && kernel::module_name(mapped.path()) == kernel::module_name(&given.name);
                    if is_module
                        || names_file(&given.name, mapped.path())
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
                    let given = binary
                        .symbols()
                        .filter(|symbol| match_names(&mut self.symbols, symbol));
                    WantedPart::Ranges(given.map(|symbol| symbol.range.clone()).collect())
                }
            })
    }
}

/// Marks the names that match a symbol, and returns whether there are any.
fn match_names(names: &mut [GivenName], symbol: &Symbol) -> bool {
    let matching = names
        .iter_mut()
        .filter(|given| symbol.is_called(&given.name) || is_part_of(&symbol.name, &given.name));
    matching.map(|given| given.matched = true).count() > 0
}

/// Whether `name` is a piece or copy that the compiler made of `function`, as `sort.cold` is.
fn is_part_of(name: &str, function: &str) -> bool {
    const SUFFIXES: [&str; 6] = ["cold", "part", "isra", "constprop", "lto_priv", "llvm"];
    let suffix = name
        .strip_prefix(function)
        .and_then(|rest| rest.strip_prefix('.')?.split('.').next());
    suffix.is_some_and(|suffix| SUFFIXES.contains(&suffix))
}

/// Whether `name` is the path, its last part, or a library's name without its version.
pub fn names_file(name: &str, path: &str) -> bool {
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
            assert!(is_part_of(name, "sort"), "{name}");
        }
        for name in ["sorted.cold", "sort.Ints", "sort@plt"] {
            assert!(!is_part_of(name, "sort"), "{name}");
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
