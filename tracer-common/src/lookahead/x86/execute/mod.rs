//! The full interpreter, which runs any decoded instruction on values that may be unknown. The plain
//! integer ones are here, and the rest in a routine for each family.

mod aes;
mod bits;
mod each;
mod element;
pub mod float;
mod float_bounds;
mod lanes;
pub mod product;
mod rare;
pub mod shift;
mod shuffle;
mod string;
pub mod text;
mod vector;

use super::decode::Access;
use super::decode::op::{LaneOp, Op};
use super::flags::{Flag, Flags, borrows, carries};
use super::host::{Host, Routine};
use super::machine::{Machine, Step};
use super::registers::Register;
use crate::branch::{Branch, BranchKind, MAX_DEPTH};
use crate::lookahead::core::stop::StopReason;
use crate::lookahead::core::value::{Value, forget_what_was_read, low_bytes};

/// How many lanes or elements one call computes, on a host that limits its loops.
const PARTS_A_CALL: u64 = 2;

impl Machine {
    /// Runs `self.instruction`. [`Register::IP`] is already past it.
    #[inline(always)]
    pub(super) fn execute(&mut self, host: &mut impl Host, out: &mut [Branch; MAX_DEPTH]) -> Step {
        self.registers[Register::IMMEDIATE].bits = self.instruction.immediate;
        if self.instruction.access != Access::NONE {
            self.locate_operand();
            if self.loads_whole_operand() && self.address.is_known() {
                self.core.time_load(host, self.address.bits)?;
            }
            if self.instruction.access.has(Access::LOAD) {
                self.registers[Register::MEMORY] =
                    self.core.load(host, self.address, self.rm_size())?;
            }
        }
        host.call(Routine::Pace, self, 0, 0)?;
        forget_what_was_read();
        match self.instruction.op {
            Op::Unknown => return self.stop(StopReason::UnknownInstruction),
            Op::Nothing => {}
            Op::Move => self.write(self.b().truncate(self.rm_size())),
            Op::MoveSigned => self.write(self.b().sign_extend(self.rm_size())),
            Op::LoadAddress => self.write(self.address),
            Op::Add => {
                let sum = self.add(self.a(), self.b(), Value::ZERO);
                self.write(sum);
            }
            Op::Subtract => {
                let (a, b) = self.cancelling_operands();
                let difference = self.subtract(a, b, Value::ZERO);
                self.write(difference);
            }
            Op::And => self.write_logical(self.a() & self.b()),
            Op::Or => self.write_logical(self.a() | self.b()),
            Op::Xor => {
                let (a, b) = self.cancelling_operands();
                self.write_logical(a ^ b);
            }
            Op::MoveIf => self.write(match self.condition() {
                Some(true) => self.b(),
                Some(false) => self.a(),
                None => self.a().either(self.b()),
            }),
            Op::SetIf => self.write(match self.condition() {
                Some(holds) => Value::known(holds.into()),
                None => Value::UNKNOWN.bit(0),
            }),
            Op::Push => return self.push(host, self.b()),
            Op::Pop => {
                let value = self.pop(host)?;
                self.write(value);
                if self.instruction.access != Access::NONE {
                    self.locate_operand();
                }
            }
            Op::JumpIf => return self.jump_if(self.condition(), out),
            Op::JumpIfZero => {
                let zero = self.a().is_zero();
                return self.jump_if(zero.is_known().then_some(zero.bits != 0), out);
            }
            Op::Jump => return self.branch(BranchKind::Jump, self.relative_target(), out),
            Op::JumpIndirect => return self.branch(BranchKind::IndJump, self.b(), out),
            Op::Call => {
                self.push(host, self.registers[Register::IP])?;
                return self.branch(BranchKind::Call, self.relative_target(), out);
            }
            Op::CallIndirect => {
                self.address = self.b();
                self.push(host, self.registers[Register::IP])?;
                return self.branch(BranchKind::IndCall, self.address, out);
            }
            Op::Return => {
                let target = self.pop(host)?;
                self.advance(Register::SP, self.instruction.immediate & 0xffff);
                return self.branch(BranchKind::Ret, target, out);
            }
            Op::Shift(_) => host.call(Routine::Shift, self, 0, 0)?,
            Op::Product(_) => host.call(Routine::Product, self, 0, 0)?,
            Op::Bits(_) => host.call(Routine::Bits, self, 0, 0)?,
            Op::String(..) => host.call(Routine::String, self, 0, 0)?,
            Op::Rare(_) => host.call(Routine::Rare, self, 0, 0)?,
            Op::Kernel(_) => host.call(Routine::Kernel, self, 0, 0)?,
            _ => self.run_on_vectors(host)?,
        }
        forget_what_was_read();
        if self.instruction.access.has(Access::STORE) {
            let value = self.registers[Register::MEMORY];
            self.core.store(host, self.address, self.rm_size(), value)?;
        }
        Ok(())
    }

