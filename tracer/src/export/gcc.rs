//! The profile that GCC 12 reads with `-fauto-profile`, which is version 2 of AutoFDO's format.
//!
//! It counts source lines, each as its distance from the start of its function. A function holds
//! the functions that were inlined into it. Numbers are little-endian, and names are indexes into
//! a table at the start of the file.

use std::collections::BTreeMap;
use std::io::{self, Write};

use super::BinaryCounts;
use crate::binary::{Binary, InlineStacks};
use crate::isa::disassemble;
use crate::model::{FileOffset, Vaddr};

const MAGIC: u32 = u32::from_be_bytes(*b"gcda");
const VERSION: u32 = 2;
const NAMES_TAG: u32 = 0xaa00_0000;
const FUNCTIONS_TAG: u32 = 0xac00_0000;
const MODULES_TAG: u32 = 0xae00_0000;
/// The kind of histogram that lists the targets of a call.
const CALL_TARGETS: u32 = 7;
/// Deeper inline stacks are left out, which bounds the recursion here and in GCC.
const MAX_INLINE_DEPTH: usize = 256;

/// An index into the table of names.
type Name = u32;
/// How many lines after the start of its function a line is.
type LineOffset = u16;

/// A function, or one inlined copy of it.
#[derive(Default)]
struct Instance {
    /// How often it was called. Only a function that is not inlined has this count.
    entries: u64,
    lines: BTreeMap<LineOffset, Line>,
    inlined: BTreeMap<(LineOffset, Name), Instance>,
}

#[derive(Default)]
struct Line {
    /// How often its most executed instruction ran.
    count: u64,
    callees: BTreeMap<Name, u64>,
}

struct Builder<'a> {
    binary: &'a Binary,
    stacks: InlineStacks<'a>,
    names: BTreeMap<String, Name>,
    functions: BTreeMap<Name, Instance>,
}

/// Writes the profile. It fails if none of the executed code has source lines.
pub(crate) fn write(counts: &BinaryCounts, out: &mut impl Write) -> io::Result<()> {
    let mut builder = Builder {
        binary: counts.binary,
        stacks: InlineStacks::new(counts.binary),
        // GCC never finds a function whose name has the index 0.
        names: BTreeMap::from([(String::new(), 0)]),
        functions: BTreeMap::new(),
    };
    for (vaddr, count) in instruction_counts(counts) {
        if let Some(line) = builder.line(vaddr) {
            line.count = line.count.max(count);
        }
    }
    if builder.functions.is_empty() {
        return Err(io::Error::other(
            "the code that ran has no source lines: build it with -g",
        ));
    }
    for (&(from, to), tally) in &counts.branches {
        if let Some(to) = to
            && from.is_none_or(|from| counts.function(from) != counts.function(to))
        {
            builder.add_call(from, to, tally.count);
        }
    }
    out.write_all(&builder.encode())
}

fn instruction_counts(counts: &BinaryCounts) -> BTreeMap<Vaddr, u64> {
    let binary = counts.binary;
    let mut executions = BTreeMap::new();
    for (&(start, end), &count) in &counts.ranges {
        let decode = || {
            let code = binary.code(binary.offset(start).ok()?..binary.offset(end).ok()?);
            disassemble(binary.arch().ok()?, &code.ok()?, start)
        };
        let before_end = decode().into_iter().flatten().map(|it| it.address);
        for vaddr in before_end.chain([end]) {
            *executions.entry(vaddr).or_default() += count;
        }
    }
    executions
}

