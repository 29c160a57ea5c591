//! Splits a listing into basic blocks, and finds how often control passed between them.

use super::{BasicBlock, Flow, FlowKind, Instruction, Listing};
use crate::isa::{Control, Decoded, FlowGraph};
use crate::model::BranchKind::{Call, Cond, IndCall, IndJump, Jump};
use crate::profile::Profile;

pub(super) fn split_into_blocks(
    listing: &mut Listing,
    graph: &FlowGraph<Decoded>,
    profile: &Profile,
) {
    // Only the profile knows of jump tables, and of the ways back from a function's cold part.
    let is_jump = |kind| matches!(kind, Some(Cond | Jump | IndJump | Call | IndCall));
    let jumps = profile.edges.iter().filter(|edge| is_jump(edge.kind));
    let blocks = graph.basic_blocks(jumps.filter_map(|edge| listing.index_of(edge.to.place()?)));
    for (number, block) in blocks.into_iter().enumerate() {
        let instructions = &mut listing.instructions[block.clone()];
        instructions.iter_mut().for_each(|it| it.block = number);
        listing.blocks.push(BasicBlock {
            instructions: block,
            samples: instructions.iter().map(|it| it.samples).sum(),
        });
    }
}

pub(super) fn flows(listing: &Listing, graph: &FlowGraph<Decoded>) -> Vec<Flow> {
    let mut flows = Vec::new();
    for (from, block) in listing.blocks.iter().enumerate() {
        let at = block.instructions.end - 1;
        let (last, next) = (&listing.instructions[at], graph.next(at));
        let mut add = |index: Option<usize>, kind, count| {
            let to = index.map(|index| listing.instructions[index].block);
            flows.extend(to.map(|to| Flow {
                from,
                to,
                kind,
                count,
            }));
        };
        match graph.control(at) {
            Control::Next | Control::Padding => add(next, FlowKind::FallThrough, last.count),
            Control::Branch(_) | Control::Jump(_) => {
                // If the profile has runs, exits are counted from those, so that they add up to the
                // block's count.
                let recorded = last.branch.as_ref().and_then(|branch| branch.taken);
                let taken = last.count.map(|_| runs_ended(last)).or(recorded);
                let passed = last.count.map(|it| it.saturating_sub(runs_ended(last)));
                add(graph.target(at), FlowKind::Taken, taken);
                add(next, FlowKind::FallThrough, passed);
            }
            Control::Call(_) => {
                let returned = next.and_then(|next| listing.instructions[next].count);
                add(next, FlowKind::AfterCall, returned);
            }
            Control::IndirectJump => {
                for target in last.branch.iter().flat_map(|branch| &branch.targets) {
                    let to = target.to.site.place().and_then(|to| listing.index_of(to));
                    add(to, FlowKind::Taken, Some(target.count));
                }
            }
            Control::Stop => {}
        }
    }
    flows
}

fn runs_ended(instruction: &Instruction) -> u64 {
    let runs = instruction.branch.iter().flat_map(|branch| &branch.runs);
    runs.map(|run| run.count).sum()
}