    /// The operand is loaded and the result written from here, and not by the instruction's routine. That
    /// keeps the deepest chain of calls within eBPF's stack. The commonest cases take no call at all.
    #[inline(always)]
    fn run_on_vectors(&mut self, host: &mut impl Host) -> Step {
        self.has_result = false;
        if !self.has_operands_in_registers() {
            host.call(Routine::LoadVector, self, 0, 0)?;
        }
        forget_what_was_read();
        match self.instruction.op {
            Op::Float(..) | Op::Floats(..) => self.execute_float(host)?,
            Op::Lanes(op, _) if !self.instruction.evex.rounds() => {
                match op {
                    LaneOp::Same => self.copy_lanes(),
                    _ => self.compute_lanes(host)?,
                }
                self.has_result = true;
            }
            Op::Element(..) => host.call(Routine::Element, self, 0, 0)?,
            Op::Text => host.call(Routine::Text, self, 0, 0)?,
            _ => host.call(Routine::Vector, self, 0, 0)?,
        }
        forget_what_was_read();
        if !self.has_result {
            return Ok(());
        }
        if self.instruction.evex.mask().is_some()
            || self.instruction.destination == Register::MEMORY
        {
            host.call(Routine::WriteVector, self, 0, 0)?;
        }
        if self.instruction.destination != Register::MEMORY {
            self.write_vector_register();
        }
        Ok(())
    }

    /// Has `routine` compute `count` lanes or elements, through [`Self::for_parts_left`].
    #[inline(always)]
    fn compute_parts(&mut self, host: &mut impl Host, routine: Routine, count: u64) -> Step {
        self.parts_left = count;
        // No instruction has more than 64 elements, or 16 of floating point.
        let mut calls = 64 / PARTS_A_CALL;
        loop {
            host.call(routine, self, 0, 0)?;
            if self.parts_left == 0 || !host.may_repeat(&mut calls) {
                return Ok(());
            }
        }
    }

    /// Calls `compute` with the numbers of some or all of the parts that are left, the last first.
    #[inline(always)]
    pub(super) fn for_parts_left(
        &mut self,
        host: &impl Host,
        compute: impl Fn(&mut Self, u64) -> Step,
    ) -> Step {
        let mut rounds = PARTS_A_CALL;
        loop {
            let Some(index) = self.parts_left.checked_sub(1) else {
                return Ok(());
            };
            self.parts_left = index;
            self.core.spend_on_call();
            compute(self, index)?;
            if self.parts_left == 0 || !host.may_repeat(&mut rounds) {
                return Ok(());
            }
        }
    }

    /// Ends a vector routine that has filled [`Machine::result`].
    #[inline(always)]
    fn finish_result(&mut self) -> Step {
        self.has_result = true;
        Ok(())
    }

    #[inline(always)]
    fn locate_operand(&mut self) {
        let (instruction, registers) = (&self.instruction, &self.registers);
        let (segment, base) = (registers[instruction.segment], registers[instruction.base]);
        let index = registers[instruction.index].shift_left(instruction.scale.into());
        let start = segment.bits.wrapping_add(base.bits);
        self.address = Value::carried(
            segment.unknown | base.unknown | index.unknown,
            start
                .wrapping_add(index.bits)
                .wrapping_add_signed(instruction.displacement.into()),
        );
    }