impl Builder<'_> {
    /// GCC looks up a clone such as `parse.isra.0` under the name of its original.
    fn name(&mut self, linkage_name: &str) -> Name {
        let original = linkage_name.split(['.', '\0']).next().unwrap_or_default();
        let next = self.names.len() as Name;
        *self.names.entry(original.into()).or_insert(next)
    }

    fn line(&mut self, vaddr: Vaddr) -> Option<&mut Line> {
        let offset = self.binary.offset(vaddr).ok()?;
        let path = self.path(offset)?;
        let (&(outermost, mut line), inner) = path.split_first()?;
        let mut instance = self.functions.entry(outermost).or_default();
        for &(name, inner_line) in inner {
            instance = instance.inlined.entry((line, name)).or_default();
            line = inner_line;
        }
        Some(instance.lines.entry(line).or_default())
    }

    /// The functions at a place, outermost first, each with its line.
    fn path(&mut self, offset: FileOffset) -> Option<Vec<(Name, LineOffset)>> {
        let mut frames = self.stacks.at(offset);
        // DWARF lacks the linkage name of a C++ function that is local to its file.
        if let Ok(symbol) = self.binary.symbol(offset) {
            let outermost = frames.last_mut()?;
            let has_own = (outermost.linkage_name.as_ref()).is_some_and(|it| it.starts_with("_Z"));
            if !has_own && symbol.linkage_name.starts_with("_Z") {
                outermost.linkage_name = Some(symbol.linkage_name.clone());
            }
        }
        if frames.len() > MAX_INLINE_DEPTH {
            return None;
        }
        let steps = frames.iter().rev().map(|frame| {
            // GCC wraps a line that lies before its function in the same way.
            let line = frame.line?.wrapping_sub(frame.start_line?) as LineOffset;
            Some((self.name(frame.linkage_name.as_ref()?), line))
        });
        steps.collect()
    }

    fn add_call(&mut self, from: Option<Vaddr>, to: Vaddr, count: u64) -> Option<()> {
        let offset = self.binary.offset(to).ok()?;
        let symbol = self.binary.symbol(offset).ok()?;
        let is_piece = [".cold", ".part."].map(|it| symbol.linkage_name.contains(it));
        if symbol.range.start != offset || is_piece.contains(&true) {
            return None;
        }
        let &(callee, _) = self.path(offset)?.first()?;
        self.functions.get_mut(&callee)?.entries += count;
        *self.line(from?)?.callees.entry(callee).or_default() += count;
        Some(())
    }

    fn encode(&self) -> Vec<u8> {
        let mut names = Vec::from_iter(&self.names);
        names.sort_by_key(|(_, index)| **index);
        let mut table = Encoder::default();
        table.words([names.len() as u32]);
        for (name, _) in names {
            table.words([name.len() as u32 + 1]);
            table.0.extend(name.bytes().chain([0]));
        }
        let mut functions = Encoder::default();
        functions.words([self.functions.len() as u32]);
        for (&name, function) in &self.functions {
            functions.counter(function.entries);
            functions.instance(name, function);
        }
        let mut file = Encoder::default();
        file.words([MAGIC, VERSION, 0]);
        file.section(NAMES_TAG, &table.0);
        file.section(FUNCTIONS_TAG, &functions.0);
        file.section(MODULES_TAG, &0_u32.to_le_bytes());
        file.0
    }
}

#[derive(Default)]
struct Encoder(Vec<u8>);

impl Encoder {
    fn words<const N: usize>(&mut self, words: [u32; N]) {
        self.0.extend(words.into_iter().flat_map(u32::to_le_bytes));
    }

    fn counter(&mut self, count: u64) {
        self.0.extend(count.to_le_bytes());
    }

    fn section(&mut self, tag: u32, content: &[u8]) {
        self.words([tag, content.len() as u32]);
        self.0.extend(content);
    }

    fn instance(&mut self, name: Name, instance: &Instance) {
        // The lower half of a position is a discriminator, which GCC 12 does not use.
        let position = |line: LineOffset| u32::from(line) << 16;
        let Instance { lines, inlined, .. } = instance;
        self.words([name, lines.len() as u32, inlined.len() as u32]);
        for (&offset, line) in lines {
            self.words([position(offset), line.callees.len() as u32]);
            self.counter(line.count);
            for (&callee, &count) in &line.callees {
                self.words([CALL_TARGETS]);
                self.counter(callee.into());
                self.counter(count);
            }
        }
        for (&(offset, name), instance) in inlined {
            self.words([position(offset)]);
            self.instance(name, instance);
        }
    }
}
