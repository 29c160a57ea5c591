//! Runs micro-operations. This is the inner loop of look-ahead.

use super::cache::{BLOCK_LENGTH, Cache, ENTRANCE};
use super::micro_op::{Arithmetic, Kind, MicroOp, Position};
use crate::branch::{Branch, BranchKind, MAX_DEPTH};
use crate::lookahead::core::host::MemoryRoutine;
use crate::lookahead::core::trace::{Core, Stopped};
use crate::lookahead::core::value::{Value, forget_what_was_read, low_bytes, opaque, sign_extend};
use crate::lookahead::x86::data::is_on_stack;
use crate::lookahead::x86::decode::op::ShiftOp;
use crate::lookahead::x86::execute::product::multiply_and_truncate;
use crate::lookahead::x86::execute::shift::{Shift, count_mask};
use crate::lookahead::x86::flags::{Flag, Flags};
use crate::lookahead::x86::host::Host;
use crate::lookahead::x86::machine::{Machine, Step};
use crate::lookahead::x86::registers::{Register, Registers};

/// How many micro-operations one call runs, on a host that limits its loops.
const ROUNDS: u64 = 10;

/// What has to happen before more micro-operations can run.
#[derive(Clone, Copy)]
pub enum Pause {
    /// Only the host's limit on loops ended the run.
    Nothing,
    /// The next block or micro-operation is not in the cache.
    Translate,
    /// The next micro-operation's instruction needs the full interpreter.
    Interpret,
}

/// Why a micro-operation is not followed by the next. It carries no values, since those would take
/// eBPF's few registers from the loop.
#[derive(Clone, Copy)]
enum End {
    /// The thread goes on in the block at [`Register::IP`], to which it may have a link.
    Left,
    /// Likewise, but that address can be another each time.
    LeftIndirectly,
    /// Its instruction is done, but may have changed the code behind it.
    Recheck,
    /// It has had no effect, and its instruction needs the full interpreter.
    Interpret,
    Untranslated,
    Stopped,
}

