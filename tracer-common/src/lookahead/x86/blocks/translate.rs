//! Turns instructions into micro-operations.

use super::cache::{BLOCK_LENGTH, ENTRANCE};
use super::micro_op::{Arithmetic, Kind, MicroOp, Position};
use crate::lookahead::core::value::forget_what_was_read;
use crate::lookahead::x86::decode::op::{Op, ProductOp, RareOp, ShiftOp};
use crate::lookahead::x86::decode::{Access, Encoding, Instruction};
use crate::lookahead::x86::host::Host;
use crate::lookahead::x86::machine::{Machine, Step};
use crate::lookahead::x86::registers::Register;

/// An instruction is at most a load, an operation, and a store or a merge.
const MOST_PARTS: u64 = 3;

/// How many instructions one call translates, on a host that limits its loops.
const ROUNDS: u64 = 1;

impl Machine {
    /// Enters the block at the core's `ip` if there is no current one. Then translates on from the
    /// next micro-operation, if that is [`Kind::Untranslated`]. It ends after a branch, since the code
    /// behind that may never run.
    #[inline(always)]
    pub(in crate::lookahead::x86) fn translate(&mut self, host: &mut impl Host) -> Step {
        if self.core.code.end == 0 {
            self.find_block(host)?;
        }
        forget_what_was_read();
        self.blocks.free = self.core.code.next;
        if self.free_micro_op().kind != Kind::Untranslated {
            return Ok(());
        }
        let mut rounds = ROUNDS;
        loop {
            let offset = self.free_micro_op().position.offset();
            self.decode_in_block(offset);
            forget_what_was_read();
            let offset = self.free_micro_op().position.offset();
            // An opcode may look unknown only because the window ends behind it.
            let (head, used) = (
                self.blocks.head(self.blocks.free),
                self.blocks.free % BLOCK_LENGTH,
            );
            let fits = head.holds(offset, self.instruction.length)
                && !matches!(self.instruction.op, Op::Unknown)
                && used + MOST_PARTS < BLOCK_LENGTH;
            if !fits && used != 0 {
                let address = self.blocks.address_of(self.blocks.free);
                let last = self.free_micro_op();
                (last.kind, last.constant) = (Kind::Continue, address);
                last.set_link(ENTRANCE);
                return Ok(());
            }
            forget_what_was_read();
            self.append_micro_ops(offset);
            forget_what_was_read();
            if may_branch(self.instruction.op) || !host.may_repeat(&mut rounds) {
                return Ok(());
            }
        }
    }

    #[inline(always)]
    fn free_micro_op(&mut self) -> &mut MicroOp {
        self.blocks.micro_op_mut(self.blocks.free)
    }

    /// Appends a micro-operation with no operands, and returns it.
    #[inline(always)]
    fn append(&mut self, kind: Kind) -> &mut MicroOp {
        let position = self.free_micro_op().position;
        let index = self.blocks.free;
        self.blocks.free += 1;
        self.free_micro_op().position = position.later();
        let op = self.blocks.micro_op_mut(index);
        *op = MicroOp::bare(kind, position);
        op
    }

    /// Appends the parts of `self.instruction`, which is at `offset` in the block's window.
    #[inline(always)]
    pub(super) fn append_micro_ops(&mut self, offset: u64) {
        self.core.work.translations += 1;
        let end = Position::first(offset + u64::from(self.instruction.length));
        let is_short_nop = matches!(self.instruction.op, Op::Rare(RareOp::ExchangeUnlessSame))
            && self.instruction.a == self.instruction.b;
        match kind_of(&self.instruction) {
            // `nop` is encoded as an exchange.
            _ if is_short_nop => _ = self.append(Kind::Copy),
            Kind::Interpret => {
                let number = self.blocks.keep(&self.instruction);
                self.append(Kind::Interpret).constant = number;
            }
            kind => self.append_parts(kind, self.blocks.head(self.blocks.free).address_of(end)),
        }
        *self.free_micro_op() = MicroOp::bare(Kind::Untranslated, end);
    }

