//! Branches together with their call stacks, from which `llvm-profgen --perfscript` makes a
//! context-sensitive profile.
//!
//! ```text
//! 3                              how many samples are alike
//!         1139                   the target of the newest branch
//!         11a5                   the return addresses, innermost first
//!  0x11a0/0x1139/-/-/-/0 ...     the branches, newest first
//! ```
//!
//! `llvm-profgen` walks back through the branches from the call stack, so it needs the stack at the
//! newest branch. Hardware gives that. Look-ahead gives the stack at the oldest branch, which is
//! therefore carried forward. Addresses are ELF virtual addresses, and `1` is outside the binary.

mod replay;

use std::collections::BTreeMap;
use std::io::{self, Write};

use foldhash::HashMap;

use super::BinaryCounts;
use crate::binary::Binary;
use crate::isa::disassemble;
use crate::model::{
    Branch, BranchKind, CUT, Event, FileOffset, Printable, RuntimeAddr, Sample, Source, StackKind,
    Vaddr,
};
use crate::process::{BranchSources, Place, Space, Symbolizer};
use replay::{CallStack, Effect};

const PAGE: u64 = 4096;
const OUTSIDE: u64 = 1;
/// Enough bytes for two instructions of any architecture.
const TWO_INSTRUCTIONS: u64 = 30;

/// An address, or `None` if it is in no known binary.
type Known = Option<Place>;

/// Consecutive branches, and the call stack at the newest.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Trace {
    /// Innermost first.
    callers: Box<[Known]>,
    /// Numbers from [`Contexts::branches`], newest first.
    branches: Box<[u32]>,
}

/// The distinct traces of a stream. Each takes 4 bytes a branch, besides its call stack.
#[derive(Debug, Default)]
pub(crate) struct Contexts {
    traces: HashMap<Trace, u64>,
    /// A number for each pair of source and target.
    branches: HashMap<[Known; 2], u32>,
    sources: BranchSources,
    can_end_at: HashMap<Place, bool>,
    has_call_stacks: bool,
}

impl Contexts {
    /// Counts the event that `symbolizer` has just observed.
    pub(crate) fn add(&mut self, event: &Event, symbolizer: &Symbolizer) {
        if let Event::Sample(sample) = event
            && sample.event.stack == StackKind::Consecutive
            && !sample.branches.is_empty()
        {
            self.has_call_stacks |= !sample.call_chain.is_empty();
            self.add_sample(sample, &symbolizer.space(sample));
        }
    }

    /// Whether any sample had both branches and a call stack.
    pub(crate) fn has_call_stacks(&self) -> bool {
        self.has_call_stacks
    }

    fn add_sample(&mut self, sample: &Sample, space: &Space) {
        // The format has no mark for a cut stack. Its context starts at the last known caller.
        let user_frames = sample.call_chain.iter().copied().filter(|&it| it != CUT);
        let user_frames = Vec::from_iter(user_frames.filter(|&it| !space.in_kernel(it)).skip(1));
        let mut stack = CallStack::new(user_frames.into_iter());
        let executed = sample.branches.iter().rev();
        let branches = Vec::from_iter(executed.filter(|it| !it.flags.is_wrong_path()));
        if sample.event.source != Some(Source::Lookahead) {
            return self.add_trace(&branches, stack.callers(), space);
        }
        let effects = Vec::from_iter(branches.iter().map(|it| self.effect(it, space)));
        let mut start = 0;
        while start < branches.len() {
            // A piece runs up to the next break in the stack. Its last few branches are left out if
            // `llvm-profgen` would otherwise discard all of it.
            let (mut next, mut end, mut callers) = (start, start, Vec::new());
            while next < branches.len() && (next == start || !stack.is_broken_by(effects[next])) {
                stack.apply(effects[next]);
                next += 1;
                if self.can_end_at(branches[next - 1].to, space) {
                    end = next;
                    callers.clear();
                    callers.extend(stack.callers());
                }
            }
            self.add_trace(&branches[start..end], callers.into_iter(), space);
            start = next;
        }
    }

    fn effect(&mut self, branch: &Branch, space: &Space) -> Effect {
        let source = self.sources.at(space, branch.from);
        let decoded = || Some(source?.classify(branch)?.kind);
        match branch.flags.kind().or_else(decoded) {
            Some(BranchKind::Call | BranchKind::IndCall) => {
                let length = source.and_then(|it| it.call_length());
                Effect::Call(length.map(|it| RuntimeAddr(branch.from.0.wrapping_add(it.into()))))
            }
            Some(BranchKind::Ret) => Effect::Return(branch.to),
            Some(BranchKind::Cond | BranchKind::Jump) => Effect::None,
            Some(BranchKind::IndJump) if !enters_another_function_midway(branch, space) => {
                Effect::None
            }
            _ => Effect::Escape,
        }
    }

