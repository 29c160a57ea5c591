//! Finds the functions that a name or an address stands for, by their symbols.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::rc::Rc;

use super::Function;
use crate::binary::{Binary, NamePattern, Symbol, plain_parts, split_compilation};
use crate::model::Vaddr;
use crate::process::{Place, Symbolizer};
use crate::profile::Profile;
use crate::refine::names_binary;

/// A function that a name may stand for.
#[derive(Clone, Debug)]
pub(crate) struct Candidate {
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
    /// Describes a function under `name`, or else under that of its symbol.
    pub(super) fn new(
        profile: &Profile,
        symbolizer: &Symbolizer,
        function: Function,
        name: Option<String>,
    ) -> Self {
        let Place { binary, offset } = function.start;
        let binary = symbolizer.binary(binary);
        let own_name = || Some(binary.symbol(offset).ok()?.signature());
        let compilation = binary.compilation(offset).map(|it| format!("#{it}"));
        let compilation = compilation.unwrap_or_default();
        let address = match binary.vaddr(offset) {
            Ok(Vaddr(vaddr)) => format!("+{vaddr:#x}{compilation}"),
            Err(_) if !binary.has_file_offsets() => format!("+{:#x}", offset.0),
            Err(_) => String::new(),
        };
        let (branches, samples) = function.activity(profile);
        Self {
            function,
            name: name.or_else(own_name).unwrap_or_default() + &compilation,
            address: format!("{}{}{address}", binary.short_name(), binary.build_mark()),
            branches,
            samples,
        }
    }

    /// Whether the profile has seen it run.
    pub(crate) fn ran(&self) -> bool {
        self.branches != 0 || self.samples != 0
    }
}

/// What a search gave, hottest first.
#[derive(Debug)]
pub(crate) enum Found {
    /// The functions of that name or at that address. There is at least one.
    Exact(Vec<Candidate>),
    /// There are none, and these have it in their names, in any letter case.
    Partial(Vec<Candidate>),
}

/// How well a function fits what the user typed, best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fit {
    /// Its whole name, or an address in it.
    Whole,
    /// Its name without some scopes, generic arguments or its trait.
    Shortened,
    /// Any other part of its name, in any letter case.
    Fragment,
}

/// What the user typed, taken apart.
pub(super) struct Query<'a> {
    pub binaries: Vec<&'a Rc<Binary>>,
    name: &'a str,
    pub pattern: NamePattern,
    fragment: String,
    pub address: Option<u64>,
    pub compilation: Option<u32>,
}

impl<'a> Query<'a> {
    pub(super) fn new(symbolizer: &'a Symbolizer, text: &'a str, dso: Option<&str>) -> Self {
        let (text, home) = split_binary(text.trim(), symbolizer);
        let is_named = |binary: &&Rc<Binary>| {
            let mut names = dso.iter().chain(&home);
            names.all(|name| names_binary(name, binary))
        };
        // Reports write `fib#2+0x9`, and the list of candidates `jit-7.dump+0x7f00#2`.
        let (text, last) = split_compilation(text);
        let (name, address) = split_address(text);
        let (name, first) = split_compilation(name);
        Self {
            binaries: symbolizer.binaries().filter(is_named).collect(),
            name,
            pattern: NamePattern::new(name),
            fragment: name.to_lowercase(),
            address,
            compilation: first.or(last),
        }
    }

    pub(super) fn fit(&self, symbol: &Symbol) -> Option<Fit> {
        let has_fragment = |name: &str| name.to_lowercase().contains(&self.fragment);
        let may_span_parts = self.fragment.contains("::") && symbol.name.contains('<');
        if symbol.is_called(self.name) {
            Some(Fit::Whole)
        } else if self.pattern.matches(symbol) {
            Some(Fit::Shortened)
        } else {
            let in_plain_name = || has_fragment(&plain_parts(&symbol.name).join("::"));
            (has_fragment(&symbol.name) || may_span_parts && in_plain_name())
                .then_some(Fit::Fragment)
        }
    }

    /// The functions of a binary that fit, with the name that fits if that is only a fragment.
    fn functions_in(
        &self,
        symbolizer: &Symbolizer,
        binary: &Binary,
    ) -> Vec<(Function, Fit, Option<String>)> {
        let mut found = Vec::new();
        if let Some(address) = self.address
            && (self.name.is_empty() || names_binary(self.name, binary))
        {
            for offset in binary.offsets_of(Vaddr(address)) {
                let binary = binary.id();
                let function = Function::at(symbolizer, Place { binary, offset });
                found.extend(function.map(|it| (it, Fit::Whole, None)));
            }
        }
        for symbol in binary.symbols().filter(|_| !self.name.is_empty()) {
            let function = Function::new(binary.id(), symbol.range.clone());
            let reaches = |off| off < function.end.0 - function.start.offset.0;
            match self.fit(&symbol) {
                None => {}
                Some(fit) if fit != Fit::Fragment && self.address.is_none_or(reaches) => {
                    found.push((function, fit, None));
                }
                Some(_) => found.push((function, Fit::Fragment, Some(symbol.signature()))),
            }
        }
        if let Some(number) = self.compilation {
            found.retain(|(it, ..)| binary.compilation(it.start.offset).unwrap_or(1) == number);
        }
        found
    }
}

/// Searches the binaries that `dso` names, or all. `wanted` is a name, or an address in any of the
/// forms that reports and samples print: `0x1139`, `gzip+0x1139`, `main+0x9`, `main+0x9 (gzip)` or
/// `main+9`. A name may lack its outer scopes, generic arguments and trait, as `Var::eval` does.
pub(crate) fn find(
    profile: &Profile,
    symbolizer: &Symbolizer,
    wanted: &str,
    dso: Option<&str>,
) -> Found {
    let query = Query::new(symbolizer, wanted, dso);
    let binaries = query.binaries.iter();
    let mut found = Vec::from_iter(binaries.flat_map(|it| query.functions_in(symbolizer, it)));
    // A function with aliases counts by the one that fits best.
    found.sort();
    found.dedup_by_key(|(function, ..)| *function);
    let mut by_fit = BTreeMap::<Fit, Vec<Candidate>>::new();
    for (function, fit, name) in found {
        let candidate = Candidate::new(profile, symbolizer, function, name);
        by_fit.entry(fit).or_default().push(candidate);
    }
    let ran = |fit| {
        by_fit
            .get(&fit)
            .is_some_and(|it| it.iter().any(Candidate::ran))
    };
    let best = [
        (Fit::Whole, ran(Fit::Whole)),
        (Fit::Shortened, ran(Fit::Shortened)),
        (Fit::Whole, true),
        (Fit::Shortened, !ran(Fit::Fragment)),
    ];
    let exact = best.into_iter().filter(|(_, counts)| *counts);
    let exact = exact.filter_map(|(fit, _)| by_fit.remove(&fit)).next();
    let ranked = |mut candidates: Vec<Candidate>| {
        candidates.sort_by_key(|it| Reverse((it.branches, it.samples)));
        candidates
    };
    match exact {
        Some(candidates) => Found::Exact(ranked(candidates)),
        None => Found::Partial(ranked(by_fit.into_values().flatten().collect())),
    }
}

/// Splits off a trailing `(BINARY)`, unless that is the parameter list of a C++ function.
fn split_binary<'a>(wanted: &'a str, symbolizer: &Symbolizer) -> (&'a str, Option<&'a str>) {
    let is_mapped = |name| symbolizer.binaries().any(|it| names_binary(name, it));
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
