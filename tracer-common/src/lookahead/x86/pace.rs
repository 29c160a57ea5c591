//! Tells the trace's pace of an instruction that needs the full interpreter.

use super::decode::Access;
use super::decode::op::{FloatOp, Op, ProductOp, RareOp};
use super::host::Host;
use super::machine::{Machine, Step};
use super::registers::Register;

/// The pace numbers the vector registers from here on.
const FIRST_VECTOR: u8 = 64;
/// An atomic instruction holds up all others for about as long as this many would take.
const ATOMIC_OPERATIONS: u64 = 40;

impl Machine {
    /// Whether the instruction reads its memory operand with no mask, which could leave all of it out.
    #[inline(always)]
    pub(super) fn loads_whole_operand(&self) -> bool {
        let access = self.instruction.access;
        (access.has(Access::LOAD) || access.has(Access::LOAD_VECTOR))
            && self.instruction.evex.mask().is_none()
    }

    /// The memory operand has been located.
    #[inline(always)]
    pub(super) fn pace(&mut self, host: &impl Host) -> Step {
        if self.instruction.access != Access::NONE {
            let (it, pace) = (&self.instruction, &mut self.core.pace);
            let inputs = pace.ready(it.base.0, it.index.0);
            pace.load(Register::MEMORY.0, inputs, self.address.bits);
            if host.lists_accesses() {
                self.list_operand(host);
            }
        }
        let (it, pace) = (&self.instruction, &mut self.core.pace);
        let (cycles, first) = match it.op {
            Op::Product(ProductOp::Divide | ProductOp::DivideSigned) => (14, 0),
            Op::Product(_) => (3, 0),
            Op::Float(op, _) | Op::Floats(op, _) => match op {
                FloatOp::Over | FloatOp::Root => (14, FIRST_VECTOR),
                _ => (4, FIRST_VECTOR),
            },
            Op::Vector(_)
            | Op::Text
            | Op::Lanes(..)
            | Op::LanesToMask(..)
            | Op::Shuffle(..)
            | Op::Element(..)
            | Op::Each(..) => (1, FIRST_VECTOR),
            _ => (1, 0),
        };
        // Only the CPU's own registers, which are below 32, come in two kinds.
        let number = |it: Register| it.0 % 64 + first * (1 - it.0 / 32 % 2);
        let destination = number(it.destination);
        let inputs = pace.ready(number(it.a), number(it.b));
        pace.compute(destination, inputs, cycles);
        if it.destination == Register::MEMORY {
            pace.store(destination, self.address.bits);
        }
        let is_exchange = matches!(it.op, Op::Rare(RareOp::Exchange)) && it.access != Access::NONE;
        if it.is_locked || is_exchange {
            pace.add_operations(ATOMIC_OPERATIONS);
        }
        Ok(())
    }
}