    /// `next` is the address of the next instruction.
    #[inline(always)]
    fn append_parts(&mut self, kind: Kind, next: u64) {
        let Instruction {
            op,
            access,
            destination,
            b,
            size,
            ..
        } = self.instruction;
        let is_narrow = size < 4 && destination.is_general();
        if access.has(Access::LOAD) {
            let load = self.append_access(Kind::Load, next);
            (load.a, load.destination) = (Register::DISCARD, Register::MEMORY);
            if matches!(op, Op::Move) && !is_narrow {
                load.destination = destination;
                return;
            }
        }
        if matches!(op, Op::Push | Op::Pop | Op::Return) {
            return self.append_stack_access(kind);
        }
        if access.has(Access::STORE) && matches!(op, Op::Move) && b.is_general() {
            self.append_access(Kind::Store, next).a = b;
            return;
        }
        let operation = match op {
            Op::LoadAddress => self.append_access(kind, next),
            _ => self.append_operation(kind, next),
        };
        operation.destination = destination;
        // These do not read `a`, so it names the other input that their result has to wait for.
        if matches!(kind, Kind::Copy | Kind::SignExtend) {
            operation.a = operation.index;
        }
        if may_branch(op) {
            operation.set_link(ENTRANCE);
        } else if matches!(op, Op::LoadAddress) {
            operation.size = size;
        }
        if is_narrow {
            operation.destination = Register::MEMORY;
            let merge = self.append(Kind::Merge);
            (merge.destination, merge.base, merge.size) = (destination, Register::MEMORY, size);
        } else if access.has(Access::STORE) {
            self.append_access(Kind::Store, next).a = Register::MEMORY;
        }
    }

    /// Appends the push, pop or return that `kind` stands for.
    #[inline(always)]
    fn append_stack_access(&mut self, kind: Kind) {
        let (mut value, destination) = (self.instruction.b, self.instruction.destination);
        if kind == Kind::Store && value == Register::IMMEDIATE {
            let constant = self.instruction.immediate;
            let copy = self.append(Kind::Copy);
            (copy.destination, copy.constant, value) =
                (Register::MEMORY, constant, Register::MEMORY);
        }
        let op = self.append(kind);
        (op.base, op.a, op.destination) = (Register::SP, Register::SP, destination);
        if kind == Kind::Store {
            (op.a, op.destination, op.constant) = (value, Register::SP, 8_u64.wrapping_neg());
        }
    }

    /// Appends a micro-operation on the address of the memory operand.
    #[inline(always)]
    fn append_access(&mut self, kind: Kind, next: u64) -> &mut MicroOp {
        let Instruction {
            segment,
            base,
            index,
            scale,
            displacement,
            rm_size,
            ..
        } = self.instruction;
        let op = self.append(kind);
        (op.base, op.index, op.detail) = (base, index, scale);
        (op.size, op.constant) = (rm_size, i64::from(displacement) as u64);
        if base == Register::IP {
            (op.base, op.constant) = (Register::ZERO, op.constant.wrapping_add(next));
        }
        if segment != Register::ZERO {
            (op.index, op.detail) = (segment, 0);
        }
        op
    }

