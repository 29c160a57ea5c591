//! A sample, and what all samples of one event share.

use std::sync::Arc;

use super::{
    Arch, Branch, Executions, MemoryAccess, Registers, RuntimeAddr, StackCopy, Task, Timestamp,
    Trace,
};

/// One moment of one task. What the stream does not say is `None` or empty.
#[derive(Clone, Debug)]
pub struct Sample {
    /// The event that fired.
    pub event: Arc<EventInfo>,
    /// When.
    pub time: Option<Timestamp>,
    /// Who was running.
    pub task: Option<Task>,
    /// On which CPU.
    pub cpu: Option<u32>,
    /// The privilege mode, which decides the address space of `ip`.
    pub mode: Option<Mode>,
    /// The next instruction to run or, if `exact_ip`, the one that caused the event.
    pub ip: Option<RuntimeAddr>,
    /// The hardware vouches for `ip` (`PERF_RECORD_MISC_EXACT_IP`).
    pub exact_ip: bool,
    /// How many occurrences of the event this sample stands for.
    pub period: Option<u64>,
    /// Newest first, with no null entries.
    pub branches: Vec<Branch>,
    /// Empty, or one word for each of `branches`: see [`BranchCounters::decode`].
    pub branch_counters: Vec<u64>,
    /// The registers at the interrupt.
    pub regs: Option<Registers>,
    /// The task's user-mode registers.
    pub user_regs: Option<Registers>,
    /// The call stack, innermost first and without perf's context markers. The first kernel and the
    /// first user entry are instruction pointers, and the others are return addresses. A stack that
    /// was cut short ends in the address of [`Site::CUT`](crate::profile::Site::CUT).
    pub call_chain: Vec<RuntimeAddr>,
    /// In a recording of perf's, a copy of the user stack from the stack pointer up, for unwinding.
    pub user_stack: Vec<u8>,
    /// A live capture's copy of the user stack, until the session has used it to complete `call_chain`.
    pub stack_copy: Option<Box<StackCopy>>,
    /// For a look-ahead sample, what else its trace found.
    pub trace: Option<Trace>,
    /// An estimate of how often the program ran the like of `branches` in the sample's period. The
    /// session works it out, where the sample allows.
    pub repetitions: Executions,
    /// The filters kept this sample for its branches, but it landed outside the code that they name.
    /// It must not be counted as time in that code.
    pub landed_outside_filters: bool,
}

impl Sample {
    /// A sample of which nothing is known yet.
    pub fn new(event: Arc<EventInfo>) -> Self {
        Self {
            event,
            time: None,
            task: None,
            cpu: None,
            mode: None,
            ip: None,
            exact_ip: false,
            period: None,
            branches: Vec::new(),
            branch_counters: Vec::new(),
            regs: None,
            user_regs: None,
            call_chain: Vec::new(),
            user_stack: Vec::new(),
            stack_copy: None,
            trace: None,
            repetitions: Executions::UNKNOWN,
            landed_outside_filters: false,
        }
    }

    /// Its trace's loads and stores, if they were captured.
    pub fn accesses(&self) -> Option<&[MemoryAccess]> {
        self.trace.as_ref()?.accesses.as_deref()
    }

    /// Drops the branches that `keep` refuses, and their counters with them.
    pub(crate) fn retain_branches(&mut self, mut keep: impl FnMut(&Branch) -> bool) {
        let mut kept = 0;
        for index in 0..self.branches.len() {
            if keep(&self.branches[index]) {
                self.branches[kept] = self.branches[index];
                if let Some(&word) = self.branch_counters.get(index) {
                    self.branch_counters[kept] = word;
                }
                kept += 1;
            }
        }
        self.branches.truncate(kept);
        self.branch_counters.truncate(kept);
    }
}

/// A CPU's privilege mode.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mode {
    /// A process.
    User,
    /// The kernel.
    Kernel,
    /// The hypervisor.
    Hypervisor,
    /// A process in a virtual machine.
    GuestUser,
    /// The kernel of a virtual machine.
    GuestKernel,
}

impl Mode {
    /// The name in text and JSON.
    pub const fn name(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::Kernel => "kernel",
            Self::Hypervisor => "hypervisor",
            Self::GuestUser => "guest_user",
            Self::GuestKernel => "guest_kernel",
        }
    }
}

/// What all samples of one event have in common.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EventInfo {
    /// The event as perf would name it. Untrusted in a recording.
    pub name: String,
    /// The machine's architecture.
    pub arch: Arch,
    /// Where branches come from, or `None` if the event takes none.
    pub source: Option<Source>,
    /// What neighbouring branches have to do with each other.
    pub stack: StackKind,
    /// What the counters beside each branch count.
    pub counters: Option<BranchCounters>,
}

/// Where a sample's branches come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    /// Recorded by the CPU before the sample.
    Hardware,
    /// Worked out by interpreting the thread from the sample on.
    Lookahead,
}

impl Source {
    /// The name in text and JSON.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Hardware => "hardware",
            Self::Lookahead => "lookahead",
        }
    }
}

/// How to read a sample's list of branches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StackKind {
    /// Every taken branch in a row, so the code between two neighbours ran straight through.
    Consecutive,
    /// Some were left out, so neighbours give no fall-through range.
    Filtered,
    /// The calls that have not returned. They are no history, and give no counts either.
    CallStack,
}

/// The layout of the counter word beside each branch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BranchCounters {
    /// The counted events, from the lowest bits up.
    pub events: Vec<String>,
    /// Bits for each, from 1 to 32.
    pub width: u32,
}

/// How often an event occurred since the branch before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CounterValue {
    /// The count.
    pub count: u64,
    /// The field is full, so the true count may be higher.
    pub saturated: bool,
}

impl BranchCounters {
    /// Splits one branch's word into each event's count.
    pub fn decode(&self, word: u64) -> impl Iterator<Item = (&str, CounterValue)> {
        let width = self.width.clamp(1, 32);
        let most = (1 << width) - 1;
        let shifts = (0..=u64::BITS - width).step_by(width as usize);
        self.events.iter().zip(shifts).map(move |(event, shift)| {
            let count = word >> shift & most;
            (
                event.as_str(),
                CounterValue {
                    count,
                    saturated: count == most,
                },
            )
        })
    }
}
