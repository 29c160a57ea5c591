//! The interpreter's state, and the course of one trace.

use bytemuck::Zeroable;

use super::blocks::Cache;
use super::decode::Instruction;
use super::execute::float::FloatWork;
use super::execute::text::TextWork;
use super::flags::Flags;
use super::float_traps::FloatTraps;
use super::host::{Host, Routine};
use super::kernel::{ALIGNMENT_CHECK, DIRECTION, TRAP};
use super::registers::{Register, Registers, Vector, Vectors};
use crate::branch::{Branch, BranchKind, MAX_DEPTH};
use crate::lookahead::core::limits::instruction_budget;
use crate::lookahead::core::pages::DeniedKeys;
use crate::lookahead::core::stop::StopReason;
use crate::lookahead::core::trace::Core;
pub(super) use crate::lookahead::core::trace::Step;
use crate::lookahead::core::value::Value;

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
    /// It has been seen to unmask floating-point exceptions.
    pub may_trap_on_floats: bool,
    /// It has asked for a signal whenever it reads the clock.
    pub traps_on_clock: bool,
    /// The protection keys that it may have disabled.
    pub denied_keys: DeniedKeys,
}

/// A private copy of a thread. It starts out zeroed and serves any number of traces.
#[derive(Zeroable)]
#[repr(C)]
pub struct Machine {
    /// First, so that the inner loop needs no second pointer for them.
    pub(super) registers: Registers,
    pub(super) flags: Flags,
    pub(super) instruction: Instruction,
    /// The address of its memory operand.
    pub(super) address: Value,
    /// The address just past the thread's stack. It is only set if accesses are listed.
    pub(super) stack_end: u64,
    /// In the kernel, the bits of RFLAGS that no other field has.
    pub(super) system_flags: Value,
    /// The direction flag.
    pub(super) strings_descend: bool,
    pub(super) traps_on_clock: bool,
    /// The trace has reached an instruction that replaces the base of `fs`.
    pub has_met_write_of_fs_base: bool,
    /// One bit for each of `vectors` that still holds what an earlier trace left.
    pub(super) stale_vectors: u64,
    /// The current instruction has a `result` that is yet to be written.
    pub(super) has_result: bool,
    pub(super) float_traps: FloatTraps,
    pub(super) doubts: Doubts,
    /// How many more elements of wide instructions may be computed one by one.
    pub(super) spare_elements: i64,
    /// How many lanes or elements of the current instruction are yet to be computed.
    pub(super) parts_left: u64,
    pub(super) float: FloatWork,
    pub(super) text: TextWork,
    /// A vector result, kept apart until the operands have all been read.
    pub(super) result: Vector,
    pub(super) vectors: Vectors,
    /// The memory, the budget and the outcome.
    pub core: Core,
    /// Last, so that the other fields stay within reach of an eBPF instruction's offset.
    pub(super) blocks: Cache,
}

/// Where the trace's unknown values came from, which decides whether a retrace can help.
#[derive(Clone, Copy, Zeroable)]
#[repr(C)]
pub(super) struct Doubts {
    /// One bit for each vector register that holds the result of a skipped instruction.
    pub skipped_vectors: u64,
    /// Unknown bits have left the other vector registers, or MXCSR was needed.
    pub from_vectors: bool,
    /// A general register or a flag got a value that no retrace knows either, such as the time.
    pub from_elsewhere: bool,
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
        let mut step = self.prepare(host, thread.flags);
        while step.is_ok() {
            step = self.step(host, out);
        }
        self.core.finish(host)
    }

    /// Begins a trace, for a caller that runs the loop of [`Self::trace`] itself. `depth` is
    /// brought within 1 and [`MAX_DEPTH`].
    #[inline(always)]
    pub fn start(&mut self, thread: &Thread, depth: u32) {
        for (number, &bits) in (0..).zip(&thread.registers) {
            self.registers[Register(number)] = Value::known(bits);
            // APX's registers.
            self.registers[Register(number + 16)].unknown = u64::MAX;
        }
        self.forget_vectors();
        self.spare_elements = i64::from(instruction_budget(depth) / 8);
        self.float_traps = FloatTraps::all_if(thread.may_trap_on_floats);
        self.doubts = Doubts::zeroed();
        self.registers[Register::ONE] = Value::known(1);
        self.registers[Register::IP] = Value::known(thread.ip);
        self.registers[Register::FS_BASE] =
            Value::unless((thread.fs_base == 0).into(), thread.fs_base);
        self.registers[Register::GS_BASE] = Value::UNKNOWN;
        self.flags = Flags::from_rflags(Value::known(thread.flags));
        self.strings_descend = thread.flags & DIRECTION != 0;
        (self.traps_on_clock, self.has_met_write_of_fs_base) = (thread.traps_on_clock, false);
        self.core.start(depth, thread.denied_keys);
        self.core.code.next = 0;
    }

    /// Makes the vector registers unknown, with their masks and MXCSR.
    #[inline(always)]
    pub(super) fn forget_vectors(&mut self) {
        for number in 0..8 {
            self.registers[Register(Register::K0.0 + number)].unknown = u64::MAX;
        }
        self.stale_vectors = u32::MAX.into();
        self.registers[Register::MXCSR] = Value::UNKNOWN;
    }

    /// Does what needs the host between [`Self::start`] and the first step. `flags` is RFLAGS.
    #[inline(always)]
    pub fn prepare(&mut self, host: &mut impl Host, flags: u64) -> Step {
        // With one of these flags every instruction traps, or every misaligned access does. In the
        // kernel the second one allows access to user memory instead.
        let is_in_user_mode = !self.core.is_in_kernel();
        if flags & (TRAP | (ALIGNMENT_CHECK * u64::from(is_in_user_mode))) != 0 {
            return self.stop(StopReason::Fault);
        }
        if host.lists_accesses() && is_in_user_mode {
            host.call(Routine::FindStack, self, 0, 0)?;
        }
        Ok(())
    }

    /// Whether the trace that has ended might get further with all that the kernel saves at a
    /// context switch: the vector registers, the base of `fs` and the protection keys.
    #[inline(always)]
    pub fn needs_retrace(&self) -> bool {
        let (_, reason) = self.core.outcome();
        let had_doubts = self.doubts.from_vectors | !self.registers[Register::FS_BASE].is_known();
        reason.lacked_a_value() & had_doubts & !self.doubts.from_elsewhere
            | self.core.pages.ended_at_key
    }

    #[inline(always)]
    pub(super) fn stop<T>(&mut self, reason: StopReason) -> Step<T> {
        self.core.stop(reason)
    }

    /// Takes a branch and notes it.
    #[inline(always)]
    pub(super) fn branch(
        &mut self,
        kind: BranchKind,
        target: Value,
        out: &mut [Branch; MAX_DEPTH],
    ) -> Step {
        self.go_to(target.bits);
        self.core.branch(kind, target, out)
    }

    /// Leaves the current block for the instruction at `address`.
    #[inline(always)]
    pub(super) fn go_to(&mut self, address: u64) {
        self.registers[Register::IP].bits = address;
        self.core.code.end = 0;
    }
}
