//! Which instructions of a function can follow which.

use super::instruction::{Effect, Flow, Instruction, Register};
use crate::model::Vaddr;

/// A function's control flow. Instructions are named by their positions.
pub struct Graph {
    /// In order of address.
    pub instructions: Vec<Instruction>,
    /// Whose direct successor each instruction is.
    pub predecessors: Vec<Vec<usize>>,
    /// The instructions that only an indirect jump or the unwinder can lead to.
    pub orphans: Vec<usize>,
    pub entry: usize,
}

impl Graph {
    pub fn new(instructions: Vec<Instruction>, entry: Vaddr) -> Option<Self> {
        let mut graph = Self {
            predecessors: vec![Vec::new(); instructions.len()],
            instructions,
            orphans: Vec::new(),
            entry: 0,
        };
        graph.entry = graph.position(entry)?;
        let all = 0..graph.instructions.len();
        for from in all.clone() {
            if let Some(to) = graph.target(from) {
                graph.predecessors[to].push(from);
            }
        }
        for from in all {
            let is_orphan = graph.predecessors[from].is_empty() && from != graph.entry;
            if is_orphan && graph.instructions[from].flow == Flow::Padding {
                continue;
            }
            graph.orphans.extend(is_orphan.then_some(from));
            if let Some(to) = graph.next(from) {
                graph.predecessors[to].push(from);
            }
        }
        Some(graph)
    }

    fn position(&self, address: Vaddr) -> Option<usize> {
        let found = self
            .instructions
            .binary_search_by_key(&address, |it| it.start);
        found.ok()
    }

    /// Where an instruction falls through to.
    pub fn next(&self, from: usize) -> Option<usize> {
        let (this, next) = (&self.instructions[from], self.instructions.get(from + 1)?);
        let leaves = matches!(this.flow, Flow::Jump(_) | Flow::IndirectJump | Flow::Stop);
        (!leaves && this.end() == next.start).then_some(from + 1)
    }

    /// Where an instruction jumps to, if that is in the function.
    pub fn target(&self, from: usize) -> Option<usize> {
        match self.instructions[from].flow {
            Flow::Branch(target) | Flow::Jump(target) => self.position(target),
            _ => None,
        }
    }

    /// Whether anything but the instruction before can lead to this one.
    pub fn starts_block(&self, at: usize) -> bool {
        at == self.entry || !matches!(self.predecessors[at][..], [from] if from + 1 == at)
    }

    /// Whether an indirect jump stays in the function. One after an epilogue is a tail call.
    pub fn is_dispatch(&self, jump: usize, stack_pointer: Register) -> bool {
        let pops = |effect: &Effect| match effect {
            Effect::Compute(to, address) => *to == stack_pointer && address.displacement > 0,
            _ => false,
        };
        let mut at = jump;
        while !self.starts_block(at) && self.instructions[at - 1].flow == Flow::Next {
            at -= 1;
            if self.instructions[at].effects.iter().any(pops) {
                return false;
            }
        }
        true
    }
}
