//! The profile that GCC reads with `-fauto-profile`, from GCC 12 on.
//!
//! It counts source lines, each as its distance from the start of its function. A function holds
//! the functions that were inlined into it. A line that never ran is listed with zero, since GCC
//! would guess the count of one that is missing.

mod encode;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use foldhash::HashMap;

use super::BinaryCounts;
use crate::binary::{Binary, Compiler, InlineStacks, LineOffset};
use crate::model::{FileOffset, Vaddr};

/// GCC 12 writes discriminators, but looks a line up without one.
const GCC_WITH_DISCRIMINATORS: u32 = 13;
/// This version has a new format, and only the low byte of its discriminators is the block.
const GCC_16: u32 = 16;

/// An index into the table of names.
type Name = u32;
/// A line and its discriminator.
type Position = (LineOffset, u16);

/// Where each line of a function is in a later version of its source.
pub(crate) type MovedLines = HashMap<String, BTreeMap<LineOffset, LineOffset>>;

/// The build that will read the profile. The default is one like the recorded build.
#[derive(Default)]
pub(crate) struct Reader<'a> {
    /// Its version of GCC.
    pub version: Option<u32>,
    pub moved: Option<&'a MovedLines>,
}

/// A function, or one inlined copy of it.
#[derive(Default)]
struct Instance {
    /// How often it was called. Only a function that is not inlined has this count.
    entries: u64,
    lines: BTreeMap<Position, Line>,
    inlined: BTreeMap<(Position, Name), Instance>,
}

#[derive(Default)]
struct Line {
    /// How often its most executed instruction ran.
    count: u64,
    /// Whether that instruction starts a statement. Only if none does are the others counted, since
    /// the optimizer may have hoisted them into hotter code.
    is_statement: bool,
    callees: BTreeMap<Name, u64>,
}

struct Builder<'a> {
    binary: &'a Binary,
    stacks: &'a InlineStacks<'a>,
    /// The bits of a discriminator that the reader matches.
    mask: u32,
    moved: Option<&'a MovedLines>,
    names: BTreeMap<String, Name>,
    functions: BTreeMap<Name, Instance>,
}

/// Writes the profile. It fails if none of the executed code has source lines.
pub(crate) fn write(
    counts: &BinaryCounts,
    reader: &Reader,
    out: &mut impl Write,
) -> io::Result<()> {
    let (binary, stacks) = (counts.binary, &InlineStacks::new(counts.binary));
    let writer = version_of(counts, stacks);
    let version = reader.version.unwrap_or(writer);
    let mut builder = Builder {
        binary,
        stacks,
        mask: match (version, writer) {
            (..GCC_WITH_DISCRIMINATORS, _) => 0,
            (_, GCC_16..) => 0xff,
            _ => 0xffff,
        },
        moved: reader.moved,
        // GCC never finds a function whose name has the index 0.
        names: BTreeMap::from([(String::new(), 0)]),
        functions: BTreeMap::new(),
    };
    let executions = executions(counts);
    let ran = counts
        .ranges
        .keys()
        .filter_map(|it| whole_function(binary, binary.offset(it.0).ok()?));
    let ran = BTreeSet::from_iter(ran);
    let mut discriminators = BTreeMap::new();
    stacks.for_each_place(|offset, row| {
        let discriminator = row.discriminator() as u32;
        if whole_function(binary, offset).is_some_and(|it| ran.contains(&it))
            && let Ok(vaddr) = binary.vaddr(offset)
            && let Some(line) = builder.line(offset, discriminator)
        {
            let count = executions.range(..=vaddr).next_back().map_or(0, |it| *it.1);
            (line.is_statement, line.count) =
                (row.is_stmt(), count).max((line.is_statement, line.count));
            discriminators.insert(offset, discriminator);
        }
    });
    if builder.functions.is_empty() {
        return Err(io::Error::other(
            "the code that ran has no source lines: build it with -g",
        ));
    }
    for (&(from, to), tally) in &counts.branches {
        if let Some(to) = to
            && from.is_none_or(|from| counts.function(from) != counts.function(to))
        {
            let from = from.and_then(|it| binary.offset(it).ok());
            let block = |from| Some((from, *discriminators.range(..=from).next_back()?.1));
            builder.add_call(from.and_then(block), to, tally.count);
        }
    }
    let (names, functions) = (&builder.names, &builder.functions);
    out.write_all(&encode::file(names, functions, version >= GCC_16))
}

