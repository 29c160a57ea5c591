//! Finds the next taken branches of a stopped thread by interpreting its instructions.
//!
//! The interpreter works on a private copy of the registers and keeps its stores to itself. A
//! trace is exact or it ends: whatever cannot be known is marked so, the mark spreads with the
//! data, and the trace stops where a branch or a memory access would depend on it.
//!
//! `core` has what any architecture shares: values, memory, the budget and the stop reasons. `x86`
//! has the registers and instructions of x86-64, and `arm64` those of A64.
//!
//! The same code runs in the kernel, which shapes it. Loops have constant bounds, indices are
//! masked, and nothing can panic. Everything is inlined except the routines, which the verifier
//! checks once each.

pub mod arm64;
pub(crate) mod core;
#[cfg(test)]
mod tracee;
mod x86;

pub use self::core::accesses::{AccessKind, MAX_ACCESSES, PackedAccess};
pub use self::core::host::{MemoryHost, MemoryRoutine};
pub use self::core::limits::{
    BURST, DEFAULT_DEPTH, DEFAULT_FREQUENCY, MAX_INSTRUCTIONS_PER_SECOND, RETRACE_WINDOW_NS,
    instruction_budget, is_within_cost_cap,
};
pub use self::core::pace::{CYCLES_PER_NS, Effort};
pub use self::core::pages::{DeniedKeys, PAGE, Page};
pub use self::core::regions::Region;
pub use self::core::stop::StopReason;
pub use self::core::timing::{LoadTime, MISS_NS, is_usable_hit};
pub use self::core::trace::{Budget, Core, Step, Stopped};
pub use self::core::value::opaque;
pub use self::core::work::Work;
pub use self::x86::blocks::Pause;
pub use self::x86::host::{Host, Routine};
pub use self::x86::machine::{Machine, Thread};
pub use self::x86::xsave::saved_state_unmasks_floats;