    /// Passes over an instruction whose result is not computed, unless it may fault or trap.
    #[inline(always)]
    fn check_skipped(&mut self, host: &mut impl Host) -> Step {
        if self.instruction.access.has(Access::PROBE) {
            self.core.load(host, self.address, 1)?;
            self.core.load(
                host,
                self.address
                    .offset(u64::from(self.instruction.memory_size()).wrapping_sub(1)),
                1,
            )?;
        }
        self.check_skipped_float()
    }

    #[inline(always)]
    fn size(&self) -> u64 {
        self.instruction.size.into()
    }

    #[inline(always)]
    fn rm_size(&self) -> u64 {
        self.instruction.rm_size.into()
    }

    #[inline(always)]
    fn a(&self) -> Value {
        self.registers.read(self.instruction.a)
    }

    #[inline(always)]
    fn b(&self) -> Value {
        self.registers.read(self.instruction.b)
    }

    /// For an operation whose result does not depend on a register that is both its operands.
    #[inline(always)]
    fn cancelling_operands(&self) -> (Value, Value) {
        if self.instruction.a == self.instruction.b {
            return (Value::ZERO, Value::ZERO);
        }
        (self.a(), self.b())
    }

    #[inline(always)]
    fn write(&mut self, value: Value) {
        self.registers
            .write(self.instruction.destination, self.size(), value);
    }

    #[inline(always)]
    fn write_logical(&mut self, result: Value) {
        self.flags = Flags::of_result(result, self.size());
        self.write(result);
    }

    #[inline(always)]
    fn advance(&mut self, register: Register, distance: u64) {
        self.registers[register] = self.registers[register].offset(distance);
    }

    /// Adds, and sets the flags.
    #[inline(always)]
    fn add(&mut self, a: Value, b: Value, carry: Value) -> Value {
        let sum = a.bits.wrapping_add(b.bits).wrapping_add(carry.bits);
        let carries = carries(a.bits, b.bits, sum);
        self.finish_sum(sum, carries, a.unknown | b.unknown | carry.unknown)
    }

    /// Subtracts, and sets the flags.
    #[inline(always)]
    fn subtract(&mut self, a: Value, b: Value, borrow: Value) -> Value {
        let difference = a.bits.wrapping_sub(b.bits).wrapping_sub(borrow.bits);
        let borrows = borrows(a.bits, b.bits, difference);
        self.finish_sum(difference, borrows, a.unknown | b.unknown | borrow.unknown)
    }

    #[inline(always)]
    fn finish_sum(&mut self, bits: u64, carries: u64, doubt: u64) -> Value {
        if doubt & low_bytes(self.size()) == 0 {
            self.flags = Flags::of_sum(bits, carries, self.size());
            return Value::known(bits);
        }
        let result = Value::carried(doubt, bits);
        self.flags = Flags::UNKNOWN.with(Flag::Zero, result.truncate(self.size()).is_zero());
        result
    }

    #[inline(always)]
    pub(super) fn push(&mut self, host: &mut impl Host, value: Value) -> Step {
        self.advance(Register::SP, 8_u64.wrapping_neg());
        self.core
            .store(host, self.registers[Register::SP], 8, value)
    }

    #[inline(always)]
    pub(super) fn pop(&mut self, host: &mut impl Host) -> Step<Value> {
        let value = self.core.load(host, self.registers[Register::SP], 8)?;
        self.advance(Register::SP, 8);
        Ok(value)
    }

    #[inline(always)]
    fn condition(&self) -> Option<bool> {
        self.flags.satisfy(self.instruction.opcode)
    }

    #[inline(always)]
    fn relative_target(&self) -> Value {
        Value::known(
            self.registers[Register::IP]
                .bits
                .wrapping_add(self.instruction.immediate),
        )
    }

    #[inline(always)]
    fn jump_if(&mut self, condition: Option<bool>, out: &mut [Branch; MAX_DEPTH]) -> Step {
        match condition {
            Some(true) => self.branch(BranchKind::Cond, self.relative_target(), out),
            Some(false) => Ok(()),
            None => self.stop(StopReason::UnknownCondition),
        }
    }
}