    fn can_end_at(&mut self, target: RuntimeAddr, space: &Space) -> bool {
        space.mapping(target).ok().is_none_or(|mapped| {
            let place = mapped.place(target);
            let known = self.can_end_at.entry(place);
            *known.or_insert_with(|| !is_prologue_or_epilogue(mapped.binary(), place.offset))
        })
    }

    /// `branches` are oldest first.
    fn add_trace(
        &mut self,
        branches: &[&Branch],
        callers: impl Iterator<Item = Option<RuntimeAddr>>,
        space: &Space,
    ) {
        if branches.is_empty() {
            return;
        }
        let number = |branch: &&Branch| {
            let ends = [branch.from, branch.to].map(|end| space.locate(end).ok());
            let next = self.branches.len() as u32;
            *self.branches.entry(ends).or_insert(next)
        };
        let trace = Trace {
            callers: callers.map(|it| space.locate(it?).ok()).collect(),
            branches: branches.iter().rev().map(number).collect(),
        };
        *self.traces.entry(trace).or_default() += 1;
    }

    /// Writes the traces that have a branch in the binary of `counts`.
    pub(crate) fn write(&self, counts: &BinaryCounts, out: &mut impl Write) -> io::Result<()> {
        let binary = counts.binary;
        let address = |known: Known| {
            let place = known.filter(|it| it.binary == binary.id());
            let vaddr = place.and_then(|it| binary.vaddr(it.offset).ok());
            vaddr.map_or(OUTSIDE, |vaddr| vaddr.0)
        };
        let mut ends = vec![[OUTSIDE; 2]; self.branches.len()];
        for (branch, &number) in &self.branches {
            ends[number as usize] = branch.map(address);
        }
        write_mapping(counts, out)?;
        // The order makes the same recording give the same file.
        let mut sorted = BTreeMap::<_, u64>::new();
        for (trace, count) in &self.traces {
            let callers = Vec::from_iter(trace.callers.iter().copied().map(address));
            *sorted.entry((&trace.branches, callers)).or_default() += count;
        }
        for ((numbers, callers), count) in sorted {
            let branches = numbers.iter().map(|&number| ends[number as usize]);
            let mut inside = branches.filter(|it| *it != [OUTSIDE; 2]).peekable();
            let Some(&[_, newest_target]) = inside.peek() else {
                continue;
            };
            writeln!(out, "{count}")?;
            for frame in [newest_target].into_iter().chain(callers) {
                writeln!(out, "\t{frame:16x}")?;
            }
            inside.try_for_each(|[from, to]| write!(out, " {from:#x}/{to:#x}/-/-/-/0 "))?;
            writeln!(out)?;
        }
        Ok(())
    }
}

/// Says that the code is at the address that it was linked at.
fn write_mapping(counts: &BinaryCounts, out: &mut impl Write) -> io::Result<()> {
    let Some(code) = counts.segments.iter().find(|it| it.executable) else {
        return Ok(());
    };
    let [start, offset] = [code.vaddr.0, code.offset.0].map(|it| it / PAGE * PAGE);
    let size = code.size.saturating_add(code.vaddr.0 - start);
    let path = Printable(counts.binary.name());
    writeln!(
        out,
        "PERF_RECORD_MMAP2 1/1: [{start:#x}({size:#x}) @ {offset:#x} 00:00 0 0]: r-xp {path}"
    )
}

/// A jump table stays in its function, and a tail call goes to the start of another.
fn enters_another_function_midway(branch: &Branch, space: &Space) -> bool {
    let Ok(mapped) = space.mapping(branch.to) else {
        return false;
    };
    let to = mapped.place(branch.to);
    mapped.binary().function(to.offset).is_some_and(|function| {
        let is_inside = |from: Place| from.binary == to.binary && function.contains(&from.offset);
        function.start != to.offset && !space.locate(branch.from).is_ok_and(is_inside)
    })
}

/// `llvm-profgen` distrusts a call stack that ends at one of a function's first two instructions,
/// at a return, or just before one.
fn is_prologue_or_epilogue(binary: &Binary, offset: FileOffset) -> bool {
    let decode = |start: FileOffset| {
        let code = binary.code(start..FileOffset(start.0.saturating_add(TWO_INSTRUCTIONS)));
        disassemble(binary.arch().ok()?, &code.ok()?, Vaddr(start.0))
    };
    let first_two = |start| decode(start).into_iter().flatten().take(2);
    let start = binary.function(offset).map(|it| it.start);
    start.is_some_and(|start| first_two(start).any(|it| it.address.0 == offset.0))
        || first_two(offset).any(|it| it.kind == Some(BranchKind::Ret))
}
