//! Instructions that count, test or pick bits.

use crate::lookahead::core::value::{Value, low_bits, low_bytes, opaque, smear_down, spare_bits};
use crate::lookahead::x86::decode::op::{BitOp, Op};
use crate::lookahead::x86::flags::{Flag, Flags};
use crate::lookahead::x86::host::Host;
use crate::lookahead::x86::machine::{Machine, Step};
use crate::lookahead::x86::registers::Register;

impl Machine {
    #[inline(always)]
    pub(in crate::lookahead::x86) fn execute_bits(&mut self, host: &mut impl Host) -> Step {
        let Op::Bits(op) = self.instruction.op else {
            return Ok(());
        };
        let size = self.size();
        let (a, b) = (self.a().truncate(size), self.b().truncate(size));
        let lowered = b.offset(u64::MAX);
        match op {
            BitOp::TestBit | BitOp::SetBit | BitOp::ClearBit | BitOp::FlipBit => {
                return self.test_bit(host, op);
            }
            BitOp::ScanForward => self.write_scan(b, trailing_zeros(b, size)),
            BitOp::ScanReverse => {
                self.write_scan(
                    b,
                    leading_zeros(b, size) ^ Value::known(63 - spare_bits(size)),
                );
            }
            BitOp::TrailingZeros => self.write_count(b, trailing_zeros(b, size)),
            BitOp::LeadingZeros => self.write_count(b, leading_zeros(b, size)),
            BitOp::CountOnes => {
                self.flags = Flags::CLEAR.with(Flag::Zero, b.is_zero());
                self.write(Value::unless(b.unknown, b.bits.count_ones().into()));
            }
            BitOp::SwapBytes => {
                self.write(b.rearrange(u64::swap_bytes).shift_right(spare_bits(size)))
            }
            BitOp::AndNot => self.write_picked(!a & b, Value::ZERO),
            BitOp::ClearLowest => self.write_picked(b & lowered, b.is_zero()),
            BitOp::MaskToLowest => {
                let doubt = first_doubt(b);
                self.write_picked(Value::carried(doubt, b.bits ^ lowered.bits), b.is_zero());
            }
            BitOp::IsolateLowest => self.write_picked(b & !lowered, !b.is_zero()),
            BitOp::ZeroHigh => {
                let kept = a.truncate(1);
                let mask = Value::unless(kept.unknown, low_bits(kept.bits));
                let too_many = Value::unless(kept.unknown, (kept.bits >= size * 8).into());
                self.write_picked(b & mask, too_many);
            }
            BitOp::ExtractField => {
                let (start, length) = (a.bits & 0xff, a.bits >> 8 & 0xff);
                let field = if start < 64 {
                    b.shift_right(start)
                } else {
                    Value::ZERO
                };
                let field = field & Value::known(low_bits(length));
                self.write_picked(field ^ Value::unless(a.unknown & 0xffff, 0), Value::ZERO);
                self.flags = self.flags.without(Flag::Sign);
            }
            BitOp::Deposit => {
                self.core.spend(4);
                self.write(Value::unless(
                    a.unknown | b.unknown,
                    deposit(a.bits, b.bits),
                ));
            }
            BitOp::Gather => {
                self.core.spend(4);
                self.write(Value::unless(a.unknown | b.unknown, gather(a.bits, b.bits)));
            }
            BitOp::Crc32 => {
                self.core.spend(4);
                let (sum, data) = (a.truncate(4), b.truncate(self.rm_size()));
                let bits = crc32c(sum.bits ^ data.bits, self.rm_size());
                self.write(Value::unless(sum.unknown | data.unknown, bits).truncate(4));
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn write_scan(&mut self, source: Value, place: Value) {
        self.flags = Flags::UNKNOWN.with(Flag::Zero, source.is_zero());
        if source.ones() != 0 {
            return self.write(place);
        }
        // With no bit to find the destination stays, but CPUs differ on its upper half.
        let destination = &mut self.registers[self.instruction.destination];
        let upper_half = if self.instruction.size == 4 {
            !low_bytes(4)
        } else {
            0
        };
        destination.unknown |=
            destination.bits & upper_half | Value::unless(source.unknown, 0).unknown;
    }

    #[inline(always)]
    fn write_count(&mut self, source: Value, count: Value) {
        let flags = Flags::UNKNOWN.with(Flag::Carry, source.is_zero());
        self.flags = flags.with(Flag::Zero, count.is_zero());
        self.write(count);
    }

    #[inline(always)]
    fn write_picked(&mut self, result: Value, carry: Value) {
        self.write_logical(result);
        self.flags = self.flags.with(Flag::Carry, carry).without(Flag::Parity);
    }

    #[inline(always)]
    fn test_bit(&mut self, host: &mut impl Host, op: BitOp) -> Step {
        let size = self.size();
        let in_memory = self.instruction.a == Register::MEMORY;
        if in_memory {
            if self.instruction.b != Register::IMMEDIATE {
                let words = |bits: u64| (bits as i64 >> 3) as u64 & size.wrapping_neg();
                self.address = self.address + self.b().sign_extend(size).rearrange(words);
            }
            self.registers[Register::MEMORY] = self.core.load(host, self.address, size)?;
            self.list_accesses(host, self.address, size, true, op != BitOp::TestBit);
        }
        let place = self.b() & Value::known(63 - spare_bits(size));
        let (word, mask) = (
            self.a(),
            Value::unless(place.unknown, 1 << (place.bits & 63)),
        );
        let carry = word.bit(place.bits) ^ Value::unless(place.unknown, 0);
        self.flags = Flags::UNKNOWN
            .with(Flag::Zero, self.flags.get(Flag::Zero))
            .with(Flag::Carry, carry);
        let result = match op {
            BitOp::SetBit => word | mask,
            BitOp::ClearBit => word & !mask,
            BitOp::FlipBit => word ^ mask,
            _ => return Ok(()),
        };
        if in_memory {
            return self.core.store(host, self.address, size, result);
        }
        self.write(result);
        Ok(())
    }
}

/// The unknown bits below the lowest that is certainly set.
#[inline(always)]
fn first_doubt(value: Value) -> u64 {
    value.unknown & value.ones().wrapping_sub(1) & !value.ones()
}

#[inline(always)]
fn trailing_zeros(value: Value, size: u64) -> Value {
    let zeros = value.bits.wrapping_sub(1) & !value.bits & low_bytes(size);
    Value::unless(first_doubt(value), zeros.count_ones().into())
}

#[inline(always)]
fn leading_zeros(value: Value, size: u64) -> Value {
    let zeros = !smear_down(value.ones()) & low_bytes(size);
    Value::unless(value.unknown & zeros, zeros.count_ones().into())
}

// These loops have no branches, each of which would double the verifier's work.

#[inline(always)]
fn deposit(mut bits: u64, mask: u64) -> u64 {
    let mut result = 0;
    for place in 0..64 {
        let wanted = mask >> place & 1;
        result |= (bits & wanted) << place;
        bits >>= wanted;
    }
    result
}

#[inline(always)]
fn gather(bits: u64, mask: u64) -> u64 {
    let mut result = 0;
    for place in (0..64).rev() {
        let wanted = mask >> place & 1;
        result = result << wanted | bits >> place & wanted;
    }
    result
}

#[inline(always)]
fn crc32c(mut state: u64, bytes: u64) -> u64 {
    const POLYNOMIAL: u64 = 0x82f6_3b78;
    for _ in 0..bytes.min(8) {
        for _ in 0..8 {
            state = (state >> 1) ^ (POLYNOMIAL * opaque(state & 1));
        }
    }
    state
}
