//! Decides what each line of a sheet is about, before it is known how much room there is for it.

use foldhash::HashSet;

use super::{Detail, Layout, Line};
use crate::analysis::annotate::{InlineChain, Instruction, Listing};
use crate::analysis::report::Target;
use crate::model::BranchKind;

/// How many targets of one branch get a line.
const MAX_TARGETS: usize = 8;
/// A stretch that never ran is folded only if it is longer than this.
const MIN_FOLD: usize = 3;

/// What a line is about. An `index` is that of an instruction, and `ran` is said of its block.
#[derive(Clone, Copy)]
pub(super) enum Item<'a> {
    /// Instructions that are left out.
    Folded { count: usize, why: Fold },
    /// The own line of the instruction below.
    Source { index: usize, ran: bool },
    /// `names_line` says that its own line is neither that of the instruction above nor quoted here.
    Instruction {
        index: usize,
        ran: bool,
        names_line: bool,
    },
    /// One target of an indirect branch.
    Target { index: usize, target: &'a Target },
    /// The targets that get no line of their own.
    OtherTargets { index: usize, targets: &'a [Target] },
}

/// Why instructions are left out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fold {
    NotRun,
    /// They are not of the inlined function that is shown.
    OtherCode,
}

impl Item<'_> {
    pub(super) fn empty_line(&self, listing: &Listing) -> Line {
        let (about, instruction) = match *self {
            Self::Folded { .. } => (None, None),
            Self::Instruction { index, .. } => (Some(index), Some(index)),
            Self::Source { index, .. }
            | Self::Target { index, .. }
            | Self::OtherTargets { index, .. } => (Some(index), None),
        };
        Line {
            spans: Vec::new(),
            instruction,
            block: about.map(|index| listing.instructions[index].block),
        }
    }
}

pub(super) fn items<'a>(listing: &'a Listing, layout: Layout) -> Vec<Item<'a>> {
    let blocks = listing.blocks.iter().map(|it| it.instructions.clone());
    let ran =
        Vec::from_iter(blocks.map(|it| listing.instructions[it].iter().any(Instruction::ran)));
    // `None` is for code that is not to be shown, whether it ran or not.
    let has_run = |it: &Instruction| layout.shows(it).then(|| ran[it.block]);
    let (mut items, mut start, mut above) = (Vec::new(), 0, Vec::new());
    let mut quoted = HashSet::default();
    let stretches = listing
        .instructions
        .chunk_by(|a, b| has_run(a) == has_run(b));
    for stretch in stretches {
        let (count, first) = (stretch.len(), start);
        start += count;
        let fold = match has_run(&stretch[0]) {
            None => Some(Fold::OtherCode),
            Some(false) if layout.detail == Detail::Hot && count > MIN_FOLD => Some(Fold::NotRun),
            Some(_) => None,
        };
        if let Some(why) = fold {
            items.push(Item::Folded { count, why });
            above.clear();
            continue;
        }
        for (instruction, index) in stretch.iter().zip(first..) {
            let ran = ran[instruction.block];
            let mut names_line = false;
            if let Some(here) = lines_at(instruction).filter(|here| *here != above) {
                // Optimized code alternates between lines, so a block quotes each only once.
                match quoted.insert((instruction.block, here.clone())) {
                    true => items.push(Item::Source { index, ran }),
                    false => names_line = true,
                }
                above = here;
            }
            items.push(Item::Instruction {
                index,
                ran,
                names_line,
            });
            items.extend(targets(instruction, index));
        }
    }
    items
}

/// The own line and those of its callers. A compiler gives no line to code that it has merged or
/// made up, and that is shown with the code above it.
fn lines_at(instruction: &Instruction) -> Option<Vec<(Option<&str>, Option<u32>)>> {
    let chain = InlineChain::of(&instruction.location).filter(|it| it.own().line.is_some())?;
    let frames = [chain.own()]
        .into_iter()
        .chain(chain.callers().into_iter().flatten());
    Some(frames.map(|frame| (frame.file, frame.line)).collect())
}

fn targets(instruction: &Instruction, index: usize) -> impl Iterator<Item = Item<'_>> {
    let branch = instruction.branch.as_ref();
    let indirect = branch.filter(|it| matches!(it.kind, BranchKind::IndCall | BranchKind::IndJump));
    let all = indirect.map_or(&[][..], |branch| &branch.targets);
    let (shown, targets) = all.split_at(all.len().min(MAX_TARGETS));
    let others = (!targets.is_empty()).then_some(Item::OtherTargets { index, targets });
    let shown = shown
        .iter()
        .map(move |target| Item::Target { index, target });
    shown.chain(others)
}
