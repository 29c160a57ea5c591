//! Runs micro-operations. This is the inner loop of look-ahead.

use super::cache::Cache;
use super::micro_op::{Kind, MicroOp};
use crate::branch::{Branch, BranchKind, MAX_DEPTH, RuntimeAddr};
use crate::lookahead::core::accesses::{AccessKind, PackedAccess};
use crate::lookahead::core::trace::{Core, Stopped};
use crate::lookahead::core::value::{Value, low_bytes, opaque, sign_extend};
use crate::lookahead::x86::data::is_on_stack;
use crate::lookahead::x86::decode::op::ShiftOp;
use crate::lookahead::x86::execute::product::multiply_and_truncate;
use crate::lookahead::x86::execute::shift::{Shift, count_mask};
use crate::lookahead::x86::flags::{Flag, Flags, borrows, carries};
use crate::lookahead::x86::host::Host;
use crate::lookahead::x86::machine::{Machine, Step};
use crate::lookahead::x86::registers::{Register, Registers};

/// How many micro-operations one call runs at most. The verifier checks each round separately.
const ROUNDS: u64 = 16;

/// What has to happen before more micro-operations can run.
#[derive(Clone, Copy)]
pub enum Pause {
    Nothing,
    Translate,
    /// The next micro-operation's instruction needs the full interpreter.
    Interpret,
}

/// Why a micro-operation is not followed by the next. It carries no values, since those would take
/// eBPF's few registers from the loop.
#[derive(Clone, Copy)]
enum End {
    /// The thread goes on in the block at [`Register::IP`].
    Left,
    /// Its instruction is done, but may have changed the code behind it.
    Recheck,
    /// It has had no effect, and its instruction needs the full interpreter.
    Interpret,
    Untranslated,
    Stopped,
}

impl End {
    /// Keeps the compiler from preparing this value on the path that does not need it.
    #[inline(always)]
    fn rarely(self) -> Self {
        opaque(0);
        self
    }
}

impl From<Stopped> for End {
    #[inline(always)]
    fn from(_: Stopped) -> Self {
        Self::Stopped.rarely()
    }
}

/// One micro-operation's view of a [`Machine`].
struct Runner<'a> {
    blocks: &'a Cache,
    index: u64,
    registers: &'a mut Registers,
    flags: &'a mut Flags,
    core: &'a mut Core,
    stack_end: &'a u64,
    lists_accesses: bool,
}

impl Machine {
    /// Runs micro-operations from `code.next` on, and leaves that at the first one that has not run.
    #[inline(always)]
    pub(super) fn run_micro_ops(
        &mut self,
        host: &mut impl Host,
        out: &mut [Branch; MAX_DEPTH],
    ) -> Step<Pause> {
        let (mut index, lists_accesses) = (self.core.code.next, host.lists_accesses());
        for _ in 0..ROUNDS {
            let op = self.blocks.micro_op(index);
            if lists_accesses && op.position.is_first() {
                self.core.accesses.complete();
            }
            let mut runner = Runner {
                blocks: &self.blocks,
                index,
                registers: &mut self.registers,
                flags: &mut self.flags,
                core: &mut self.core,
                stack_end: &self.stack_end,
                lists_accesses,
            };
            match runner.run(host, op, out) {
                Ok(()) => index += 1,
                Err(End::Left) => {
                    if host.lists_accesses() {
                        self.core.accesses.complete();
                    }
                    index = self.follow_link(host, index)?;
                }
                Err(End::Recheck) => {
                    self.core.code.next = index + 1;
                    self.registers[Register::IP].bits = self.blocks.address_of(index + 1);
                    return Ok(Pause::Nothing);
                }
                Err(End::Interpret) => {
                    self.core.code.next = index;
                    return Ok(Pause::Interpret);
                }
                Err(End::Untranslated) => {
                    self.core.code.next = index;
                    return Ok(Pause::Translate);
                }
                Err(End::Stopped) => return Err(Stopped),
            }
        }
        self.core.code.next = index;
        Ok(Pause::Nothing)
    }
}

