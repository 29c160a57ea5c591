//! The integer instructions that belong to no larger family, and those on AVX-512's masks.

use crate::lookahead::core::stop::StopReason;
use crate::lookahead::core::value::{Value, sign_mask};
use crate::lookahead::x86::decode::Encoding;
use crate::lookahead::x86::decode::op::{Op, RareOp};
use crate::lookahead::x86::flags::{Flag, Flags};
use crate::lookahead::x86::host::Host;
use crate::lookahead::x86::machine::{Machine, Step};
use crate::lookahead::x86::registers::Register;

impl Machine {
    #[inline(always)]
    pub(in crate::lookahead::x86) fn execute_rare(&mut self, host: &mut impl Host) -> Step {
        let Op::Rare(op) = self.instruction.op else {
            return Ok(());
        };
        let (size, flags) = (self.size(), self.flags);
        if self.instruction.encoding != Encoding::Legacy {
            // The mask registers are vector registers, though they are kept with the general ones.
            self.doubts.from_vectors |= self.a().unknown | self.b().unknown != 0;
        }
        let result = match op {
            RareOp::Increment | RareOp::Decrement => {
                let change = if op == RareOp::Increment { 1 } else { u64::MAX };
                let result = self.add(self.a(), Value::known(change), Value::ZERO);
                self.flags = self.flags.with(Flag::Carry, flags.get(Flag::Carry));
                result
            }
            RareOp::AddWithCarry => self.add(self.a(), self.b(), flags.get(Flag::Carry)),
            RareOp::SubtractWithBorrow => {
                let (a, b) = self.cancelling_operands();
                self.subtract(a, b, flags.get(Flag::Carry))
            }
            RareOp::AddThroughCarry | RareOp::AddThroughOverflow => {
                let flag = if op == RareOp::AddThroughCarry {
                    Flag::Carry
                } else {
                    Flag::Overflow
                };
                let sum = self.add(self.a(), self.b(), flags.get(flag));
                self.flags = flags.with(flag, self.flags.get(Flag::Carry));
                sum
            }
            RareOp::Not => !self.a(),
            RareOp::WidenAccumulator => self.a().sign_extend(size / 2),
            RareOp::SpreadSign => self.a().sign_extend(size).rearrange(sign_mask),
            RareOp::ExchangeUnlessSame if self.instruction.a == self.instruction.b => return Ok(()),
            RareOp::Exchange | RareOp::ExchangeUnlessSame => self.replace_b(self.a()),
            RareOp::ExchangeAdd => {
                let sum = self.add(self.a(), self.b(), Value::ZERO);
                self.replace_b(self.a());
                sum
            }
            RareOp::CompareExchange => {
                let result = self.compare_exchange();
                // Another CPU holds the kernel's lock now, and may well have let go of it by then.
                let has_failed = self.flags.get(Flag::Zero) == Value::ZERO;
                if has_failed && self.instruction.is_locked && self.core.is_in_kernel() {
                    return self.stop(StopReason::Pause);
                }
                result
            }
            RareOp::Forget | RareOp::ForgetWithFlags => {
                self.check_skipped(host)?;
                if op == RareOp::ForgetWithFlags {
                    self.flags = Flags::UNKNOWN;
                }
                self.doubts.from_elsewhere = true;
                Value::UNKNOWN
            }
            RareOp::StoreMxcsr => {
                self.doubts.from_vectors = true;
                self.registers[Register::MXCSR]
            }
            RareOp::MaskMove => self.b().truncate(self.rm_size()),
            RareOp::MaskAnd => (self.a() & self.b()).truncate(self.rm_size()),
            RareOp::MaskAndNot => (!self.a() & self.b()).truncate(self.rm_size()),
            RareOp::MaskOr => (self.a() | self.b()).truncate(self.rm_size()),
            RareOp::MaskNot => (!self.b()).truncate(self.rm_size()),
            RareOp::MaskXor | RareOp::MaskXorNot => {
                let (a, b) = self.cancelling_operands();
                (if op == RareOp::MaskXor { a ^ b } else { !a ^ b }).truncate(self.rm_size())
            }
            RareOp::MaskJoin => {
                let half = self.rm_size() / 2;
                self.a().truncate(half).shift_left(half * 8) ^ self.b().truncate(half)
            }
            _ => return self.execute_implicit(host, op),
        };
        self.write(result);
        Ok(())
    }

