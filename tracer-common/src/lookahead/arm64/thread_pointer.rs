//! Decides whether the kernel's copy of the thread pointer can be trusted.
//!
//! TPIDR_EL0 stays in the CPU during an interrupt, and the kernel saves it only at a context switch.
//! A new thread's copy is right from its start. But `exec` leaves the old program's pointer in the
//! first thread's copy. That copy therefore counts only if it leads to a thread control block that
//! refers back to the same place.

use super::host::Host;
use super::machine::Machine;
use crate::lookahead::core::trace::Core;
use crate::lookahead::core::value::Value;

/// In glibc the first word at the thread pointer leads to a table, whose second entry holds the
/// address of the first module's variables. Those follow the 16 bytes at the thread pointer.
const GLIBC_FIRST_MODULE: u64 = 16;
const GLIBC_BLOCK_SIZE: u64 = 16;
/// musl's `struct pthread` ends at the thread pointer, and starts with its own address.
const MUSL_BLOCK_SIZE: u64 = 200;

/// The word at `address`, or 0 if it cannot be read. This is no access of the thread's.
#[inline(always)]
fn peek(core: &mut Core, host: &mut impl Host, address: u64) -> u64 {
    core.load(host, Value::known(address), 8)
        .map_or(0, Value::ones)
}

#[inline(always)]
fn is_control_block(core: &mut Core, host: &mut impl Host, pointer: u64) -> bool {
    let table = peek(core, host, pointer);
    let variables = peek(core, host, table.wrapping_add(GLIBC_FIRST_MODULE));
    // They are further on if they have a larger alignment.
    let gap = variables.wrapping_sub(pointer);
    let musl_block = pointer.wrapping_sub(MUSL_BLOCK_SIZE);
    (GLIBC_BLOCK_SIZE..=4096).contains(&gap) && gap & (gap - 1) == 0
        || musl_block != 0 && peek(core, host, musl_block) == musl_block
}

impl Machine {
    #[inline(always)]
    pub(super) fn checked_thread_pointer(&mut self, host: &mut impl Host) -> Value {
        if self.may_have_old_thread_pointer {
            self.may_have_old_thread_pointer = false;
            self.core.spend(4);
            if !is_control_block(&mut self.core, host, self.thread_pointer.bits) {
                self.thread_pointer = Value::UNKNOWN;
            }
        }
        self.thread_pointer
    }
}
