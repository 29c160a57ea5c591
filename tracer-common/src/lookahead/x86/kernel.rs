//! What differs when the interrupted code is the kernel's.
//!
//! The trace is to show what that code would have done had it not been interrupted. The interrupt
//! has changed a few of the kernel's variables and the stack below `sp`, and will put them back or
//! leave them dead. So before the first step the trace stores their old values, or unknown ones.

use super::decode::op::{KernelOp, Op};
use super::flags::{Flag, Flags};
use super::host::Host;
use super::machine::{Machine, Step};
use super::registers::Register;
use crate::lookahead::core::memory::LINE;
use crate::lookahead::core::stop::StopReason;
use crate::lookahead::core::value::{Value, low_bits};

/// The bits of RFLAGS.
pub(super) const TRAP: u64 = 1 << 8;
const INTERRUPTS: u64 = 1 << 9;
pub(super) const DIRECTION: u64 = 1 << 10;
pub(super) const ALIGNMENT_CHECK: u64 = 1 << 18;
const AUXILIARY_CARRY: u64 = 1 << 4;
/// `pushf` writes this one as zero.
const RESUME: u64 = 1 << 16;

impl Machine {
    /// Makes the trace that has just been started one of kernel code. `cpu_base` is the base of `gs`,
    /// and `saved_sp` the address at which a context switch saves the thread's stack pointer.
    #[inline(always)]
    pub fn enter_kernel(&mut self, flags: u64, cpu_base: u64, saved_sp: u64) {
        self.core.enter_kernel(saved_sp);
        self.system_flags = Value::known(flags & !RESUME);
        self.registers[Register::GS_BASE] = Value::known(cpu_base);
        self.registers[Register::FS_BASE] = Value::UNKNOWN;
    }

    /// Takes back what the interrupt has added to the counter of four bytes at `address`.
    #[inline(always)]
    pub fn restore_counter(&mut self, host: &mut impl Host, address: u64, added: u32) -> Step {
        let count = self.core.load(host, Value::known(address), 4)?;
        let old = count.offset(u64::from(added).wrapping_neg());
        self.core.store(host, Value::known(address), 4, old)
    }

    /// Makes the bytes from `start` on unknown, up to `end` or else to the end of their cache line.
    /// Returns where that line ends.
    #[inline(always)]
    pub fn forget_bytes(&mut self, host: &mut impl Host, start: u64, end: u64) -> Step<u64> {
        let bytes = low_bits(end.wrapping_sub(start).min(LINE)) << (start % LINE);
        self.core.forget_in_line(host, start, bytes)?;
        Ok((start | (LINE - 1)).wrapping_add(1))
    }

    #[inline(always)]
    pub(super) fn execute_in_kernel(&mut self, host: &mut impl Host) -> Step {
        let Op::Kernel(op) = self.instruction.op else {
            return Ok(());
        };
        if !self.core.is_in_kernel() {
            return self.stop(match op {
                KernelOp::Halt => StopReason::Fault,
                _ => StopReason::UnknownInstruction,
            });
        }
        match (op, self.instruction.b) {
            (KernelOp::PushFlags, _) => return self.push(host, self.all_flags()),
            (KernelOp::PopFlags, _) => {
                let flags = self.pop(host)?;
                if flags.unknown & (TRAP | DIRECTION) != 0 || flags.bits & TRAP != 0 {
                    return self.stop(StopReason::UnknownCondition);
                }
                self.strings_descend = flags.bits & DIRECTION != 0;
                (self.system_flags, self.flags) = (flags, Flags::from_rflags(flags));
            }
            (KernelOp::SetInterrupts, _) => {
                self.set_system_flag(INTERRUPTS, self.instruction.opcode)
            }
            (KernelOp::SetUserAccess, Register::DX | Register::BX) => {
                self.set_system_flag(ALIGNMENT_CHECK, self.instruction.b.0);
            }
            (KernelOp::ReadKeys, Register::SI) => {
                // A key that is not denied is surely allowed, and the others may be.
                let keys = Value {
                    bits: 0,
                    unknown: self.core.pages.denied_keys.0,
                };
                self.registers.write(Register::AX, 4, keys);
                self.registers[Register::DX] = Value::ZERO;
            }
            (KernelOp::ReadControl, _) => {
                self.registers[self.instruction.destination] = Value::UNKNOWN
            }
            (KernelOp::WriteControl, _) => return self.stop(StopReason::ContextSwitch),
            (KernelOp::WriteModelRegister, _) if self.writes_harmless_register() => {}
            (KernelOp::Invalidate, _) => {}
            (KernelOp::Verify, _) => self.flags = self.flags.without(Flag::Zero),
            (KernelOp::RestoreVectors, _) => self.forget_vectors(),
            (KernelOp::Halt, _) => return self.stop(StopReason::Pause),
            (KernelOp::Return, _) => return self.stop(StopReason::KernelExit),
            _ => return self.stop(StopReason::UnknownInstruction),
        }
        Ok(())
    }

    /// Sets a bit of RFLAGS to the lowest bit of `value`.
    #[inline(always)]
    fn set_system_flag(&mut self, flag: u64, value: u8) {
        self.system_flags =
            (self.system_flags).merge(flag, Value::known(u64::from(value % 2) * flag));
    }

    #[inline(always)]
    fn all_flags(&self) -> Value {
        let direction = Value::known(u64::from(self.strings_descend) * DIRECTION);
        let mut all =
            (self.system_flags.merge(DIRECTION, direction)).merge(AUXILIARY_CARRY, Value::UNKNOWN);
        for flag in [
            Flag::Carry,
            Flag::Overflow,
            Flag::Zero,
            Flag::Sign,
            Flag::Parity,
        ] {
            let place = flag.place_in_rflags();
            all = all.merge(1 << place, self.flags.get(flag).shift_left(place));
        }
        all
    }

    /// Whether `wrmsr` controls speculation, a timer or the interrupt controller. Those writes change
    /// nothing that a trace reads, and do not fault.
    #[inline(always)]
    fn writes_harmless_register(&self) -> bool {
        let number = self.registers[Register::CX].truncate(4);
        number.is_known() && matches!(number.bits, 0x48 | 0x49 | 0x6e0 | 0x800..0x900)
    }
}
