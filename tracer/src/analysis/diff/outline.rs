//! A function reduced to its branches, with what identifies each in another build.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::binaries::base_name;
use super::loops::{self, Loop};
use crate::binary::Binary;
use crate::isa::{Control, Decoded, FlowGraph, disassemble};
use crate::model::{BranchKind, FileOffset, Vaddr};

/// A function with more bytes or more branches is not outlined, since matching takes quadratic time.
const MAX_BYTES: u64 = 1 << 18;
const MAX_BRANCHES: usize = 10_000;
/// How many jumps in a row are followed to find where a branch leads.
const MAX_JUMPS: usize = 4;
/// How many instructions before a branch help to identify it.
const LEAD_IN: usize = 2;

/// A function's branches. Direct jumps are not among them, since they only reflect the layout.
#[derive(Default)]
pub(super) struct Outline {
    /// In order of address.
    pub branches: Vec<OutlinedBranch>,
    /// The target of each direct jump.
    jumps: BTreeMap<FileOffset, Option<FileOffset>>,
    range: Range<FileOffset>,
    /// The line of the function's first instruction.
    pub first_line: Option<u32>,
}

pub(super) struct OutlinedBranch {
    pub offset: FileOffset,
    pub kind: BranchKind,
    /// For a conditional branch, where it leads when it is taken and when it is not.
    pub ways: Option<[FileOffset; 2]>,
    /// The innermost loop that it can leave.
    pub ends: Option<Arc<Loop>>,
    /// Its line in the function itself. In inlined code, that is the line of the outermost call.
    pub line: Option<u32>,
    /// The inlined functions that it is in, outermost first,
    pub inlined: Vec<String>,
    /// and its line in each.
    pub inlined_lines: Vec<Option<u32>>,
    /// The function that it calls, or else the instructions before it without their registers.
    pub looks: String,
}

impl Outline {
    /// `None` if the code cannot be read or decoded.
    pub(super) fn read(
        binary: &Binary,
        range: Range<FileOffset>,
        with_lines: bool,
    ) -> Option<Self> {
        let is_small = range.end.0.saturating_sub(range.start.0) <= MAX_BYTES;
        let code = is_small.then(|| binary.code(range.clone()))?.ok()?;
        let entry = binary.vaddr(range.start).ok()?;
        let graph = FlowGraph::new(disassemble(binary.arch().ok()?, &code, entry)?, entry)?;
        let frames = |offset| {
            if with_lines {
                binary.frames(offset)
            } else {
                Vec::new()
            }
        };
        let offset_of = |address: Vaddr| binary.offset(address).ok();
        let mut outline = Self {
            first_line: frames(range.start).last().and_then(|it| it.line),
            range: range.clone(),
            ..Self::default()
        };
        let (mut line, mut loops) = (outline.first_line, loops::ended_by(&graph, range.start));
        for (index, decoded) in graph.instructions.iter().enumerate() {
            let Some(kind) = decoded.kind else { continue };
            let [offset, next] = [decoded.bytes.start, decoded.bytes.end]
                .map(|at| FileOffset(range.start.0 + at as u64));
            let target = decoded.control.target().and_then(offset_of);
            if kind == BranchKind::Jump {
                outline.jumps.insert(offset, target);
                continue;
            }
            let mut frames = frames(offset);
            // A branch that the compiler gave no line goes with the one before it.
            line = frames.pop().and_then(|it| it.line).or(line);
            frames.reverse();
            let callee = target.filter(|_| kind == BranchKind::Call);
            let callee = callee.and_then(|it| binary.symbol(it).ok());
            outline.branches.push(OutlinedBranch {
                offset,
                kind,
                ways: target
                    .filter(|_| kind == BranchKind::Cond)
                    .map(|it| [it, next]),
                ends: loops[index].take(),
                line,
                inlined_lines: frames.iter().map(|it| it.line).collect(),
                inlined: frames.into_iter().filter_map(|it| it.function).collect(),
                looks: match callee {
                    Some(symbol) => base_name(&symbol.name).to_owned(),
                    None => lead_in(&graph, index),
                },
            });
        }
        (outline.branches.len() <= MAX_BRANCHES).then_some(outline)
    }

    pub(super) fn contains(&self, offset: FileOffset) -> bool {
        self.range.contains(&offset)
    }

    /// The index of the first branch that control meets from `offset` on.
    pub(super) fn landing(&self, mut offset: FileOffset) -> Option<usize> {
        for _ in 0..=MAX_JUMPS {
            let index = self.branches.partition_point(|it| it.offset < offset);
            let end = self
                .branches
                .get(index)
                .map_or(self.range.end, |it| it.offset);
            let is_inside = self.contains(offset);
            match is_inside.then(|| self.jumps.range(offset..end).next())? {
                Some((_, target)) => offset = (*target)?,
                None => return (index < self.branches.len()).then_some(index),
            }
        }
        None
    }
}

/// The mnemonics and small constants of the instructions before a branch, within its basic block.
fn lead_in(graph: &FlowGraph<Decoded>, at: usize) -> String {
    let is_in_block =
        |&it: &usize| graph.only_follows_previous(it + 1) && graph.instructions[it].kind.is_none();
    let block = (0..at)
        .rev()
        .take_while(is_in_block)
        .map(|it| &graph.instructions[it]);
    let block = block.filter(|it| it.control != Control::Padding);
    // An address is longer, and changes from build to build.
    let is_small = |word: &&str| {
        word.len() <= "#0xff".len() && word.starts_with(|c: char| c == '#' || c.is_ascii_digit())
    };
    let mut text = String::new();
    for instruction in block.take(LEAD_IN) {
        let mut words = instruction.text.split(' ');
        text.extend(words.next());
        text.extend(words.next_back().filter(is_small));
    }
    text
}
