//! The course of a vector instruction: its operand is loaded, its result is computed lane by lane
//! into [`Machine::result`], and that is masked and written.

use super::lanes::Elements;
use crate::lookahead::core::stop::StopReason;
use crate::lookahead::core::value::Value;
use crate::lookahead::x86::decode::op::{LaneOp, Op, VectorOp};
use crate::lookahead::x86::decode::{Access, Encoding};
use crate::lookahead::x86::flags::Flags;
use crate::lookahead::x86::host::{Host, Routine};
use crate::lookahead::x86::machine::{Machine, Step};
use crate::lookahead::x86::registers::{LANES, Register, Vector};

/// An instruction with this many elements is always computed. See [`Machine::can_afford`].
const FEW_ELEMENTS: u64 = 4;

impl Machine {
    #[inline(always)]
    pub(in crate::lookahead::x86) fn execute_vector(&mut self, host: &mut impl Host) -> Step {
        if self.is_skipped() {
            self.check_skipped(host)?;
        }
        if self.instruction.evex.rounds() {
            return self.skip_vector();
        }
        match self.instruction.op {
            Op::Vector(VectorOp::ForgetVector) => self.result.forget(),

            Op::Vector(VectorOp::TestAll) => return self.test_all(),
            Op::Vector(VectorOp::ZeroUpper) => return self.zero_upper(),
            Op::LanesToMask(..) => {
                self.compute_lanes(host)?;
                let signs = self.elements().signs_of(&self.result, self.rm_size());
                self.note_escape(signs);
                self.write(signs & self.write_mask());
                return Ok(());
            }
            Op::Each(..) => self.compute_elements(host, Routine::EachElement)?,
            _ => self.compute_elements(host, Routine::Shuffle)?,
        }
        self.finish_result()
    }

    /// Whether the instruction's result is not computed.
    #[inline(always)]
    fn is_skipped(&self) -> bool {
        matches!(self.instruction.op, Op::Vector(VectorOp::ForgetVector))
            || self.instruction.evex.rounds()
    }

    /// Whether an operand holds the result of a skipped instruction.
    #[inline(always)]
    fn reads_skipped_result(&self) -> bool {
        let has = |register: Register| self.doubts.skipped_vectors >> (register.0 % 64);
        (has(self.instruction.a) | has(self.instruction.b)) & 1 != 0
    }

    /// Call this when a value moves from the vector registers to somewhere else.
    #[inline(always)]
    pub(super) fn note_escape(&mut self, value: Value) {
        self.doubts.from_vectors |= !value.is_known() & !self.reads_skipped_result();
    }

    /// Marks a vector register as unknown, if the trace has not used it yet. Doing that to all of
    /// them at the start would touch 4 KiB of cold memory.
    #[inline(always)]
    fn refresh_vector(&mut self, register: Register) {
        let bit = 1 << (register.0 % 64);
        if self.stale_vectors & bit != 0 {
            self.stale_vectors ^= bit;
            self.vectors[register].forget();
        }
    }

    /// The registers that the current instruction can read.
    #[inline(always)]
    fn vector_operands(&self) -> [Register; 4] {
        let instruction = &self.instruction;
        [
            instruction.destination,
            instruction.a,
            instruction.b,
            self.implied_vector(),
        ]
    }

    /// Whether [`Self::load_vector`] has nothing to do.
    #[inline(always)]
    pub(super) fn has_operands_in_registers(&self) -> bool {
        let stale = |all, register: Register| all | self.stale_vectors >> (register.0 % 64);
        self.instruction.access == Access::NONE
            && (self.stale_vectors == 0
                || self.vector_operands().into_iter().fold(0, stale) & 1 == 0)
    }

    /// The mask of `blendv`, or the result of `pcmpistrm`. Other instructions do not use it.
    #[inline(always)]
    fn implied_vector(&self) -> Register {
        match self.instruction.op {
            Op::Lanes(LaneOp::BlendBySign, _) => Register(self.instruction.immediate as u8 >> 4),
            Op::Text => Register(0),
            _ => Register::ZERO,
        }
    }

