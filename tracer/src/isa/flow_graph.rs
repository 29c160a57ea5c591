//! Which instructions of a function can follow which.

use std::ops::Range;

use super::Control;
use crate::model::Vaddr;

/// What a [`FlowGraph`] needs to know of an instruction.
pub(crate) trait Node {
    fn addresses(&self) -> Range<Vaddr>;
    fn control(&self) -> Control;
}

/// A function's control flow. Instructions are identified by their indices in `instructions`.
pub(crate) struct FlowGraph<I> {
    /// In order of address.
    pub instructions: Vec<I>,
    /// For each instruction, those that jump or fall through to it.
    pub predecessors: Vec<Vec<usize>>,
    /// The instructions that only an indirect jump or the unwinder can lead to.
    pub orphans: Vec<usize>,
    pub entry: usize,
}

impl<I: Node> FlowGraph<I> {
    /// `None` if `entry` is in none of the instructions.
    pub(crate) fn new(instructions: Vec<I>, entry: Vaddr) -> Option<Self> {
        let mut graph = Self {
            predecessors: vec![Vec::new(); instructions.len()],
            instructions,
            orphans: Vec::new(),
            entry: 0,
        };
        graph.entry = graph.index_of(entry)?;
        let all = 0..graph.instructions.len();
        for from in all.clone() {
            if let Some(to) = graph.target(from) {
                graph.predecessors[to].push(from);
            }
        }
        for from in all {
            let is_orphan = graph.predecessors[from].is_empty() && from != graph.entry;
            // Padding that never runs is no predecessor of the code that it aligns.
            if is_orphan && graph.control(from) == Control::Padding {
                continue;
            }
            graph.orphans.extend(is_orphan.then_some(from));
            if let Some(to) = graph.next(from) {
                graph.predecessors[to].push(from);
            }
        }
        Some(graph)
    }

    /// The instruction that holds `address`. A jump may land inside one, to skip a `lock` prefix.
    fn index_of(&self, address: Vaddr) -> Option<usize> {
        let after = self
            .instructions
            .partition_point(|it| it.addresses().start <= address);
        let index = after.checked_sub(1)?;
        self.instructions[index]
            .addresses()
            .contains(&address)
            .then_some(index)
    }

    pub(crate) fn control(&self, at: usize) -> Control {
        self.instructions[at].control()
    }

    /// The instruction that `from` falls through to, or that its call returns to.
    pub(crate) fn next(&self, from: usize) -> Option<usize> {
        let (this, next) = (&self.instructions[from], self.instructions.get(from + 1)?);
        let leaves = matches!(
            this.control(),
            Control::Jump(_) | Control::IndirectJump | Control::Stop
        );
        (!leaves && this.addresses().end == next.addresses().start).then_some(from + 1)
    }

    /// The instruction that `from` jumps to, if that is in the function.
    pub(crate) fn target(&self, from: usize) -> Option<usize> {
        match self.control(from) {
            Control::Branch(target) | Control::Jump(target) => self.index_of(target),
            _ => None,
        }
    }

    /// Whether the only way to this instruction is from the one before it.
    pub(crate) fn only_follows_previous(&self, at: usize) -> bool {
        at != self.entry && matches!(self.predecessors[at][..], [from] if from + 1 == at)
    }

    /// The basic blocks, in order. `landings` are further instructions that branches were seen to
    /// lead to, such as the targets of a jump table.
    pub(crate) fn basic_blocks(&self, landings: impl Iterator<Item = usize>) -> Vec<Range<usize>> {
        let mut bounds = vec![0, self.entry, self.instructions.len()];
        bounds.extend(landings);
        for (index, control) in self.instructions.iter().map(I::control).enumerate() {
            if !matches!(control, Control::Next | Control::Padding) {
                bounds.push(index + 1);
                bounds.extend(control.target().and_then(|to| self.index_of(to)));
            }
        }
        bounds.sort_unstable();
        bounds.dedup();
        bounds
            .array_windows()
            .map(|&[start, end]| start..end)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::isa::disassemble;
    use crate::model::Arch;

    #[test]
    fn both_architectures_give_one_graph_for_one_program() {
        // 0: skip to 3 if zero; 1: call away; 2: trap; 3: nop; 4: jump to 0; 5: padding; 6: return
        let x86 = [
            0x74, 7, 0xe8, 0, 1, 0, 0, 0x0f, 0x0b, 0x90, 0xeb, 0xf4, 0x90, 0xc3,
        ];
        let arm64 = [
            0xb400_0060_u32,
            0x9400_0100,
            0xd420_0000,
            0xd503_201f,
            0x17ff_fffc,
            0xd503_201f,
            0xd65f_03c0,
        ];
        let arm64 = arm64.map(u32::to_le_bytes);
        for (arch, code) in [
            (Arch::X86_64, &x86[..]),
            (Arch::Arm64, arm64.as_flattened()),
        ] {
            let start = Vaddr(0x1000);
            let graph = FlowGraph::new(disassemble(arch, code, start).unwrap(), start).unwrap();
            let predecessors: [&[usize]; 7] = [&[4], &[0], &[1], &[0], &[3], &[], &[]];
            assert_eq!(graph.predecessors, predecessors, "{arch:?}");
            assert_eq!(graph.orphans, [6]);
            assert_eq!(
                graph.basic_blocks([6].into_iter()),
                [0..1, 1..2, 2..3, 3..5, 5..6, 6..7]
            );
        }
    }
}
