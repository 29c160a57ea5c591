//! Picks the instruction that an imprecise sample stands for.
//!
//! An interrupt waits for the instruction that is holding the CPU up, and then reports the address
//! of the next one. So the blame goes one step back along the control flow.

use std::rc::Rc;

use super::access::{Access, Result, Unknown};
use super::instruction::Graph;
use crate::isa::Control;

/// What a sample at `at` stands for, given what each instruction touches.
pub(super) fn blame(
    graph: &Graph,
    at: usize,
    accesses: &[Result<Rc<Access>>],
) -> Result<Rc<Access>> {
    let mut blamed = suspects(graph, at).into_iter().map(|it| &accesses[it]);
    let first = blamed.next().unwrap_or(&Err(Unknown::NoAccess));
    match blamed.all(|other| other == first) {
        true => first.clone(),
        false => Err(Unknown::AmbiguousSkid),
    }
}

/// The instructions that can have held the CPU up before a sample at `at`. There are none at the
/// entry of a function, after a call and at the target of an indirect jump.
fn suspects(graph: &Graph, at: usize) -> Vec<usize> {
    let only_compares =
        |at: usize| graph.control(at) == Control::Next && graph.instructions[at].effects.is_empty();
    let predecessors = &graph.predecessors[at];
    // A loop's back edge is preferred, since a loop repeats far more often than it is entered.
    let repeats = |from: usize| from >= at && matches!(graph.control(from), Control::Branch(_));
    let is_loop = predecessors.iter().any(|&from| repeats(from));
    let likely = predecessors.iter().filter(|&&it| !is_loop || repeats(it));
    let suspect = |&from: &usize| match graph.control(from) {
        Control::Call(_) => None,
        // x86 fuses a branch with the comparison before it, and the two retire as one.
        Control::Branch(_) if graph.only_follows_previous(from) && only_compares(from - 1) => {
            Some(from - 1)
        }
        _ => Some(from),
    };
    likely.filter_map(suspect).collect()
}
