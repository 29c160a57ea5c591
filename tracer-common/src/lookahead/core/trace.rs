//! The state of one trace that every architecture has: its memory, its budget and its branches.

use core::hint::cold_path;

use bytemuck::Zeroable;

use super::accesses::{AccessKind, Accesses, PackedAccess};
use super::code::Code;
use super::host::{MemoryHost, MemoryRoutine};
use super::limits::instruction_budget;
use super::loops::Loop;
use super::memory::{LINE, Memory};
use super::pace::{Effort, Pace};
use super::pages::{DeniedKeys, Pages};
use super::regions::Region;
use super::stop::StopReason;
use super::timing::{LoadTime, Timed};
use super::value::{Value, opaque};
use super::work::Work;
use crate::branch::{Branch, BranchFlags, BranchKind, MAX_DEPTH, RuntimeAddr};

const CALLS_PER_INSTRUCTION: i64 = 2;

/// The work that a trace may still do, in calls of a routine. Those take about half as long as a
/// plain instruction.
#[derive(Clone, Copy, Debug, Zeroable)]
#[repr(transparent)]
pub struct Budget(i64);

/// The trace has ended, and [`Core::outcome`] says why.
#[derive(Clone, Copy, Debug)]
pub struct Stopped;

/// The result of anything that can end the trace.
pub type Step<T = ()> = Result<T, Stopped>;

/// All of a trace except the thread's registers. It starts out zeroed and serves many traces.
#[derive(Zeroable)]
#[repr(C)]
pub struct Core {
    /// The address of the instruction being run.
    pub(crate) ip: u64,
    /// A retrace sets this to what the first trace left.
    pub budget: Budget,
    /// The number by which the host knows the thread's page tables, if it needs one.
    pub page_tables: u64,
    /// The top byte of every address of code: all zeros for a process, and all ones for the kernel.
    half: u64,
    /// In the kernel, the cache line whose first store begins a context switch. It is else no line.
    pub(super) switch_line: u64,
    depth: u64,
    branches: u64,
    /// What a load has read, or what a store is to write.
    pub(super) transfer: Value,
    reason: StopReason,
    /// What the trace has cost so far.
    pub work: Work,
    /// The mapping that was looked up last.
    pub(super) region: Region,
    pub(crate) code: Code,
    pub(crate) loops: Loop,
    pub(crate) pace: Pace,
    pub(super) timed: Timed,
    pub(crate) accesses: Accesses,
    pub(crate) pages: Pages,
    pub(super) memory: Memory,
}

impl Core {
    /// Begins a trace. `depth` is brought within 1 and [`MAX_DEPTH`].
    #[inline(always)]
    pub(crate) fn start(&mut self, depth: u32, denied_keys: DeniedKeys) {
        self.code.distrust();
        self.pages.clear(denied_keys);
        self.memory.clear();
        self.work.clear();
        self.pace.clear();
        (self.loops.branch, self.timed.address) = (0, 0);
        self.region.end = self.region.start;
        self.accesses.clear();
        let depth = depth.clamp(1, MAX_DEPTH as u32);
        self.budget = Budget(i64::from(instruction_budget(depth)) * CALLS_PER_INSTRUCTION);
        (self.half, self.switch_line) = (0, u64::MAX);
        self.depth = depth.into();
        self.branches = 0;
        self.reason = StopReason::Budget;
    }

    /// Makes the trace that has just begun one of kernel code. `saved_sp` is the address at which a
    /// context switch saves the thread's stack pointer.
    #[inline(always)]
    pub(crate) fn enter_kernel(&mut self, saved_sp: u64) {
        (self.half, self.switch_line) = (0xff, saved_sp / LINE);
    }

    /// Whether the trace is of kernel code.
    #[inline(always)]
    pub fn is_in_kernel(&self) -> bool {
        self.half != 0
    }

    /// Moves on to the instruction at `ip`, if the budget allows another.
    #[inline(always)]
    pub(crate) fn begin_instruction(&mut self, ip: u64) -> Step {
        if self.budget.0 <= 0 {
            return self.stop(StopReason::Budget);
        }
        self.spend(1);
        self.pace.add_operations(1);
        self.ip = ip;
        Ok(())
    }

    /// Call this once the trace has ended. Returns its [outcome](Self::outcome).
    #[inline(always)]
    pub fn finish(&mut self, host: &mut impl MemoryHost) -> (u32, StopReason) {
        let _ = host.call_memory(MemoryRoutine::ConfirmPages, self, 0, 0);
        self.pace.finish(self.branches);
        // The length of a loop comes from values, and none of the kernel's may leave it.
        if self.is_in_kernel() {
            self.pace.effort.loop_length = 0;
        }
        self.outcome()
    }

    /// Drops all that the trace has found.
    #[inline(always)]
    pub(super) fn withdraw(&mut self) {
        self.branches = 0;
        self.accesses.clear();
        self.pace.effort.loop_length = 0;
    }

    /// How many branches the trace has, and why it ended.
    #[inline(always)]
    pub fn outcome(&self) -> (u32, StopReason) {
        (self.branches as u32, self.reason)
    }

    /// What the trace shows of the time that the thread will take for it.
    #[inline(always)]
    pub fn effort(&self) -> &Effort {
        &self.pace.effort
    }

    /// The accesses of the instructions that completed, oldest first.
    #[inline(always)]
    pub fn accesses(&self) -> &[PackedAccess] {
        // Only the branch that fills the trace both ends it and completes.
        self.accesses.list(self.reason == StopReason::Depth)
    }

    /// The time of each of those.
    #[inline(always)]
    pub fn load_times(&self) -> &[LoadTime] {
        let count = opaque(self.accesses().len() as u64) as usize;
        self.accesses.times.get(..count).unwrap_or_default()
    }

    /// Lists an access of the current instruction. The pace must have been told of a load.
    #[inline(always)]
    pub(crate) fn list(&mut self, address: u64, size: u64, kind: AccessKind) {
        let access = PackedAccess::new(RuntimeAddr(self.ip), RuntimeAddr(address), size, kind);
        if kind == AccessKind::Store {
            self.accesses.push(access, LoadTime::zeroed());
            return;
        }
        let mut time = self.timed.take(address);
        time.source = self.pace.address.last_load().into();
        let number = self.accesses.push(access, time);
        self.pace.number_load(number);
    }

    #[inline(always)]
    pub(crate) fn stop<T>(&mut self, reason: StopReason) -> Step<T> {
        cold_path();
        self.reason = reason;
        Err(Stopped)
    }

    /// Charges slow work to the budget as so many plain instructions, so that it bounds time.
    #[inline(always)]
    pub(crate) fn spend(&mut self, instructions: i64) {
        self.budget.0 -= instructions * CALLS_PER_INSTRUCTION;
    }

    #[inline(always)]
    pub(crate) fn spend_on_call(&mut self) {
        self.budget.0 -= 1;
    }

    /// A micro-operation counts as a call does.
    #[inline(always)]
    pub(crate) fn spend_on_micro_ops(&mut self, count: u64) {
        self.budget.0 -= count as i64;
        self.pace.add_operations(count);
    }

    /// Notes that the current instruction branches to `target`.
    #[inline(always)]
    pub(crate) fn branch(
        &mut self,
        kind: BranchKind,
        target: Value,
        out: &mut [Branch; MAX_DEPTH],
    ) -> Step {
        if !target.is_known() {
            return self.stop(StopReason::UnknownTarget);
        }
        // No code is elsewhere, even with five levels of page tables.
        if target.bits >> 56 != self.half {
            return self.stop(StopReason::Fault);
        }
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
