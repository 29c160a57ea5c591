//! Carries types along a function's control flow until nothing changes any more.

use std::collections::{BTreeMap, BTreeSet};

use super::access::{Access, Result, Unknown};
use super::instruction::{Effect, Graph, Register};
use super::interpreter::{Interpreter, detached_offset};
use super::state::State;
use crate::isa::Control;

/// The analysis of a function is abandoned after this many visits to each block on average.
const MAX_ROUNDS: usize = 200;
const MAX_BLOCKS: usize = 32_768;

/// Where the state at the end of a block goes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Node {
    Block(usize),
    /// The state at the indirect jumps. Each is assumed to lead to every block that has no other
    /// predecessor.
    Dispatch,
}

struct Tracker<'a> {
    graph: &'a Graph,
    interpreter: &'a Interpreter<'a>,
    states: BTreeMap<Node, State>,
    pending: BTreeSet<Node>,
    steps_left: usize,
}

/// What each instruction of a function touches.
pub(super) fn track(graph: &Graph, interpreter: &Interpreter) -> Result<Vec<Result<Access>>> {
    let instructions = &graph.instructions;
    let mut accesses = vec![Err(Unknown::NoAccess); instructions.len()];
    let mut tracker = Tracker {
        graph,
        interpreter,
        states: BTreeMap::new(),
        pending: BTreeSet::new(),
        steps_left: MAX_ROUNDS * instructions.len(),
    };
    let mut is_done = vec![false; instructions.len()];
    // The entry is analysed first, and then the blocks that were not reached, such as landing pads.
    for start in [graph.entry].into_iter().chain(0..instructions.len()) {
        if is_done[start] || start != graph.entry && instructions[start].control == Control::Padding
        {
            continue;
        }
        tracker.settle(start, &is_done)?;
        for (node, state) in std::mem::take(&mut tracker.states) {
            let Node::Block(start) = node else { continue };
            tracker.run(start, state, |at, state| {
                accesses[at] = interpreter.access(at, &instructions[at], state);
                is_done[at] = true;
            })?;
        }
    }
    Ok(accesses)
}

impl Tracker<'_> {
    /// Finds the state at the start of every block that `start` leads to and that is not done.
    fn settle(&mut self, start: usize, is_done: &[bool]) -> Result<()> {
        let machine = self.interpreter.isa;
        let state = match start == self.graph.entry {
            true => State::on_entry(machine),
            false => State::new(machine, detached_offset(start)),
        };
        self.merge(Node::Block(start), state)?;
        while let Some(node) = self.pending.pop_first() {
            let state = self.states[&node].clone();
            let exits = match node {
                Node::Block(start) => self.run(start, state, |_, _| ())?,
                Node::Dispatch => {
                    self.interpreter
                        .types
                        .index
                        .entries
                        .spend(self.graph.orphans.len())?;
                    for &orphan in self.graph.orphans.iter().filter(|&&it| !is_done[it]) {
                        self.merge(Node::Block(orphan), state.clone())?;
                    }
                    continue;
                }
            };
            for (node, state) in exits {
                if !matches!(node, Node::Block(at) if is_done[at]) {
                    self.merge(node, state)?;
                }
            }
        }
        Ok(())
    }

    fn merge(&mut self, node: Node, mut state: State) -> Result<()> {
        let interpreter = self.interpreter;
        interpreter.types.index.entries.spend(state.weight())?;
        if let Node::Block(at) = node {
            interpreter.declare(at, &mut state);
        }
        if self.states.len() > MAX_BLOCKS {
            return Err(Unknown::BadDebugInfo);
        }
        let changed = match self.states.get_mut(&node) {
            None => self.states.insert(node, state).is_none(),
            Some(known) => {
                // Paths disagree on the stack only after a call that never returns.
                let stack_pointer = interpreter.isa.stack_pointer;
                state[stack_pointer] = known[stack_pointer];
                known.join(&state, |a, b| interpreter.join(a, b))
            }
        };
        self.pending.extend(changed.then_some(node));
        Ok(())
    }

    /// Goes through a block, shows `visit` the state before each instruction, and returns its exits.
    fn run(
        &mut self,
        start: usize,
        mut state: State,
        mut visit: impl FnMut(usize, &State),
    ) -> Result<Vec<(Node, State)>> {
        let (graph, interpreter) = (self.graph, self.interpreter);
        let (mut at, mut exits) = (start, Vec::new());
        loop {
            self.steps_left = self
                .steps_left
                .checked_sub(1)
                .ok_or(Unknown::BadDebugInfo)?;
            let entries = &interpreter.types.index.entries;
            entries.spend(1 + interpreter.variables.at(at).len())?;
            let instruction = &graph.instructions[at];
            interpreter.declare(at, &mut state);
            visit(at, &state);
            interpreter.execute(at, instruction, &mut state);

            exits.extend(graph.target(at).map(|to| (Node::Block(to), state.clone())));
            let stack_pointer = interpreter.isa.stack_pointer;
            match graph.next(at) {
                Some(next) if graph.only_follows_previous(next) => at = next,
                Some(next) => break exits.push((Node::Block(next), state)),
                None if instruction.control == Control::IndirectJump
                    && stays_in_function(graph, at, stack_pointer) =>
                {
                    break exits.push((Node::Dispatch, state));
                }
                None => break,
            }
        }
        Ok(exits)
    }
}

/// Whether an indirect jump is through a jump table. One that follows an epilogue is a tail call.
fn stays_in_function(graph: &Graph, jump: usize, stack_pointer: Register) -> bool {
    let pops = |effect: &Effect| match effect {
        Effect::Compute(to, address) => *to == stack_pointer && address.displacement > 0,
        _ => false,
    };
    let mut at = jump;
    while graph.only_follows_previous(at) && graph.control(at - 1) == Control::Next {
        at -= 1;
        if graph.instructions[at].effects.iter().any(pops) {
            return false;
        }
    }
    true
}
