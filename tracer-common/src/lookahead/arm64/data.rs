//! Lists the loads and stores of A64 instructions, except those on the thread's stack.

use super::host::Host;
use super::machine::{Machine, Step};
use crate::lookahead::core::accesses::AccessKind;
use crate::lookahead::core::regions::Region;

/// An entry of the list holds no larger size. Only `dc zva` can exceed it, on a few CPUs.
const LARGEST_ACCESS: u64 = 64;

impl Machine {
    /// The first thread's stack is a mapping of its own. The C library puts another thread's
    /// control block at the top of that thread's stack. Any other stack, such as a goroutine's, lies
    /// amid other data and has no known end.
    #[inline(always)]
    pub(super) fn find_stack(&mut self, host: &mut impl Host) -> Step {
        self.stack_end = self.general.sp().bits;
        let region = self.core.region(host, self.stack_end)?;
        if region.has(Region::GROWS_DOWN) {
            self.stack_end = region.end;
        } else if !self.may_have_old_thread_pointer && region.contains(self.thread_pointer.bits) {
            self.stack_end = self.stack_end.max(self.thread_pointer.bits);
        }
        Ok(())
    }

    /// Lists an access of the current instruction that is not addressed through the stack pointer.
    #[inline(always)]
    pub(super) fn list_access(&mut self, address: u64, size: u64, kind: AccessKind) {
        let is_on_stack = (self.general.sp().bits..self.stack_end).contains(&address);
        if !is_on_stack && (1..=LARGEST_ACCESS).contains(&size) {
            self.core.list(address, size, kind);
        }
    }
}
