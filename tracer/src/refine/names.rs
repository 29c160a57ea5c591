//! Works out which code the names given to `--dso` and `--symbol` stand for.

use std::ops::Range;
use std::path::Path;

use foldhash::HashMap;
use rangemap::RangeSet;

use crate::binary::{BinaryId, Symbol, kernel};
use crate::model::{FileOffset, RuntimeAddr};
use crate::process::Mapped;

/// Past this many binaries the answers are worked out afresh, so that they do not pile up.
const MAX_REMEMBERED: usize = 4096;

#[derive(Debug)]
struct Wanted {
    name: String,
    matched: bool,
}

/// How much of one binary is wanted.
#[derive(Debug)]
enum Coverage {
    Nothing,
    Everything,
    Ranges(RangeSet<FileOffset>),
    /// Generated code, whose names are not all known yet.
    ByName,
}

/// Code is wanted if it is in one of the binaries and one of the symbols. An empty list allows any.
#[derive(Debug)]
pub struct NameFilter {
    /// Each with the path that it leads to from here, as a mapping would give it.
    dsos: Vec<(Wanted, Option<String>)>,
    symbols: Vec<Wanted>,
    coverage: HashMap<(BinaryId, u64), Coverage>,
}

impl NameFilter {
    pub fn new(dsos: &[String], symbols: &[String]) -> Self {
        let wanted = |name: &String| Wanted {
            name: name.clone(),
            matched: false,
        };
        let real_path = |name| Some(Path::new(name).canonicalize().ok()?.to_str()?.to_owned());
        Self {
            dsos: dsos
                .iter()
                .map(|name| (wanted(name), real_path(name)))
                .collect(),
            symbols: symbols.iter().map(wanted).collect(),
            coverage: HashMap::default(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.dsos.is_empty() && self.symbols.is_empty()
    }

    pub fn wants(&mut self, mapped: &Mapped, addr: RuntimeAddr) -> bool {
        let offset = mapped.place(addr).offset;
        match self.coverage(mapped) {
            Coverage::Nothing => false,
            Coverage::Everything => true,
            Coverage::Ranges(ranges) => ranges.contains(&offset),
            Coverage::ByName => mapped
                .binary()
                .symbol(offset)
                .is_ok_and(|symbol| tick(&mut self.symbols, &symbol)),
        }
    }

    /// The parts of a mapping that may be wanted, in order.
    pub fn ranges(&mut self, mapped: &Mapped, all: Range<RuntimeAddr>) -> Vec<Range<RuntimeAddr>> {
        let shown = mapped.place(all.start).offset..mapped.place(all.end).offset;
        match self.coverage(mapped) {
            Coverage::Everything | Coverage::ByName => vec![all],
            Coverage::Ranges(ranges) if !shown.is_empty() => ranges
                .overlapping(&shown)
                .map(|range| {
                    mapped.address(range.start.max(shown.start))
                        ..mapped.address(range.end.min(shown.end))
                })
                .collect(),
            _ => Vec::new(),
        }
    }

    /// Looks for the names in a binary, whether or not it is ever sampled.
    pub fn survey(&mut self, mapped: &Mapped) {
        let dsos = self.dsos.iter().map(|(wanted, _)| wanted);
        if dsos.chain(&self.symbols).any(|wanted| !wanted.matched) && !mapped.binary().is_kernel() {
            self.coverage(mapped);
        }
    }

    /// A message for each name that has matched nothing.
    pub fn unmatched(&self) -> Vec<String> {
        let dsos = self
            .dsos
            .iter()
            .map(|(wanted, _)| (wanted, "--dso", "mapped file"));
        let symbols = self
            .symbols
            .iter()
            .map(|wanted| (wanted, "--symbol", "function"));
        let unmatched = dsos.chain(symbols).filter(|(wanted, ..)| !wanted.matched);
        unmatched
            .map(|(wanted, flag, what)| {
                format!(
                    "{flag} {} matched no {what}: give a whole name, in its own letter case",
                    wanted.name
                )
            })
            .collect()
    }

    fn coverage(&mut self, mapped: &Mapped) -> &Coverage {
        if self.coverage.len() > MAX_REMEMBERED {
            self.coverage.clear();
        }
        let binary = mapped.binary();
        self.coverage
            .entry((binary.id(), mapped.path_hash()))
            .or_insert_with(|| {
                let mut is_named = self.dsos.is_empty();
                for (wanted, real_path) in &mut self.dsos {
                    let is_module = binary.is_kernel()
                        && kernel::module_name(mapped.path()) == kernel::module_name(&wanted.name);
                    if is_module
                        || names_file(&wanted.name, mapped.path())
                        || real_path.as_deref() == Some(mapped.path())
                    {
                        (wanted.matched, is_named) = (true, true);
                    }
                }
                if !is_named {
                    Coverage::Nothing
                } else if self.symbols.is_empty() {
                    Coverage::Everything
                } else if !binary.has_file_offsets() {
                    Coverage::ByName
                } else {
                    let wanted = binary
                        .symbols()
                        .filter(|symbol| tick(&mut self.symbols, symbol));
                    Coverage::Ranges(wanted.map(|symbol| symbol.range.clone()).collect())
                }
            })
    }
}

/// Ticks off the names that a symbol answers to, and says whether there are any.
fn tick(names: &mut [Wanted], symbol: &Symbol) -> bool {
    let matching = names
        .iter_mut()
        .filter(|wanted| symbol.is_called(&wanted.name) || is_part_of(&symbol.name, &wanted.name));
    matching.map(|wanted| wanted.matched = true).count() > 0
}

/// Whether `name` is a piece or copy that the compiler made of `function`, as `sort.cold` is.
fn is_part_of(name: &str, function: &str) -> bool {
    const SUFFIXES: [&str; 6] = ["cold", "part", "isra", "constprop", "lto_priv", "llvm"];
    let suffix = name
        .strip_prefix(function)
        .and_then(|rest| rest.strip_prefix('.')?.split('.').next());
    suffix.is_some_and(|suffix| SUFFIXES.contains(&suffix))
}

/// Whether `name` is the path, its last part, or a library's name short of its version.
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