    /// Passes over an instruction whose operand's size or rounding is not what its form says.
    #[inline(always)]
    fn skip_vector(&mut self) -> Step {
        match self.instruction.op {
            Op::LanesToMask(..) => self.write(Value::UNKNOWN),
            _ if self.instruction.destination == Register::MEMORY => {
                return self.stop(StopReason::UnknownInstruction);
            }
            _ => {
                self.result.forget();
                return self.finish_result();
            }
        }
        Ok(())
    }

    #[inline(always)]
    pub(super) fn vector_a(&self) -> &Vector {
        &self.vectors[self.instruction.a]
    }

    #[inline(always)]
    pub(super) fn vector_b(&self) -> &Vector {
        &self.vectors[self.instruction.b]
    }

    #[inline(always)]
    pub(super) fn elements(&self) -> &'static Elements {
        Elements::of_size(self.instruction.element_size())
    }

    #[inline(always)]
    pub(super) fn copy_lanes(&mut self) {
        let source = &self.vectors[self.instruction.b];
        for lane in 0..LANES {
            if lane * 8 >= self.size() {
                break;
            }
            self.result.set_lane(lane, source.lane(lane));
        }
    }

    #[inline(always)]
    pub(super) fn compute_lanes(&mut self, host: &mut impl Host) -> Step {
        let lanes = self.size().max(self.rm_size()).div_ceil(8);
        self.compute_parts(host, Routine::Lanes, lanes)
    }

    /// Whether to compute so many elements one by one. Most wide arithmetic decides no branch, and
    /// would only use up the budget. So a first trace soon skips it, and leaves it to a retrace.
    #[inline(always)]
    pub(super) fn can_afford(&mut self, elements: u64) -> bool {
        if elements > FEW_ELEMENTS {
            self.spare_elements -= elements as i64;
            return self.spare_elements >= 0;
        }
        true
    }

    #[inline(always)]
    fn compute_elements(&mut self, host: &mut impl Host, routine: Routine) -> Step {
        self.result.forget();
        let size = self.instruction.element_size();
        let count = self.size().checked_div(size).unwrap_or(0);
        match self.can_afford(count) {
            true => self.compute_parts(host, routine, count),
            false => Ok(()),
        }
    }

    #[inline(always)]
    fn test_all(&mut self) -> Step {
        let (mut common, mut only_b) = (Value::ZERO, Value::ZERO);
        for lane in 0..4 {
            if lane * 8 >= self.size() {
                break;
            }
            let (a, b) = (self.vector_a().lane(lane), self.vector_b().lane(lane));
            common = common | a & b;
            only_b = only_b | !a & b;
        }
        self.note_escape(common ^ only_b);
        self.flags = Flags::of_tests(common, only_b);
        Ok(())
    }

    #[inline(always)]
    fn zero_upper(&mut self) -> Step {
        self.core.spend(2);
        let kept = Value::known(if self.size() == 16 { u64::MAX } else { 0 });
        for number in 0..16 {
            // A stale register ends up wholly unknown, which is less than is known, but safe.
            let number = number * u8::from(self.stale_vectors >> number & 1 == 0);
            let [first, second, upper @ ..] = &mut self.vectors[Register(number)].0;
            (*first, *second) = (*first & kept, *second & kept);
            Vector::clear(upper);
        }
        Ok(())
    }

    /// One bit for each element that an instruction may write.
    #[inline(always)]
    pub(super) fn write_mask(&self) -> Value {
        self.instruction
            .evex
            .mask()
            .map_or(!Value::ZERO, |mask| self.registers[mask])
    }

    /// Begins a vector instruction. A memory operand is loaded into [`Register::MEMORY`].
    #[inline(always)]
    pub(in crate::lookahead::x86) fn load_vector(&mut self, host: &mut impl Host) -> Step {
        if self.stale_vectors != 0 {
            for register in self.vector_operands() {
                self.refresh_vector(register);
            }
        }
        let (access, evex) = (self.instruction.access, self.instruction.evex);
        let is_in_memory = access.has(Access::LOAD_VECTOR) | access.has(Access::STORE_VECTOR);
        if is_in_memory && self.address.ones() & self.instruction.alignment_mask() != 0 {
            return self.stop(StopReason::Fault);
        }
        let merges = access.has(Access::STORE_VECTOR) && evex.mask().is_some();
        if !(access.has(Access::LOAD_VECTOR) || merges) {
            return Ok(());
        } else if !self.address.is_known() {
            return self.stop(StopReason::UnknownLoad);
        } else if self.instruction.broadcast != 0 {
            let size = self.instruction.broadcast.into();
            let value = self.core.load(host, self.address, size)?;
            let repeated = value.rearrange(|bits| Elements::of_size(size).repeat(bits));
            self.vectors[Register::MEMORY].0.fill(repeated);
            return Ok(());
        }
        for lane in 0..LANES {
            if lane * 8 >= self.rm_size() {
                break;
            }
            let value = self.core.load_quickly(
                host,
                self.address.bits.wrapping_add(lane * 8),
                self.lane_size(lane),
            )?;
            self.vectors[Register::MEMORY].set_lane(lane, value);
        }
        self.core.spend(self.rm_size() as i64 / 16);
        Ok(())
    }

    /// How many bytes of the memory operand a lane holds.
    #[inline(always)]
    fn lane_size(&self, lane: u64) -> u64 {
        self.rm_size().wrapping_sub(lane * 8).min(8)
    }

    /// Applies the write mask to [`Machine::result`], and stores that if the destination is memory.
    #[inline(always)]
    pub(in crate::lookahead::x86) fn write_vector(&mut self, host: &mut impl Host) -> Step {
        if self.instruction.evex.mask().is_some() {
            for lane in 0..LANES {
                host.call(Routine::MaskLane, self, lane, 0)?;
            }
        }
        match self.instruction.destination {
            Register::MEMORY => self.store_vector(host),
            _ => Ok(()),
        }
    }

    /// Writes [`Machine::result`] to the destination, which is a register.
    #[inline(always)]
    pub(super) fn write_vector_register(&mut self) {
        let destination = self.instruction.destination;
        let is_tainted = u64::from(self.is_skipped() | self.reads_skipped_result());
        let (skipped, place) = (&mut self.doubts.skipped_vectors, destination.0 % 32);
        *skipped = *skipped & !(1 << place) | is_tainted << place;
        // An instruction that sets the rounding has no room to give its length, and is 64 bytes.
        let size = if self.instruction.evex.rounds() {
            64
        } else {
            self.size()
        };
        let clears_the_rest = self.instruction.encoding != Encoding::Legacy;
        let register = &mut self.vectors[destination];
        if clears_the_rest {
            Vector::clear(&mut register.0[2..]);
        }
        for lane in 0..LANES {
            if lane >= 2 && lane * 8 >= size {
                break;
            }
            register.set_lane(lane, self.result.lane(lane));
        }
    }

    #[inline(always)]
    fn store_vector(&mut self, host: &mut impl Host) -> Step {
        if !self.address.is_known() {
            return self.stop(StopReason::UnknownStore);
        }
        self.core.spend(self.rm_size() as i64 / 16);
        if !self.is_skipped() {
            let last = self.result.lane(self.rm_size().wrapping_sub(1) / 8);
            self.note_escape(self.result.lane(0).truncate(self.lane_size(0)) ^ last);
        }
        for lane in 0..LANES {
            if lane * 8 >= self.rm_size() {
                break;
            }
            let (address, value) = (
                self.address.bits.wrapping_add(lane * 8),
                self.result.lane(lane),
            );
            self.core
                .store_quickly(host, address, self.lane_size(lane), value)?;
        }
        Ok(())
    }

    /// Puts back into one lane of the result the elements that the mask protects.
    #[inline(always)]
    pub(in crate::lookahead::x86) fn mask_lane(&mut self, lane: u64) -> Step {
        let mut merged = Value::UNKNOWN;
        if self.instruction.has_a_mask_bit_for_each_element() {
            let elements = self.elements();
            let mask = self
                .write_mask()
                .shift_right(lane.wrapping_mul(elements.per_lane));
            let mask = mask.rearrange(|bits| elements.expand(bits));
            let zeroes = self.instruction.evex.zeroes();
            let old = if zeroes {
                Register::ZERO
            } else {
                self.instruction.destination
            };
            merged = self.result.lane(lane) & mask | self.vectors[old].lane(lane) & !mask;
        }
        self.result.set_lane(lane, merged);
        Ok(())
    }
}
