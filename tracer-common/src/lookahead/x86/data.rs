//! Lists the loads and stores of x86 instructions, except those on the thread's stack.

use super::decode::Access;
use super::decode::op::{Op, RareOp};
use super::host::Host;
use super::machine::{Machine, Step};
use super::registers::{Register, Registers};
use crate::lookahead::core::accesses::AccessKind;
use crate::lookahead::core::regions::Region;
use crate::lookahead::core::value::Value;

/// A function may use this many bytes below the stack pointer.
const RED_ZONE: u64 = 128;

impl Machine {
    /// The first thread's stack is a mapping of its own. The C library puts another thread's
    /// control block, which starts with its own address, at the top of that thread's stack. Any
    /// other stack, such as a goroutine's, lies amid other data and has no known end.
    #[inline(always)]
    pub(super) fn find_stack(&mut self, host: &mut impl Host) -> Step {
        self.stack_end = self.registers[Register::SP].bits;
        let control_block = self.registers[Register::FS_BASE];
        let region = self.core.region(host, self.stack_end)?;
        if region.has(Region::GROWS_DOWN) {
            self.stack_end = region.end;
        } else if region.contains(control_block.bits)
            && self.core.load(host, control_block, 8)? == control_block
        {
            self.stack_end = self.stack_end.max(control_block.bits);
        }
        Ok(())
    }

    /// Lists what the current instruction does with the operand in its ModRM.
    #[inline(always)]
    pub(super) fn list_operand(&mut self, host: &impl Host) {
        let (access, evex) = (self.instruction.access, self.instruction.evex);
        // With a mask, the form does not say which bytes are accessed.
        if evex.mask().is_none() {
            let loads = access.has(Access::LOAD) || access.has(Access::LOAD_VECTOR);
            let stores = access.has(Access::STORE) || access.has(Access::STORE_VECTOR);
            self.list_accesses(
                host,
                self.address,
                self.instruction.memory_size().into(),
                loads,
                stores,
            );
        }
    }

    /// Lists a load, a store, or both of one place. Both are one access if they are atomic.
    #[inline(always)]
    pub(super) fn list_accesses(
        &mut self,
        host: &impl Host,
        address: Value,
        size: u64,
        loads: bool,
        stores: bool,
    ) {
        if !host.lists_accesses()
            || self.instruction.access != Access::NONE && self.instruction.base == Register::SP
            || is_on_stack(address.bits, &self.registers, self.stack_end)
        {
            return;
        }
        let is_atomic =
            self.instruction.is_locked || matches!(self.instruction.op, Op::Rare(RareOp::Exchange));
        let mut list = |kind| self.core.list(address.bits, size, kind);
        if is_atomic {
            return list(AccessKind::Atomic);
        }
        if loads {
            list(AccessKind::Load);
        }
        if stores {
            list(AccessKind::Store);
        }
    }
}

/// Whether `address` is in the part of the thread's stack that is in use.
#[inline(always)]
pub(super) fn is_on_stack(address: u64, registers: &Registers, stack_end: u64) -> bool {
    (registers[Register::SP].bits.wrapping_sub(RED_ZONE)..stack_end).contains(&address)
}