    /// Appends a micro-operation on the instruction's `a` and `b`.
    #[inline(always)]
    fn append_operation(&mut self, kind: Kind, next: u64) -> &mut MicroOp {
        let index = self.blocks.free;
        self.append(kind);
        let (instruction, op) = (&self.instruction, self.blocks.micro_op_mut(index));
        (op.a, op.base, op.size) = (instruction.a, instruction.b, instruction.size);
        if instruction.b == Register::IMMEDIATE {
            (op.base, op.constant) = (Register::ZERO, instruction.immediate);
        }
        match instruction.op {
            Op::Nothing => op.base = Register::ZERO,
            Op::Move => op.size = instruction.size.min(instruction.rm_size),
            Op::MoveSigned => op.detail = instruction.rm_size,
            Op::Rare(RareOp::WidenAccumulator) => (op.base, op.detail) = (op.a, op.size / 2),
            Op::Rare(RareOp::Increment) => op.constant = 1,
            Op::Rare(RareOp::Decrement) => op.constant = u64::MAX,
            Op::Add => op.detail = Arithmetic::ADD.0,
            Op::And => op.detail = Arithmetic::AND.0,
            Op::Or => op.detail = Arithmetic::OR.0,
            // The result does not depend on a register that is both operands.
            Op::Subtract | Op::Xor if instruction.a == instruction.b => {
                (op.a, op.base) = (Register::ZERO, Register::ZERO);
            }
            Op::Subtract => op.detail = Arithmetic::SUBTRACT.0,
            Op::Xor => op.detail = Arithmetic::XOR.0,
            Op::Shift(_) => op.detail = (instruction.encoding != Encoding::Legacy).into(),
            Op::MoveIf | Op::SetIf => op.detail = instruction.opcode,
            Op::JumpIf => {
                (op.constant, op.detail) = (op.constant.wrapping_add(next), instruction.opcode);
            }
            Op::Jump | Op::Call => {
                (op.constant, op.size) = (op.constant.wrapping_add(next), instruction.length);
            }
            Op::JumpIndirect | Op::CallIndirect => (op.detail, op.size) = (1, instruction.length),
            _ => {}
        }
        op
    }
}

#[inline(always)]
fn may_branch(op: Op) -> bool {
    matches!(
        op,
        Op::Unknown
            | Op::JumpIf
            | Op::Jump
            | Op::JumpIndirect
            | Op::Call
            | Op::CallIndirect
            | Op::Return
    )
}

/// The micro-operation that does an instruction's main work.
#[inline(always)]
fn kind_of(instruction: &Instruction) -> Kind {
    let has_memory = instruction.access != Access::NONE;
    let all_registers = instruction.destination.0 | instruction.a.0 | instruction.b.0;
    // An address has room for a segment or an index, but not for both.
    if instruction.is_locked
        || all_registers & Register::HIGH_BYTE != 0
        || has_memory
            && instruction.segment != Register::ZERO
            && instruction.index != Register::ZERO
    {
        return Kind::Interpret;
    }
    match instruction.op {
        Op::Move | Op::Nothing | Op::LoadAddress => Kind::Copy,
        Op::MoveSigned | Op::Rare(RareOp::WidenAccumulator) => Kind::SignExtend,
        Op::Add | Op::Subtract | Op::And | Op::Or | Op::Xor => Kind::Arithmetic,
        Op::Rare(RareOp::Increment | RareOp::Decrement) => Kind::AddKeepingCarry,
        Op::Product(ProductOp::Multiply) => Kind::Multiply,
        Op::Shift(ShiftOp::Left) => Kind::ShiftLeft,
        Op::Shift(ShiftOp::Right) => Kind::ShiftRight,
        Op::Shift(ShiftOp::RightSigned) => Kind::ShiftRightSigned,
        Op::Shift(ShiftOp::RotateLeft) => Kind::RotateLeft,
        Op::Shift(ShiftOp::RotateRight) => Kind::RotateRight,
        Op::MoveIf => Kind::MoveIf,
        Op::SetIf => Kind::SetIf,
        Op::Push => Kind::Store,
        Op::Pop if !has_memory => Kind::Load,
        Op::JumpIf => Kind::JumpIf,
        Op::Jump | Op::JumpIndirect => Kind::Jump,
        Op::Call | Op::CallIndirect => Kind::Call,
        Op::Return if instruction.immediate == 0 => Kind::Return,
        _ => Kind::Interpret,
    }
}
