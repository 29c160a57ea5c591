//! The interpreter's state, and the course of one trace.

use bytemuck::Zeroable;

use super::code::Code;
use super::decode::{Cache, Instruction};
use super::flags::Flags;
use super::host::Host;
use super::limits::instruction_budget;
use super::memory::Memory;
use super::registers::{Register, Registers, Vector, Vectors};
use super::stop::StopReason;
use super::value::Value;
use crate::branch::{Branch, BranchFlags, BranchKind, MAX_DEPTH, RuntimeAddr};

const CALLS_PER_INSTRUCTION: i64 = 2;

/// What is known of a stopped thread. Its vector registers are out of an interrupt's reach.
#[derive(Clone, Copy, Debug, Default)]
pub struct Thread {
    /// In the order of their encoding: ax, cx, dx, bx, sp, bp, si, di, then r8 to r15.
    pub registers: [u64; 16],
    /// The next instruction to run.
    pub ip: u64,
    /// RFLAGS.
    pub flags: u64,
    /// Where its thread-local storage is, or 0 if that is not known.
    pub fs_base: u64,
}

/// The work that a trace may still do, in calls of a routine. Those take about half as long as a
/// plain instruction.
#[derive(Clone, Copy, Debug, Zeroable)]
#[repr(transparent)]
pub struct Budget(i64);

/// The trace has ended, and [`Machine::outcome`] says why.
#[derive(Clone, Copy, Debug)]
pub struct Stopped;

/// The result of anything that can end the trace.
pub type Step<T = ()> = Result<T, Stopped>;

/// A private copy of a thread. It starts out zeroed and serves any number of traces.
#[derive(Zeroable)]
#[repr(C)]
pub struct Machine {
    /// The address of the instruction being run.
    pub(super) ip: u64,
    pub(super) flags: Flags,
    pub(super) instruction: Instruction,
    /// The address of its memory operand.
    pub(super) address: Value,
    /// A retrace sets this to what the first trace left.
    pub budget: Budget,
    depth: u64,
    branches: u64,
    /// The direction flag.
    pub(super) strings_descend: bool,
    /// Until this is set, `vectors` holds what an earlier trace left.
    pub(super) uses_vectors: bool,
    reason: StopReason,
    pub(super) registers: Registers,
    /// A vector result, kept apart until the operands have all been read.
    pub(super) result: Vector,
    pub(super) vectors: Vectors,
    pub(super) code: Code,
    pub(super) memory: Memory,
    /// Last, so that the other fields stay within reach of an eBPF instruction's offset.
    pub(super) decoded: Cache,
}

impl Machine {
    /// Fills `out` with the thread's next `depth` taken branches, oldest first, or with as many as
    /// can be known. Returns their number and why there are no more.
    pub fn trace(
        &mut self,
        host: &mut impl Host,
        thread: &Thread,
        depth: u32,
        out: &mut [Branch; MAX_DEPTH],
    ) -> (u32, StopReason) {
        self.start(thread, depth);
        while self.step(host, out).is_ok() {}
        self.outcome()
    }

    /// Begins a trace, for a caller that runs the loop of [`Self::trace`] itself. `depth` is
    /// brought within 1 and [`MAX_DEPTH`].
    #[inline(always)]
    pub fn start(&mut self, thread: &Thread, depth: u32) {
        const DIRECTION: u64 = 1 << 10;
        for (number, &bits) in (0..).zip(&thread.registers) {
            self.registers[Register(number)] = Value::known(bits);
            // APX's registers.
            self.registers[Register(number + 16)].unknown = u64::MAX;
        }
        for number in 0..8 {
            self.registers[Register(Register::K0.0 + number)].unknown = u64::MAX;
        }
        self.uses_vectors = false;
        self.registers[Register::ONE] = Value::known(1);
        self.registers[Register::IP] = Value::known(thread.ip);
        self.registers[Register::FS_BASE] =
            Value::unless((thread.fs_base == 0).into(), thread.fs_base);
        self.registers[Register::GS_BASE] = Value::UNKNOWN;
        self.flags = Flags::from_rflags(Value::known(thread.flags));
        self.strings_descend = thread.flags & DIRECTION != 0;
        self.code.clear();
        self.decoded.seek(thread.ip);
        self.memory.clear();
        let depth = depth.clamp(1, MAX_DEPTH as u32);
        self.budget = Budget(i64::from(instruction_budget(depth)) * CALLS_PER_INSTRUCTION);
        self.depth = depth.into();
        self.branches = 0;
        self.reason = StopReason::Budget;
    }

    /// Interprets one instruction.
    #[inline(always)]
    pub fn step(&mut self, host: &mut impl Host, out: &mut [Branch; MAX_DEPTH]) -> Step {
        if self.budget.0 <= 0 {
            return self.stop(StopReason::Budget);
        }
        self.spend(1);
        self.ip = self.registers[Register::IP].bits;
        if !self.fetch(host)? {
            return Ok(());
        }
        self.registers[Register::IP].bits = self.ip.wrapping_add(self.instruction.length.into());
        self.execute(host, out)
    }

    /// How many branches the trace has, and why it ended.
    #[inline(always)]
    pub fn outcome(&self) -> (u32, StopReason) {
        (self.branches as u32, self.reason)
    }

    #[inline(always)]
    pub(super) fn stop<T>(&mut self, reason: StopReason) -> Step<T> {
        self.reason = reason;
        Err(Stopped)
    }

    /// Charges slow work to the budget as so many plain instructions, so that it bounds time.
    #[inline(always)]
    pub(super) fn spend(&mut self, instructions: i64) {
        self.budget.0 -= instructions * CALLS_PER_INSTRUCTION;
    }

    #[inline(always)]
    pub(super) fn spend_on_call(&mut self) {
        self.budget.0 -= 1;
    }

    /// Takes a branch and notes it.
    #[inline(always)]
    pub(super) fn branch(
        &mut self,
        kind: BranchKind,
        target: Value,
        out: &mut [Branch; MAX_DEPTH],
    ) -> Step {
        if !target.is_known() {
            return self.stop(StopReason::UnknownTarget);
        }
        // No user address reaches this high, even with five levels of page tables.
        if target.bits >> 56 != 0 {
            return self.stop(StopReason::Fault);
        }
        self.registers[Register::IP].bits = target.bits;
        self.decoded.seek(target.bits);
        out[self.branches as usize % MAX_DEPTH] = Branch {
            from: RuntimeAddr(self.ip),
            to: RuntimeAddr(target.bits),
            flags: BranchFlags(0).with_kind(kind),
        };
        self.branches += 1;
        if self.branches >= self.depth {
            self.stop(StopReason::Depth)
        } else {
            Ok(())
        }
    }
}
