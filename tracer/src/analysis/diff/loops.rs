//! Finds the loops of a function in its flow graph, and the branches that end each.

use std::sync::Arc;

use foldhash::HashSet;

use super::behaviour::Outcome;
use crate::isa::{Control, Decoded, FlowGraph};
use crate::model::FileOffset;

/// A loop of more instructions than this is left out, which bounds the work.
const MAX_LOOP_LENGTH: usize = 4096;

/// Code that is entered at its head, and that leads back there.
#[derive(Debug)]
pub(super) struct Loop {
    pub head: FileOffset,
    /// Each conditional branch that can leave it, with the outcome that does.
    pub exits: Vec<(FileOffset, Outcome)>,
}

impl Loop {
    /// The outcome with which the branch at `offset` leaves it.
    pub(super) fn exit_at(&self, offset: FileOffset) -> Option<&Outcome> {
        let exit = self.exits.iter().find(|it| it.0 == offset);
        exit.map(|it| &it.1)
    }
}

/// The graph's edges, and one more node that leads from each indirect jump to each instruction that
/// nothing else leads to, as to the cases of a `switch`.
fn successors(graph: &FlowGraph<Decoded>) -> Vec<Vec<usize>> {
    let table = graph.instructions.len();
    let of = |at| match graph.control(at) {
        Control::IndirectJump => vec![table],
        _ => Vec::from_iter(graph.next(at).into_iter().chain(graph.target(at))),
    };
    (0..table).map(of).chain([graph.orphans.clone()]).collect()
}

/// For each instruction, the innermost loop that it is an exit of. `start` is the function's offset.
pub(super) fn ended_by(graph: &FlowGraph<Decoded>, start: FileOffset) -> Vec<Option<Arc<Loop>>> {
    let successors = successors(graph);
    let mut predecessors = vec![Vec::new(); successors.len()];
    for (from, all) in successors.iter().enumerate() {
        all.iter().for_each(|&to| predecessors[to].push(from));
    }
    let spans = depth_first_spans(&successors, graph.entry);
    let mut heads = Vec::from_iter((0..graph.instructions.len()).filter(|&it| spans[it].1 != 0));
    // A search reaches an outer loop's head before an inner one's.
    heads.sort_by_key(|&it| spans[it].0);

    let offset = |at: usize| FileOffset(start.0 + graph.instructions[at].bytes.start as u64);
    let mut ended = vec![None; graph.instructions.len()];
    for head in heads {
        let is_below = |at: &usize| (spans[head].0..spans[head].1).contains(&spans[*at].0);
        let mut waiting = Vec::from_iter(predecessors[head].iter().copied().filter(is_below));
        if waiting.is_empty() {
            continue;
        }
        let mut body = HashSet::from_iter([head]);
        while let Some(at) = waiting.pop().filter(|_| body.len() <= MAX_LOOP_LENGTH) {
            if body.insert(at) {
                waiting.extend(predecessors[at].iter().copied().filter(is_below));
            }
        }
        if body.len() > MAX_LOOP_LENGTH {
            continue;
        }
        let is_outside = |to: Option<usize>| to.is_none_or(|it| !body.contains(&it));
        let branches = body.iter().copied().filter(|&at| at < ended.len());
        let branches = branches.filter(|&at| matches!(graph.control(at), Control::Branch(_)));
        let exits = Vec::from_iter(branches.filter_map(|at| {
            let taken = is_outside(graph.target(at)).then_some((at, Outcome::Taken));
            taken.or(is_outside(graph.next(at)).then_some((at, Outcome::NotTaken)))
        }));
        let found = Arc::new(Loop {
            head: offset(head),
            exits: Vec::from_iter(exits.iter().map(|it| (offset(it.0), it.1.clone()))),
        });
        (exits.iter()).for_each(|&(at, _)| ended[at] = Some(found.clone()));
    }
    ended
}

/// For each node, its number in a depth-first search from 1 on, and the number after its last
/// descendant's. Both are 0 if the search does not reach it.
fn depth_first_spans(successors: &[Vec<usize>], entry: usize) -> Vec<(usize, usize)> {
    let mut spans = vec![(0, 0); successors.len()];
    let (mut path, mut number) = (vec![(entry, successors[entry].iter())], 1);
    spans[entry].0 = number;
    while let Some((at, rest)) = path.last_mut() {
        match rest.find(|&&it| spans[it].0 == 0) {
            Some(&next) => {
                number += 1;
                spans[next].0 = number;
                path.push((next, successors[next].iter()));
            }
            None => {
                spans[*at].1 = number + 1;
                path.pop();
            }
        }
    }
    spans
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::isa::disassemble;
    use crate::model::{Arch, Vaddr};

    #[test]
    fn a_backward_branch_within_a_loop_does_not_end_it() {
        // 0: jump to 5; 2: nop; 3: to 10 if zero; 5: back to 2 if not equal; 7: back to 2 if less;
        // 9: return; 10: return
        let code = [0xeb, 3, 0x90, 0x74, 5, 0x75, 0xfb, 0x7c, 0xf9, 0xc3, 0xc3];
        let graph = FlowGraph::new(
            disassemble(Arch::X86_64, &code, Vaddr(0)).unwrap(),
            Vaddr(0),
        )
        .unwrap();
        let ended = ended_by(&graph, FileOffset(0));
        let exits = Vec::from_iter(ended.iter().map(Option::is_some));
        assert_eq!(exits, [false, false, true, false, true, false, false]);
        let found = ended[2].as_ref().unwrap();
        assert_eq!(found.head, FileOffset(5));
        assert_eq!(found.exit_at(FileOffset(3)), Some(&Outcome::Taken));
        assert_eq!(found.exit_at(FileOffset(7)), Some(&Outcome::NotTaken));
    }
}
