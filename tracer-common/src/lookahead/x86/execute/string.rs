//! String instructions. A repeated one runs one round a step, as it does under a debugger.

use crate::lookahead::core::pages::{PAGE, Page};
use crate::lookahead::core::regions::Region;
use crate::lookahead::core::stop::StopReason;
use crate::lookahead::core::value::{Value, low_bytes};
use crate::lookahead::x86::decode::op::{Op, Repeat, StringOp};
use crate::lookahead::x86::flags::Flag;
use crate::lookahead::x86::host::Host;
use crate::lookahead::x86::machine::{Machine, Step};
use crate::lookahead::x86::registers::Register;

/// A copy or fill of more rounds than this is not followed: what it writes becomes unknown.
const MOST_ROUNDS: u64 = 128;

impl Machine {
    #[inline(always)]
    pub(in crate::lookahead::x86) fn execute_string(&mut self, host: &mut impl Host) -> Step {
        let Op::String(op, repeat) = self.instruction.op else {
            return Ok(());
        };
        if repeat != Repeat::Once {
            let rounds = self.registers[Register::CX];
            if !rounds.is_known() {
                return self.stop(StopReason::UnknownCondition);
            }
            if rounds.bits == 0 {
                return Ok(());
            }
            let writes = matches!(op, StringOp::Copy | StringOp::Fill);
            if writes && !self.strings_descend {
                if self.core.is_in_kernel() {
                    return self.write_in_kernel(host, op);
                }
                if rounds.bits > MOST_ROUNDS {
                    return self.skip_rounds(host, op, rounds.bits);
                }
            }
        }
        self.run_round(host, op)?;
        if repeat == Repeat::Once {
            return Ok(());
        }
        self.advance(Register::CX, u64::MAX);
        let mut again = self.registers[Register::CX].bits != 0;
        if matches!(op, StringOp::Compare | StringOp::Scan) {
            let equal = self.flags.get(Flag::Zero);
            if !equal.is_known() {
                return self.stop(StopReason::UnknownCondition);
            }
            again &= (equal.bits != 0) == (repeat == Repeat::WhileEqual);
        }
        if again {
            self.go_to(self.core.ip);
        }
        Ok(())
    }

    #[inline(always)]
    fn run_round(&mut self, host: &mut impl Host, op: StringOp) -> Step {
        let size = self.size();
        let stride = if self.strings_descend {
            size.wrapping_neg()
        } else {
            size
        };
        let mut value = self.registers[Register::AX];
        if matches!(op, StringOp::Copy | StringOp::Fetch | StringOp::Compare) {
            let source = self.registers[self.instruction.segment] + self.registers[Register::SI];
            value = self.core.load(host, source, size)?;
            self.list_accesses(host, source, size, true, false);
            self.advance(Register::SI, stride);
        }
        let destination = self.registers[Register::DI];
        match op {
            StringOp::Fetch => {
                self.registers.write(Register::AX, size, value);
                return Ok(());
            }
            StringOp::Copy | StringOp::Fill => self.core.store(host, destination, size, value)?,
            StringOp::Compare | StringOp::Scan => {
                let other = self.core.load(host, destination, size)?;
                self.subtract(value, other, Value::ZERO);
            }
        }
        let stores = matches!(op, StringOp::Copy | StringOp::Fill);
        self.list_accesses(host, self.registers[Register::DI], size, !stores, stores);
        self.advance(Register::DI, stride);
        Ok(())
    }

    /// Goes on with a copy or a fill. The kernel does even the shortest with `rep`, and then reads
    /// what it wrote, so this takes eight bytes a step. Of a long one it skips a page a step.
    #[inline(always)]
    fn write_in_kernel(&mut self, host: &mut impl Host, op: StringOp) -> Step {
        let (size, to) = (self.size(), self.registers[Register::DI]);
        let from = match op {
            StringOp::Copy => {
                self.registers[self.instruction.segment] + self.registers[Register::SI]
            }
            _ => to,
        };
        if !to.is_known() || !from.is_known() {
            return self.stop(StopReason::UnknownStore);
        }
        let left = self.registers[Register::CX]
            .bits
            .min(1 << 56)
            .wrapping_mul(size);
        let in_pages =
            left.min(PAGE - (to.bits % PAGE).max(from.bits % PAGE)) & size.wrapping_neg();
        let is_in_user_memory = to.bits >> 63 == 0;
        let done = if in_pages != 0 && (is_in_user_memory || left > 8 * MOST_ROUNDS) {
            self.core.page_with(host, from.bits, Page::READABLE)?;
            (self.core).lose_in_page(host, to.bits, to.bits.wrapping_add(in_pages))?;
            in_pages
        } else {
            let overlaps = (1..8).contains(&to.bits.wrapping_sub(from.bits));
            let width = if left < 8 || overlaps { size } else { 8 };
            let value = match op {
                StringOp::Copy => self.core.load(host, from, width)?,
                _ => (self.registers[Register::AX].truncate(size))
                    .rearrange(|bits| bits.wrapping_mul(u64::MAX / low_bytes(size).max(1))),
            };
            self.core.store(host, to, width, value)?;
            width
        };
        self.advance(Register::SI, done * u64::from(op == StringOp::Copy));
        self.advance(Register::DI, done);
        self.advance(Register::CX, (done / size.max(1)).wrapping_neg());
        if done != left {
            self.go_to(self.core.ip);
        }
        Ok(())
    }

    #[inline(always)]
    fn skip_rounds(&mut self, host: &mut impl Host, op: StringOp, rounds: u64) -> Step {
        let start = self.registers[Register::DI];
        if !start.is_known() {
            return self.stop(StopReason::UnknownStore);
        }
        if (start.bits | rounds) >> 56 != 0 {
            return self.stop(StopReason::Fault);
        }
        let length = rounds * self.size();
        if op == StringOp::Copy {
            let source = self.registers[self.instruction.segment] + self.registers[Register::SI];
            if !source.is_known() {
                return self.stop(StopReason::UnknownLoad);
            }
            self.core.check_range(
                host,
                source.bits,
                source.bits.wrapping_add(length),
                Region::READABLE,
            )?;
            self.advance(Register::SI, length);
        }
        self.core
            .lose_memory(host, start.bits, start.bits + length)?;
        self.advance(Register::DI, length);
        self.registers[Register::CX] = Value::ZERO;
        Ok(())
    }
}