/// The version of the GCC that compiled the hottest code.
fn version_of(counts: &BinaryCounts, stacks: &InlineStacks) -> u32 {
    let mut weights = Vec::from_iter(counts.weights());
    weights.sort_by_key(|&(_, weight)| std::cmp::Reverse(weight));
    let mut producers = weights.iter().filter_map(|it| stacks.producer_at(it.0));
    let gcc = producers.find(|it| it.compiler == Compiler::Gcc);
    gcc.map_or(0, |it| it.version)
}

/// How often the code from each address up to the next one ran.
fn executions(counts: &BinaryCounts) -> BTreeMap<Vaddr, u64> {
    let mut steps = BTreeMap::<Vaddr, u64>::new();
    for (&(start, end), &count) in &counts.ranges {
        for (vaddr, change) in [
            (start.0, count),
            (end.0.saturating_add(1), count.wrapping_neg()),
        ] {
            let step = steps.entry(Vaddr(vaddr)).or_default();
            *step = step.wrapping_add(change);
        }
    }
    let mut sum = 0_u64;
    for step in steps.values_mut() {
        sum = sum.wrapping_add(*step);
        *step = sum;
    }
    steps
}

/// The name of the function at a place, which its cold part and its clones share.
fn whole_function(binary: &Binary, offset: FileOffset) -> Option<String> {
    Some(original(&binary.symbol(offset).ok()?.linkage_name).into())
}

/// GCC looks up a clone such as `parse.isra.0` under the name of its original.
fn original(linkage_name: &str) -> &str {
    linkage_name.split(['.', '\0']).next().unwrap_or_default()
}

impl Builder<'_> {
    fn name(&mut self, linkage_name: &str) -> Name {
        let next = self.names.len() as Name;
        let name = self.names.entry(original(linkage_name).into());
        *name.or_insert(next)
    }

    fn line(&mut self, place: FileOffset, mut discriminator: u32) -> Option<&mut Line> {
        let mut path = Vec::new();
        for frame in self.stacks.as_linked_at(place) {
            let (name, offset) = (frame.linkage_name.as_ref()?, frame.line_offset()?);
            let moved = self
                .moved
                .and_then(|it| it.get(name)?.get(&offset).copied());
            let position = (moved.unwrap_or(offset), (discriminator & self.mask) as u16);
            path.push((self.name(name), position));
            discriminator = frame.call_discriminator;
        }
        let (outermost, mut position) = path.pop()?;
        let mut instance = self.functions.entry(outermost).or_default();
        for (name, inner) in path.into_iter().rev() {
            instance = instance.inlined.entry((position, name)).or_default();
            position = inner;
        }
        Some(instance.lines.entry(position).or_default())
    }

    fn add_call(&mut self, from: Option<(FileOffset, u32)>, to: Vaddr, count: u64) -> Option<()> {
        let offset = self.binary.offset(to).ok()?;
        let symbol = self.binary.symbol(offset).ok()?;
        let is_piece = [".cold", ".part."].map(|it| symbol.linkage_name.contains(it));
        if symbol.range.start != offset || is_piece.contains(&true) {
            return None;
        }
        let callee = self.name(&self.stacks.as_linked_at(offset).pop()?.linkage_name?);
        self.functions.get_mut(&callee)?.entries += count;
        let (from, discriminator) = from?;
        *self
            .line(from, discriminator)?
            .callees
            .entry(callee)
            .or_default() += count;
        Some(())
    }
}
