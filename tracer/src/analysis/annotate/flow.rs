//! Splits a listing into basic blocks, and finds how often control passed between them.

use super::{BasicBlock, Instruction, Listing};
use crate::analysis::report::End;
use crate::model::BranchKind::{self, Call, Cond, IndCall, IndJump, Jump, Syscall};
use crate::profile::Profile;

/// A way from the end of one basic block to the start of another in the same function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Flow {
    /// An index into [`Listing::blocks`].
    pub from: usize,
    /// Another, or the same.
    pub to: usize,
    /// How control gets there.
    pub kind: FlowKind,
    /// How often it did, if the profile can tell.
    pub count: Option<u64>,
}

/// How control gets from one block to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FlowKind {
    /// By a jump.
    Taken,
    /// By running on.
    FallThrough,
    /// By the return from a call.
    AfterCall,
}

pub fn split_into_blocks(listing: &mut Listing, profile: &Profile) {
    let len = listing.instructions.len();
    let mut starts = vec![0, len];
    for (index, instruction) in listing.instructions.iter().enumerate() {
        if let Some(branch) = &instruction.branch {
            starts.push(index + 1);
            starts.extend(branch.to.as_ref().and_then(|to| landing(listing, to)));
        }
    }
    // Only the profile knows of jump tables, and of the ways back from a function's cold part.
    let is_jump = |kind| matches!(kind, Some(Cond | Jump | IndJump | Call | IndCall));
    let jumps = profile.edges.iter().filter(|edge| is_jump(edge.kind));
    starts.extend(jumps.filter_map(|edge| listing.index_of(edge.to.place()?)));
    starts.sort_unstable();
    starts.dedup();
    for (block, &[start, end]) in starts.array_windows().enumerate() {
        let instructions = &mut listing.instructions[start..end];
        instructions.iter_mut().for_each(|it| it.block = block);
        listing.blocks.push(BasicBlock {
            instructions: start..end,
            samples: instructions.iter().map(|it| it.samples).sum(),
        });
    }
}

pub fn flows(listing: &Listing) -> Vec<Flow> {
    let mut flows = Vec::new();
    for (from, block) in listing.blocks.iter().enumerate() {
        let last = &listing.instructions[block.instructions.end - 1];
        let mut add = |index: Option<usize>, kind, count| {
            let to = index.and_then(|index| listing.instructions.get(index));
            flows.extend(to.map(|to| Flow {
                from,
                to: to.block,
                kind,
                count,
            }));
        };
        let next = block.instructions.end;
        let Some(branch) = &last.branch else {
            add(Some(next), FlowKind::FallThrough, last.count);
            continue;
        };
        if matches!(branch.kind, Cond | Jump) {
            let to = branch.to.as_ref().and_then(|to| landing(listing, to));
            // Counted within runs where there are any, so that a block's ways out add up to it.
            let taken = last.count.map(|_| runs_ended(last)).or(branch.taken);
            add(to, FlowKind::Taken, taken);
        }
        match branch.kind {
            Cond => {
                let passed = last
                    .count
                    .map(|count| count.saturating_sub(runs_ended(last)));
                add(Some(next), FlowKind::FallThrough, passed);
            }
            Call | IndCall | Syscall => {
                let returned = listing.instructions.get(next).and_then(|it| it.count);
                add(Some(next), FlowKind::AfterCall, returned);
            }
            BranchKind::IndJump => {
                for target in &branch.targets {
                    let to = landing(listing, &target.to);
                    add(to, FlowKind::Taken, Some(target.count));
                }
            }
            _ => {}
        }
    }
    flows
}

fn landing(listing: &Listing, to: &End) -> Option<usize> {
    listing.index_of(to.site.place()?)
}

fn runs_ended(instruction: &Instruction) -> u64 {
    let runs = instruction.branch.iter().flat_map(|branch| &branch.runs);
    runs.map(|run| run.count).sum()
}
