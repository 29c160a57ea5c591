//! Tells apart binaries that share a file name, and functions that a JIT compiled more than once.
//!
//! The first are written `app@1f0c93ab`, by the start of the build ID, or `app@2` if there is none.
//! Those that share a build ID too go by their digests. The second are written `fib#2`. A name that nothing shares gets no mark.

use std::cell::Cell;
use std::ops::Range;
use std::rc::{Rc, Weak};

use foldhash::HashMap;

use super::reference::Description;
use crate::binary::{Binary, BinaryKind};
use crate::model::{FileOffset, Vaddr};

/// How many digits of a build ID are shown, and how many must be typed.
const SHOWN_DIGITS: usize = 8;
const LEAST_DIGITS: usize = 4;

/// For each file name, how many binaries have had it. Those binaries own the count.
#[derive(Default)]
pub(crate) struct FileNames(HashMap<String, Weak<Cell<u32>>>);

/// A binary's place among those with its file name.
#[derive(Default)]
pub(crate) struct Namesake {
    count: Rc<Cell<u32>>,
    number: u32,
    /// Shared by the binaries that have both its file name and its build ID.
    twins: Rc<Cell<u32>>,
}

/// The number of each generated function among those of its name, if there are several.
pub(crate) type Compilations = HashMap<Range<FileOffset>, Option<u32>>;

impl FileNames {
    pub(crate) fn add(&mut self, description: &Description) -> Namesake {
        if matches!(description.kind, BinaryKind::Generated | BinaryKind::Vdso) {
            return Namesake::default();
        }
        let name = description.short_name();
        let count = self.count(name.to_owned());
        let twins = description
            .build_id
            .map(|id| self.count(format!("{name}/{id}")));
        Namesake {
            number: count.get(),
            count,
            twins: twins.unwrap_or_default(),
        }
    }

    fn count(&mut self, name: String) -> Rc<Cell<u32>> {
        let known = self.0.entry(name).or_default();
        let count = known.upgrade().unwrap_or_default();
        *known = Rc::downgrade(&count);
        count.update(|it| it + 1);
        count
    }

    pub(crate) fn forget_unused(&mut self) {
        self.0.retain(|_, count| count.strong_count() != 0);
    }
}

/// Splits `fib#2` into the name and the number of the compilation.
pub(crate) fn split_compilation(text: &str) -> (&str, Option<u32>) {
    let split = text.rsplit_once('#');
    let split = split.and_then(|(name, number)| Some((name.trim(), number.parse().ok()?)));
    split.map_or((text, None), |(name, number)| (name, Some(number)))
}

impl Binary {
    /// If another binary has the same file name, this one's build ID, digest or number: the first
    /// that tells them apart.
    pub(crate) fn build(&self) -> Option<String> {
        let Namesake {
            count,
            number,
            twins,
        } = &self.namesake;
        let digest = self.description.digest;
        let digest = digest.filter(|_| Rc::strong_count(twins) > 1);
        (Rc::strong_count(count) > 1).then(|| match (digest, self.build_id()) {
            (Some(digest), _) => digest.to_string(),
            (_, Some(id)) => id.to_string(),
            _ => number.to_string(),
        })
    }

    /// What to put after its name to tell it from its namesakes, as `@1f0c93ab`. It may be empty.
    pub(crate) fn build_mark(&self) -> String {
        let mark = |build| format!("@{build:.SHOWN_DIGITS$}");
        self.build().map(mark).unwrap_or_default()
    }

    /// Whether `typed`, which followed an `@`, stands for this build.
    pub(crate) fn is_build(&self, typed: &str) -> bool {
        match self.build_id() {
            Some(id) => {
                let mut marks = self.build().into_iter().chain([id.to_string()]);
                typed.len() >= LEAST_DIGITS && marks.any(|it| it.starts_with(&typed.to_lowercase()))
            }
            None => typed.parse() == Ok(self.namesake.number),
        }
    }

    /// If a JIT compiled several functions with the name of the one at `offset`, its number among
    /// them, from 1. A jitdump gives the order of time, and a perf map that of addresses.
    pub(crate) fn compilation(&self, offset: FileOffset) -> Option<u32> {
        let symbol = self.is_generated().then(|| self.symbol(offset).ok())??;
        let mut known = self.compilations.borrow_mut();
        if !known.contains_key(&symbol.range) {
            *known = self.number_compilations();
        }
        *known.entry(symbol.range.clone()).or_default()
    }

    fn number_compilations(&self) -> Compilations {
        let symbols = Vec::from_iter(self.symbols());
        let mut by_name = HashMap::<&str, Vec<_>>::default();
        for symbol in &symbols {
            by_name.entry(&symbol.name).or_default().push(&symbol.range);
        }
        let mut numbers = Compilations::default();
        for mut ranges in by_name.into_values() {
            // A perf map lists a function twice if a later one has replaced its middle.
            ranges.dedup();
            let is_shared = ranges.len() > 1;
            for (range, number) in ranges.into_iter().zip(1..) {
                numbers.insert(range.clone(), is_shared.then_some(number));
            }
        }
        numbers
    }

    /// Every place that has had an address. A JIT can put several functions there in turn.
    pub(crate) fn offsets_of(&self, vaddr: Vaddr) -> Vec<FileOffset> {
        match self.jit_dump() {
            Some(dump) => dump.offsets(vaddr).collect(),
            None if !self.has_file_offsets() => vec![FileOffset(vaddr.0)],
            None => self.offset(vaddr).into_iter().collect(),
        }
    }
}
