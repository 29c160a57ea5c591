//! Finds the next taken branches of a stopped x86-64 thread by interpreting its instructions.
//!
//! The interpreter works on a private copy of the registers and keeps its stores to itself. A
//! trace is exact or it ends: whatever cannot be known is marked so, the mark spreads with the
//! data, and the trace stops where a branch or a store would depend on it.
//!
//! The same code runs in the kernel, which shapes it. Loops have constant bounds, indices are
//! masked, nothing can panic, and all is inlined but the [`Routine`]s, which the verifier checks
//! once each.

mod code;
mod decode;
mod execute;
mod flags;
mod host;
mod limits;
mod machine;
mod memory;
mod registers;
mod stop;
#[cfg(all(test, target_arch = "x86_64"))]
mod tests;
mod value;
mod xsave;

pub use host::{Host, Routine};
pub use limits::{
    DEFAULT_DEPTH, DEFAULT_FREQUENCY, MAX_INSTRUCTIONS_PER_SECOND, RETRACE_WINDOW_NS,
    instruction_budget,
};
pub use machine::{Budget, Machine, Step, Stopped, Thread};
pub use stop::StopReason;
pub use value::opaque;