impl Runner<'_> {
    #[inline(always)]
    fn run(
        &mut self,
        host: &mut impl Host,
        op: &MicroOp,
        out: &mut [Branch; MAX_DEPTH],
    ) -> Result<(), End> {
        // eBPF has no jump tables, and a `match` becomes a tree of comparisons, each of which the
        // CPU may mispredict. In a chain it mispredicts one at most. The commonest kinds come first.
        let mut kind = op.kind as u64;
        let mut is = |wanted: Kind| {
            kind = opaque(kind);
            kind == wanted as u64
        };
        let (size, b) = (
            op.size.into(),
            self.known(op.base)?.wrapping_add(op.constant),
        );
        let result = if is(Kind::Load) {
            let address = self.indexed(op, b)?;
            let value = self.core.load_quickly(host, Value::known(address), size)?;
            self.list(op, address, AccessKind::Load);
            *self.registers.plain(op.destination) = value;
            return Ok(());
        } else if is(Kind::Copy) {
            b
        } else if is(Kind::JumpIf) {
            return match self
                .flags
                .satisfy(op.detail)
                .ok_or_else(|| End::Interpret.rarely())?
            {
                true => self.branch(BranchKind::Cond, op, b, out),
                false => Ok(()),
            };
        } else if is(Kind::Subtract) {
            let a = self.known(op.a)?;
            let difference = a.wrapping_sub(b);
            *self.flags = Flags::of_sum(difference, borrows(a, b, difference), size);
            difference
        } else if is(Kind::Store) {
            let (address, value) = (self.indexed(op, b)?, *self.registers.plain(op.a));
            self.core
                .store_quickly(host, Value::known(address), size, value)?;
            self.list(op, address, AccessKind::Store);
            return self.after_store();
        } else if is(Kind::And) {
            self.logical(op, |a| a & b)?
        } else if is(Kind::Add) {
            self.add(op, b)?
        } else if is(Kind::Push) {
            self.push(host, b)?;
            return self.after_store();
        } else if is(Kind::Pop) {
            self.pop(host)?
        } else if is(Kind::LoadAddress) {
            self.indexed(op, b)?
        } else if is(Kind::Jump) {
            return match op.detail {
                0 => self.branch(BranchKind::Jump, op, b, out),
                _ => self.branch(BranchKind::IndJump, op, b, out),
            };
        } else if is(Kind::Call) {
            self.push(
                host,
                self.blocks
                    .head(self.index)
                    .address_of(op.position)
                    .wrapping_add(size),
            )?;
            return match op.detail {
                0 => self.branch(BranchKind::Call, op, b, out),
                _ => self.branch(BranchKind::IndCall, op, b, out),
            };
        } else if is(Kind::Return) {
            let target = self.pop(host)?;
            return self.branch(BranchKind::Ret, op, target, out);
        } else if is(Kind::Xor) {
            self.logical(op, |a| a ^ b)?
        } else if is(Kind::Interpret) {
            return Err(End::Interpret);
        } else if is(Kind::Continue) {
            self.registers[Register::IP].bits = b;
            return Err(End::Left);
        } else if is(Kind::Untranslated) {
            return Err(End::Untranslated);
        } else if is(Kind::SignExtend) {
            sign_extend(b, op.detail.into())
        } else if is(Kind::ShiftLeft) {
            self.shift(ShiftOp::Left, op, b)?
        } else if is(Kind::ShiftRight) {
            self.shift(ShiftOp::Right, op, b)?
        } else if is(Kind::Or) {
            self.logical(op, |a| a | b)?
        } else if is(Kind::Merge) {
            let register = self.registers.plain(op.destination);
            *register = register.merge(low_bytes(size), Value::known(b));
            return Ok(());
        } else if is(Kind::AddKeepingCarry) {
            let carry = self.flags.get(Flag::Carry);
            let sum = self.add(op, b)?;
            *self.flags = self.flags.with(Flag::Carry, carry);
            sum
        } else if is(Kind::MoveIf) {
            let a = self.known(op.a)?;
            a ^ (a ^ b) & self.condition(op)?.wrapping_neg()
        } else if is(Kind::SetIf) {
            self.condition(op)?
        } else if is(Kind::ShiftRightSigned) {
            self.shift(ShiftOp::RightSigned, op, b)?
        } else if is(Kind::Multiply) {
            let product;
            (product, *self.flags) = multiply_and_truncate(self.known(op.a)?, b, size);
            product
        } else if is(Kind::RotateLeft) {
            self.shift(ShiftOp::RotateLeft, op, b)?
        } else {
            self.shift(ShiftOp::RotateRight, op, b)?
        };
        *self.registers.plain(op.destination) = Value::known(result & low_bytes(op.size.into()));
        Ok(())
    }

    #[inline(always)]
    fn branch(
        &mut self,
        kind: BranchKind,
        op: &MicroOp,
        target: u64,
        out: &mut [Branch; MAX_DEPTH],
    ) -> Result<(), End> {
        self.core.ip = self.blocks.head(self.index).address_of(op.position);
        self.registers[Register::IP].bits = target;
        self.core.branch(kind, Value::known(target), out)?;
        Err(End::Left)
    }

    #[inline(always)]
    fn known(&mut self, register: Register) -> Result<u64, End> {
        let value = self.registers.plain(register);
        value
            .is_known()
            .then_some(value.bits)
            .ok_or_else(|| End::Interpret.rarely())
    }

    /// Completes an address.
    #[inline(always)]
    fn indexed(&mut self, op: &MicroOp, start: u64) -> Result<u64, End> {
        Ok(start.wrapping_add(self.known(op.index)?.wrapping_shl(op.detail.into())))
    }

    /// One if the condition holds, and else zero.
    #[inline(always)]
    fn condition(&self, op: &MicroOp) -> Result<u64, End> {
        let holds = self
            .flags
            .satisfy(op.detail)
            .ok_or_else(|| End::Interpret.rarely())?;
        Ok(opaque(holds.into()))
    }

    #[inline(always)]
    fn logical(&mut self, op: &MicroOp, compute: impl Fn(u64) -> u64) -> Result<u64, End> {
        let result = compute(self.known(op.a)?);
        *self.flags = Flags::of_result(Value::known(result), op.size.into());
        Ok(result)
    }

    #[inline(always)]
    fn add(&mut self, op: &MicroOp, b: u64) -> Result<u64, End> {
        let a = self.known(op.a)?;
        let sum = a.wrapping_add(b);
        *self.flags = Flags::of_sum(sum, carries(a, b, sum), op.size.into());
        Ok(sum)
    }

    #[inline(always)]
    fn shift(&mut self, direction: ShiftOp, op: &MicroOp, count: u64) -> Result<u64, End> {
        let (value, size) = (self.known(op.a)?, op.size.into());
        let shift = Shift {
            op: direction,
            value: Value::known(value).truncate(size),
            fill: Value::ZERO,
            count: count & count_mask(size),
            size,
        };
        if shift.count == 0 {
            return Ok(value);
        }
        let (result, flags) = shift.apply(*self.flags);
        if op.detail == 0 {
            *self.flags = flags;
        }
        Ok(result.bits)
    }

    #[inline(always)]
    fn push(&mut self, host: &mut impl Host, value: u64) -> Result<(), End> {
        let top = self.known(Register::SP)?.wrapping_sub(8);
        self.registers[Register::SP].bits = top;
        Ok(self
            .core
            .store_quickly(host, Value::known(top), 8, Value::known(value))?)
    }

    #[inline(always)]
    fn pop(&mut self, host: &mut impl Host) -> Result<u64, End> {
        let top = self.known(Register::SP)?;
        let value = self.core.load_quickly(host, Value::known(top), 8)?;
        if !value.is_known() {
            return Err(End::Interpret);
        }
        self.registers[Register::SP].bits = top.wrapping_add(8);
        Ok(value.bits)
    }

    #[inline(always)]
    fn after_store(&self) -> Result<(), End> {
        match self.core.code.end {
            0 => Err(End::Recheck.rarely()),
            _ => Ok(()),
        }
    }

    #[inline(always)]
    fn list(&mut self, op: &MicroOp, address: u64, kind: AccessKind) {
        if self.lists_accesses
            && op.base != Register::SP
            && !is_on_stack(address, self.registers, *self.stack_end)
        {
            let ip = RuntimeAddr(self.blocks.head(self.index).address_of(op.position));
            let access = PackedAccess::new(ip, RuntimeAddr(address), op.size.into(), kind);
            self.core.accesses.push(access);
        }
    }
}