impl End {
    /// Keeps the path to this value out of the way of the usual one.
    #[inline(always)]
    fn rarely(self) -> Self {
        core::hint::cold_path();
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
}

impl Machine {
    /// Runs micro-operations from `code.next` on, and leaves that at the first one that has not run.
    #[inline(always)]
    pub fn run_micro_ops(
        &mut self,
        host: &mut impl Host,
        out: &mut [Branch; MAX_DEPTH],
    ) -> Step<Pause> {
        let mut index = self.core.code.next;
        if self.core.code.end == 0 {
            self.core.spend_on_micro_ops(index % BLOCK_LENGTH);
            index = ENTRANCE;
            *self.blocks.micro_op_mut(index) = MicroOp::bare(Kind::Enter, Position::first(0));
        }
        let mut rounds = ROUNDS;
        loop {
            let op = self.blocks.micro_op(index);
            if host.lists_accesses() && op.position.is_first() {
                self.core.accesses.complete();
            }
            let mut runner = Runner {
                blocks: &self.blocks,
                index,
                registers: &mut self.registers,
                flags: &mut self.flags,
                core: &mut self.core,
                stack_end: &self.stack_end,
            };
            match runner.run(host, op, out) {
                Ok(()) => index += 1,
                Err(end @ (End::Left | End::LeftIndirectly)) => {
                    if host.lists_accesses() {
                        self.core.accesses.complete();
                    }
                    self.follow(host, index, matches!(end, End::Left))?;
                    forget_what_was_read();
                    if self.core.code.end == 0 {
                        return Ok(Pause::Translate);
                    }
                    index = self.core.code.next;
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
            if !host.may_repeat(&mut rounds) {
                self.core.code.next = index;
                return Ok(Pause::Nothing);
            }
        }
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
        let (size, b) = (op.size.into(), self.operand(op)?);
        let result = if is(Kind::Load) {
            // The stack is nearly always in the cache.
            if op.base != Register::SP {
                self.core.time_load(host, b)?;
            }
            let pace = &mut self.core.pace;
            let inputs = pace.ready(op.base.0, op.index.0);
            pace.load(op.destination.0, inputs, b);
            let value = self.core.load_quickly(host, b, op.size.into())?;
            self.list(host, op, b, MemoryRoutine::ListLoad);
            *self.registers.plain(op.a) = Value::known(b.wrapping_add(8));
            *self.registers.plain(op.destination) = value;
            return Ok(());
        } else if is(Kind::Arithmetic) {
            let (result, carries) = Arithmetic(op.detail).apply(self.known(op.a)?, b);
            *self.flags = Flags::of_sum(result, carries, size);
            self.core.loops.difference = result as i32;
            result
        } else if is(Kind::Copy) {
            b
        } else if is(Kind::JumpIf) {
            if self.condition(op)? == 0 {
                return Ok(());
            }
            self.branch(BranchKind::Cond, op, b, out)?;
            self.core.watch_loop(host, b)?;
            return Err(End::Left);
        } else if is(Kind::Store) {
            let value = *self.registers.plain(op.a);
            self.core.store_quickly(host, b, size, value)?;
            self.core.pace.store(op.a.0, b);
            self.list(host, op, b, MemoryRoutine::ListStore);
            *self.registers.plain(op.destination) = Value::known(b);
            return match self.core.code.end {
                0 => Err(End::Recheck.rarely()),
                _ => Ok(()),
            };
        } else if is(Kind::Jump) {
            return self.jump([BranchKind::Jump, BranchKind::IndJump], op, b, out);
        } else if is(Kind::Call) {
            let top = self.known(Register::SP)?.wrapping_sub(8);
            let next = self.address_of(op).wrapping_add(size);
            self.core.store_quickly(host, top, 8, Value::known(next))?;
            self.registers[Register::SP].bits = top;
            return self.jump([BranchKind::Call, BranchKind::IndCall], op, b, out);
        } else if is(Kind::Return) {
            let target = self.core.load_quickly(host, b, 8)?;
            if !target.is_known() {
                return Err(End::Interpret);
            }
            self.registers[Register::SP].bits = b.wrapping_add(8);
            self.branch(BranchKind::Ret, op, target.bits, out)?;
            return Err(End::LeftIndirectly);
        } else if is(Kind::Interpret) {
            return Err(End::Interpret);
        } else if is(Kind::Continue) {
            self.registers[Register::IP].bits = b;
            return Err(End::Left);
        } else if is(Kind::Untranslated) {
            return Err(End::Untranslated);
        } else if is(Kind::Enter) {
            return Err(End::LeftIndirectly);
        } else if is(Kind::SignExtend) {
            sign_extend(b, op.detail.into())
        } else if is(Kind::ShiftLeft) {
            self.shift(ShiftOp::Left, op, b)?
        } else if is(Kind::ShiftRight) {
            self.shift(ShiftOp::Right, op, b)?
        } else if is(Kind::Merge) {
            let register = self.registers.plain(op.destination);
            *register = register.merge(low_bytes(size), Value::known(b));
            self.pace(op);
            return Ok(());
        } else if is(Kind::AddKeepingCarry) {
            let (sum, carries) = Arithmetic::ADD.apply(self.known(op.a)?, b);
            let flags = Flags::of_sum(sum, carries, size);
            *self.flags = flags.with(Flag::Carry, self.flags.get(Flag::Carry));
            self.core.loops.difference = sum as i32;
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
        self.pace(op);
        Ok(())
    }

    #[inline(always)]
    fn pace(&mut self, op: &MicroOp) {
        let inputs = self.core.pace.ready(op.a.0, op.base.0);
        (self.core.pace).compute(op.destination.0, inputs, op.kind.cycles());
    }

    #[inline(always)]
    fn address_of(&self, op: &MicroOp) -> u64 {
        self.blocks.head(self.index).address_of(op.position)
    }

    /// Takes a branch of the first of these kinds, or of the second if it is indirect.
    #[inline(always)]
    fn jump(
        &mut self,
        [direct, indirect]: [BranchKind; 2],
        op: &MicroOp,
        target: u64,
        out: &mut [Branch; MAX_DEPTH],
    ) -> Result<(), End> {
        let (kind, end) = match op.detail {
            0 => (direct, End::Left),
            _ => (indirect, End::LeftIndirectly),
        };
        self.branch(kind, op, target, out)?;
        Err(end)
    }

    #[inline(always)]
    fn branch(
        &mut self,
        kind: BranchKind,
        op: &MicroOp,
        target: u64,
        out: &mut [Branch; MAX_DEPTH],
    ) -> Step {
        self.core.ip = self.address_of(op);
        self.registers[Register::IP].bits = target;
        self.core.branch(kind, Value::known(target), out)
    }

    #[inline(always)]
    fn known(&mut self, register: Register) -> Result<u64, End> {
        let value = self.registers.plain(register);
        value
            .is_known()
            .then_some(value.bits)
            .ok_or_else(|| End::Interpret.rarely())
    }

    /// The operand `b`.
    #[inline(always)]
    fn operand(&mut self, op: &MicroOp) -> Result<u64, End> {
        let (base, index) = (
            *self.registers.plain(op.base),
            *self.registers.plain(op.index),
        );
        if base.unknown | index.unknown != 0 {
            return Err(End::Interpret.rarely());
        }
        let scaled = index.bits.wrapping_shl(op.detail.into());
        Ok(base.bits.wrapping_add(op.constant).wrapping_add(scaled))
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
    fn list(&mut self, host: &mut impl Host, op: &MicroOp, address: u64, routine: MemoryRoutine) {
        if host.lists_accesses()
            && op.base != Register::SP
            && !is_on_stack(address, self.registers, *self.stack_end)
        {
            self.core.ip = self.address_of(op);
            // A call keeps the list's addresses off this loop's stack, of which Linux 6.1 allows no more.
            let _ = host.call_memory(routine, self.core, address, op.size.into());
        }
    }
}
