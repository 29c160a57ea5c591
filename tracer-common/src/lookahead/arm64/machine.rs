//! The interpreter's state, and the course of one trace.

use bytemuck::{Pod, Zeroable};

use super::decode::{Cache, Op};
use super::execute::{FloatWork, Landing, Lanes, Predicates, Transfer};
use super::fetch::CodeLines;
use super::flags::Flags;
use super::host::{Host, Routine};
use super::registers::{General, Register, Vectors};
use super::word::Word;
use crate::branch::{Branch, MAX_DEPTH};
use crate::lookahead::core::pages::DeniedKeys;
use crate::lookahead::core::stop::StopReason;
use crate::lookahead::core::trace::Core;
pub(super) use crate::lookahead::core::trace::Step;
use crate::lookahead::core::value::Value;

/// What differs between arm64 machines, and is the same for all of their threads.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Cpu {
    /// The bits of a pointer that hold its signature. There are none without pointer authentication.
    pub signature_mask: u64,
    /// The register DCZID_EL0, which says how much `dc zva` clears.
    pub zeroing: u64,
}

impl Cpu {
    /// Asks the CPU that runs this code. `None` on another architecture.
    pub fn current() -> Option<Self> {
        cfg_select! {
            target_arch = "aarch64" => {
                const USER_HALF: u64 = (1 << 55) - 1;
                let (stripped, zeroing): (u64, u64);
                // SAFETY: both only write the named registers. Hint 7 is `xpaclri`, which strips a
                // signature, and does nothing on a CPU that has none.
                unsafe {
                    core::arch::asm!("hint #7", "mrs {}, dczid_el0", out(reg) zeroing,
                        inout("lr") USER_HALF => stripped, options(nomem, nostack));
                }
                Some(Self { signature_mask: USER_HALF ^ stripped, zeroing })
            }
            _ => None,
        }
    }
}

/// What is known of a stopped thread. Its vector registers are out of an interrupt's reach.
#[derive(Clone, Copy, Debug)]
pub struct Thread<'a> {
    /// x0 to x30, then SP, PC and PSTATE, as the kernel's `user_pt_regs` has them.
    pub registers: &'a [u64; 34],
    /// TPIDR_EL0, or 0 if that is not known.
    pub thread_pointer: u64,
    /// The thread pointer may be that of the program before the last `exec`.
    pub may_have_old_thread_pointer: bool,
    /// FPCR, as the kernel last saved it.
    pub saved_float_control: u64,
    /// The bytes in its SVE vectors, or 0 if it has none or that is not known.
    pub vector_length: u64,
    /// It has asked for a signal whenever it reads the clock.
    pub traps_on_clock: bool,
    /// The machine that it runs on.
    pub cpu: Cpu,
}

/// A private copy of a thread. It starts out zeroed and serves any number of traces.
#[derive(Zeroable)]
#[repr(C)]
pub struct Machine {
    /// The address of the next instruction.
    pub(super) ip: u64,
    pub(super) word: Word,
    pub(super) op: Op,
    pub(super) flags: Flags,
    /// What the last branch has to land on.
    pub(super) landing: Landing,
    /// BTI guards the page of the current instruction.
    pub(super) is_guarded: bool,
    /// FPCR has been seen to enable traps, or to change what scalar instructions do.
    pub(super) has_odd_float_mode: bool,
    pub(super) may_have_old_thread_pointer: bool,
    pub(super) traps_on_clock: bool,
    pub(super) has_signed: bool,
    /// What the pointers that the trace has signed have in common, if there are any.
    pub(super) signed: Value,
    pub(super) thread_pointer: Value,
    /// The rounding mode, as `softfloat` numbers it.
    pub(super) rounding: Value,
    /// The address just past the thread's stack. It is only set if accesses are listed.
    pub(super) stack_end: u64,
    pub(super) vector_length: u64,
    pub(super) cpu: Cpu,
    pub(super) transfer: Transfer,
    pub(super) lanes: Lanes,
    pub(super) float: FloatWork,
    pub(super) general: General,
    pub(super) predicates: Predicates,
    pub(super) vectors: Vectors,
    /// The memory, the budget and the outcome.
    pub core: Core,
    /// These are last, so that the other fields stay within reach of an eBPF instruction's offset.
    pub(super) code: CodeLines,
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
        let mut step = self.prepare(host);
        while step.is_ok() {
            step = self.step(host, out);
        }
        self.core.finish(host)
    }

    /// Begins a trace, for a caller that runs the loop of [`Self::trace`] itself. `depth` is
    /// brought within 1 and [`MAX_DEPTH`].
    #[inline(always)]
    pub fn start(&mut self, thread: &Thread, depth: u32) {
        let [general @ .., ip, status] = thread.registers;
        for (number, &bits) in (0..).zip(general) {
            self.general
                .set_or_sp(Register(number), 8, Value::known(bits));
        }
        self.ip = *ip;
        self.flags = Flags::from_status(Value::known(*status));
        self.landing = Landing::from_status(*status);
        self.vectors.forget();
        self.predicates.forget();
        self.vector_length = thread.vector_length;
        self.thread_pointer =
            Value::unless((thread.thread_pointer == 0).into(), thread.thread_pointer);
        self.may_have_old_thread_pointer = thread.may_have_old_thread_pointer;
        (self.has_odd_float_mode, self.has_signed) = (false, false);
        self.set_float_control(Value::known(thread.saved_float_control));
        // The thread may have changed this since the kernel saved it.
        self.rounding = Value::UNKNOWN;
        self.cpu = thread.cpu;
        self.traps_on_clock = thread.traps_on_clock;
        self.core
            .start(depth, DeniedKeys::default().and_any_but_the_default());
    }

    /// Does what needs the host between [`Self::start`] and the first step.
    #[inline(always)]
    pub fn prepare(&mut self, host: &mut impl Host) -> Step {
        if host.lists_accesses() {
            host.call(Routine::FindStack, self, 0, 0)?;
        }
        Ok(())
    }

    /// Interprets one instruction.
    #[inline(always)]
    pub fn step(&mut self, host: &mut impl Host, out: &mut [Branch; MAX_DEPTH]) -> Step {
        if host.lists_accesses() {
            self.core.accesses.complete();
        }
        self.core.begin_instruction(self.ip)?;
        self.fetch(host)?;
        self.land()?;
        self.ip = self.ip.wrapping_add(4);
        self.execute(host, out)
    }

    #[inline(always)]
    pub(super) fn stop<T>(&mut self, reason: StopReason) -> Step<T> {
        self.core.stop(reason)
    }
}
