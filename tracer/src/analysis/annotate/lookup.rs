//! Works out which function a user means.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::rc::Rc;

use super::Function;
use crate::binary::{Binary, Symbol};
use crate::model::Vaddr;
use crate::process::{Place, Symbolizer};
use crate::profile::Profile;
use crate::refine::names_file;

/// A function that a name may stand for.
#[derive(Clone, Debug)]
pub struct Candidate {
    /// Where it is.
    pub function: Function,
    /// Its name, with the parameters of a C++ function. Untrusted.
    pub name: String,
    /// `BINARY+0xADDRESS`, which [`find`] takes too. Untrusted.
    pub address: String,
    /// The branches that were taken from it.
    pub branches: u64,
    /// The samples that landed in it.
    pub samples: u64,
}

impl Candidate {
    /// Whether the profile has seen it run.
    pub fn ran(&self) -> bool {
        self.branches != 0 || self.samples != 0
    }
}

/// What a search gave, hottest first.
#[derive(Debug)]
pub enum Found {
    /// The functions of exactly that name or at that address. There is at least one.
    Exact(Vec<Candidate>),
    /// There are none, and these have it in their names, in any letter case.
    Partial(Vec<Candidate>),
}

/// Searches the binaries that `dso` names, or all. `wanted` is a name, or an address in any of the
/// forms that reports and samples print: `0x1139`, `gzip+0x1139`, `main+0x9`, `main+0x9 (gzip)` or
/// `main+9`.
pub fn find(profile: &Profile, symbolizer: &Symbolizer, wanted: &str, dso: Option<&str>) -> Found {
    let (wanted, home) = split_binary(wanted.trim(), symbolizer);
    let is_named = |binary: &&Rc<Binary>| {
        let mut names = dso.iter().chain(&home);
        names.all(|name| names_file(name, binary.name()))
    };
    let binaries = Vec::from_iter(symbolizer.binaries().filter(is_named));
    let (name, address) = split_address(wanted);
    let fragment = name.to_lowercase();
    let (mut exact, mut partial) = (BTreeSet::new(), BTreeSet::new());
    for binary in binaries {
        if let Some(address) = address
            && (name.is_empty() || names_file(name, binary.name()))
            && let Ok(offset) = binary.offset(Vaddr(address))
        {
            let binary = binary.id();
            exact.extend(Function::at(symbolizer, Place { binary, offset }));
        }
        for symbol in binary.symbols().filter(|_| !name.is_empty()) {
            let function = Function::new(binary.id(), symbol.range.clone());
            let reaches = |off| off < function.end.0 - function.start.offset.0;
            if symbol.is_called(name) && address.is_none_or(reaches) {
                exact.insert(function);
            } else if symbol.name.to_lowercase().contains(&fragment) {
                partial.insert((function, symbol.signature()));
            }
        }
    }
    let ranked = |functions: Vec<(Function, String)>| {
        let describe = |(function, name)| candidate(profile, symbolizer, function, name);
        let mut candidates = Vec::from_iter(functions.into_iter().map(describe));
        candidates.dedup_by_key(|it| it.function);
        candidates.sort_by_key(|it| Reverse((it.branches, it.samples)));
        candidates
    };
    if exact.is_empty() {
        return Found::Partial(ranked(partial.into_iter().collect()));
    }
    let named = |function: Function| {
        let Place { binary, offset } = function.start;
        let symbol = symbolizer.binary(binary).symbol(offset);
        let name = symbol.as_deref().map(Symbol::signature);
        (function, name.unwrap_or_default())
    };
    Found::Exact(ranked(exact.into_iter().map(named).collect()))
}

/// Splits off a trailing `(BINARY)`, unless that is the parameter list of a C++ function.
fn split_binary<'a>(wanted: &'a str, symbolizer: &Symbolizer) -> (&'a str, Option<&'a str>) {
    let is_mapped = |name| symbolizer.binaries().any(|it| names_file(name, it.name()));
    match wanted.strip_suffix(')').and_then(|it| it.rsplit_once(" (")) {
        Some((place, binary)) if is_mapped(binary) => (place.trim(), Some(binary)),
        _ => (wanted, None),
    }
}

fn split_address(wanted: &str) -> (&str, Option<u64>) {
    let (name, number) = wanted.rsplit_once('+').unwrap_or(("", wanted));
    let number = number.trim().to_ascii_lowercase();
    let address = match number.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => number.parse().ok().filter(|_| !name.is_empty()),
    };
    match address {
        Some(address) => (name.trim(), Some(address)),
        None => (wanted, None),
    }
}

fn candidate(
    profile: &Profile,
    symbolizer: &Symbolizer,
    function: Function,
    name: String,
) -> Candidate {
    let binary = symbolizer.binary(function.start.binary);
    let (branches, samples) = function.activity(profile);
    let address = match binary.vaddr(function.start.offset) {
        Ok(Vaddr(vaddr)) => format!("{}+{vaddr:#x}", binary.short_name()),
        Err(_) => binary.short_name().to_owned(),
    };
    Candidate {
        function,
        name,
        address,
        branches,
        samples,
    }
}
