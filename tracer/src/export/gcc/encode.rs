//! The bytes of GCC's profile. Numbers are little-endian, and names are indexes into a table.
//!
//! GCC 12 to 15 read version 2 of the format. GCC 16 reads version 3, which adds a summary of the
//! counts, a source file for each name, and the time at which each function first ran.

use std::collections::BTreeMap;

use super::{Instance, Name, Position};

const MAGIC: u32 = u32::from_be_bytes(*b"gcda");
const SUMMARY_TAG: u32 = 0xa800_0000;
const NAMES_TAG: u32 = 0xaa00_0000;
const FUNCTIONS_TAG: u32 = 0xac00_0000;
const MODULES_TAG: u32 = 0xae00_0000;
/// The kind of histogram that lists the targets of a call.
const CALL_TARGETS: u32 = 7;
/// A name with this file is matched in every file.
const UNKNOWN_FILE: u32 = u32::MAX;
/// The shares of all executions, in millionths, that the summary tells the coldest line of.
const CUTOFFS: [u32; 16] = [
    10_000, 100_000, 200_000, 300_000, 400_000, 500_000, 600_000, 700_000, 800_000, 900_000,
    950_000, 990_000, 999_000, 999_900, 999_990, 999_999,
];

pub(super) fn file(
    names: &BTreeMap<String, Name>,
    functions: &BTreeMap<Name, Instance>,
    is_version_3: bool,
) -> Vec<u8> {
    let mut names = Vec::from_iter(names);
    names.sort_by_key(|(_, index)| **index);
    let mut table = Encoder::default();
    // The list of source files is empty.
    table.words(is_version_3.then_some(0));
    table.words([names.len() as u32]);
    for (name, _) in names {
        table.words([name.len() as u32 + 1]);
        table.0.extend(name.bytes().chain([0]));
        table.words(is_version_3.then_some(UNKNOWN_FILE));
    }
    let mut bodies = Encoder::default();
    bodies.words([functions.len() as u32]);
    for (&name, function) in functions {
        bodies.counters([function.entries]);
        // A time of zero is unknown.
        bodies.counters(is_version_3.then_some(0));
        bodies.instance(name, function);
    }
    let mut file = Encoder::default();
    file.words([MAGIC, if is_version_3 { 3 } else { 2 }, 0]);
    if is_version_3 {
        file.summary(functions);
    }
    file.section(NAMES_TAG, &table.0);
    file.section(FUNCTIONS_TAG, &bodies.0);
    file.section(MODULES_TAG, &0_u32.to_le_bytes());
    file.0
}

#[derive(Default)]
struct Encoder(Vec<u8>);

impl Encoder {
    fn words(&mut self, words: impl IntoIterator<Item = u32>) {
        self.0.extend(words.into_iter().flat_map(u32::to_le_bytes));
    }

    fn counters(&mut self, counts: impl IntoIterator<Item = u64>) {
        self.0.extend(counts.into_iter().flat_map(u64::to_le_bytes));
    }

    fn section(&mut self, tag: u32, content: &[u8]) {
        self.words([tag, content.len() as u32]);
        self.0.extend(content);
    }

    fn summary(&mut self, functions: &BTreeMap<Name, Instance>) {
        let (mut counts, mut pending) = (Vec::new(), Vec::from_iter(functions.values()));
        while let Some(instance) = pending.pop() {
            counts.extend(instance.lines.values().map(|line| line.count));
            pending.extend(instance.inlined.values());
        }
        counts.sort_unstable_by(|a, b| b.cmp(a));
        let total = counts.iter().copied().fold(0, u64::saturating_add);
        let most_entries = functions.values().map(|it| it.entries).max();
        self.words([SUMMARY_TAG]);
        let largest = [counts.first().copied(), most_entries].map(|it| it.unwrap_or(0));
        self.counters([total].into_iter().chain(largest));
        self.counters([counts.len(), functions.len(), CUTOFFS.len()].map(|it| it as u64));
        let (mut sum, mut taken, mut coldest) = (0, 0, 0);
        for cutoff in CUTOFFS {
            while sum < u128::from(total) * u128::from(cutoff) / 1_000_000 {
                coldest = counts[taken];
                (sum, taken) = (sum + u128::from(coldest), taken + 1);
            }
            self.words([cutoff]);
            self.counters([coldest, taken as u64]);
        }
    }

    fn instance(&mut self, name: Name, instance: &Instance) {
        let word = |(line, block): Position| u32::from(line) << 16 | u32::from(block);
        let Instance { lines, inlined, .. } = instance;
        self.words([name, lines.len() as u32, inlined.len() as u32]);
        for (&position, line) in lines {
            self.words([word(position), line.callees.len() as u32]);
            self.counters([line.count]);
            for (&callee, &count) in &line.callees {
                self.words([CALL_TARGETS]);
                self.counters([callee.into(), count]);
            }
        }
        for (&(position, name), instance) in inlined {
            self.words([word(position)]);
            self.instance(name, instance);
        }
    }
}