    /// Runs an instruction that names no destination.
    #[inline(always)]
    fn execute_implicit(&mut self, host: &mut impl Host, op: RareOp) -> Step {
        let flags = self.flags;
        match op {
            RareOp::Leave => {
                self.registers[Register::SP] = self.registers[Register::BP];
                self.registers[Register::BP] = self.pop(host)?;
            }
            RareOp::CompareExchangePair => return self.compare_exchange_pair(host),
            RareOp::ClearCarry => self.flags = flags.with(Flag::Carry, Value::ZERO),
            RareOp::SetCarry => self.flags = flags.with(Flag::Carry, !Value::ZERO),
            RareOp::FlipCarry => self.flags = flags.with(Flag::Carry, !flags.get(Flag::Carry)),
            RareOp::ClearDirection => self.strings_descend = false,
            RareOp::SetDirection => self.strings_descend = true,
            RareOp::LoadFlags => {
                let overflow = flags.get(Flag::Overflow);
                self.flags = Flags::from_rflags(self.b()).with(Flag::Overflow, overflow);
            }
            RareOp::MaskTest => self.test_masks(self.a() & self.b(), !self.a() & self.b()),
            RareOp::MaskOrTest => self.test_masks(self.a() | self.b(), !(self.a() | self.b())),
            // This is `swapgs`.
            RareOp::ReadCounterAndCpu
                if self.instruction.b == Register::AX && self.core.is_in_kernel() =>
            {
                return self.stop(StopReason::KernelExit);
            }
            // Its neighbours differ from `rdtscp` only in the bits that would name a register.
            RareOp::ReadCounterAndCpu if self.instruction.b != Register::CX => {
                return self.stop(StopReason::UnknownInstruction);
            }
            RareOp::ReadCounter | RareOp::ReadCounterAndCpu if self.traps_on_clock => {
                return self.stop(StopReason::Fault);
            }
            RareOp::ReadCounter | RareOp::ReadCounterAndCpu => {
                self.doubts.from_elsewhere = true;
                self.registers.write(Register::AX, 4, Value::UNKNOWN);
                self.registers.write(Register::DX, 4, Value::UNKNOWN);
                if op == RareOp::ReadCounterAndCpu {
                    self.registers.write(Register::CX, 4, Value::UNKNOWN);
                }
            }
            // Whether it faults depends on the kernel, so it is only noted.
            RareOp::WriteFsBase => {
                self.has_met_write_of_fs_base = true;
                return self.stop(StopReason::UnknownInstruction);
            }
            RareOp::SkipX87 => return self.check_skipped(host),
            RareOp::LoadControlWord => self.set_control_word(self.b()),
            RareOp::LoadMxcsr if self.b().ones() >> 16 != 0 => return self.stop(StopReason::Fault),
            RareOp::LoadMxcsr => self.set_mxcsr(self.b()),
            RareOp::Pause => return self.stop(StopReason::Pause),
            RareOp::Syscall => return self.stop(StopReason::Syscall),
            _ => return self.stop(StopReason::Fault),
        }
        Ok(())
    }

    #[inline(always)]
    fn test_masks(&mut self, for_zero: Value, for_carry: Value) {
        let size = self.rm_size();
        self.flags = Flags::of_tests(for_zero.truncate(size), for_carry.truncate(size));
    }

    /// Writes `value` to operand `b`, and returns what was there.
    #[inline(always)]
    fn replace_b(&mut self, value: Value) -> Value {
        let old = self.b();
        self.registers.write(self.instruction.b, self.size(), value);
        old
    }

    #[inline(always)]
    fn compare_exchange(&mut self) -> Value {
        self.subtract(self.registers[Register::AX], self.a(), Value::ZERO);
        let equal = self.flags.get(Flag::Zero);
        let result = equal.select(self.b(), self.a());
        self.write_unless(equal, Register::AX, self.a());
        result
    }

    #[inline(always)]
    fn compare_exchange_pair(&mut self, host: &mut impl Host) -> Step {
        let size = self.size();
        if size == 8 && !self.address.ones().is_multiple_of(16) {
            return self.stop(StopReason::Fault);
        }
        self.list_accesses(host, self.address, 2 * size, true, true);
        let low = self.core.load(host, self.address, size)?;
        let high = self.core.load(host, self.address.offset(size), size)?;
        let differences =
            (low ^ self.registers[Register::AX]) | (high ^ self.registers[Register::DX]);
        self.flags = self
            .flags
            .with(Flag::Zero, differences.truncate(size).is_zero());
        self.write_unless(self.flags.get(Flag::Zero), Register::AX, low);
        self.write_unless(self.flags.get(Flag::Zero), Register::DX, high);
        // Either way, dx:ax now holds what was in memory.
        let new = |machine: &Self, wanted, old| {
            let equal = machine.flags.get(Flag::Zero);
            equal.select(machine.registers[wanted], machine.registers[old])
        };
        self.core.store(
            host,
            self.address,
            size,
            new(self, Register::BX, Register::AX),
        )?;
        self.core.store(
            host,
            self.address.offset(size),
            size,
            new(self, Register::CX, Register::DX),
        )
    }

    #[inline(always)]
    fn write_unless(&mut self, condition: Value, register: Register, value: Value) {
        let old = self.registers[register];
        self.registers.write(register, self.size(), value);
        self.registers[register] = condition.select(old, self.registers[register]);
    }
}
