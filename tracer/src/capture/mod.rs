//! Live capture: turns perf events and eBPF records into the event stream.
//!
//! Two kinds of perf event watch the target. *Sampling* events run the eBPF program, which sends
//! samples through one BPF ring buffer. *Sideband* events write records of mappings, names, forks
//! and exits to a perf buffer on each CPU. A thread of its own merges the two by time.
//!
//! Both kinds are opened on the target's threads or cgroup where that is possible, so that other
//! tasks pay nothing for them. Otherwise they are *CPU-wide*: they watch every task on a CPU, and
//! tracer discards what does not concern the target.
//!
//! These choices have reasons that the code does not show:
//!
//! - The scheduler's fork, exec and exit tracepoints keep a map of the target's tasks in eBPF. So
//!   sampling can move to whole CPUs at any moment, and an ID is forgotten before it can be reused.
//! - Settings are read-only globals, so the verifier removes the paths that are not used.
//! - Offsets into kernel structs come from BTF at load time, so one object runs on every kernel.
//! - Branches are packed as differences from their neighbours. An entry shrinks from 24 bytes to a
//!   few, and any address survives.
//! - A buffer wakes its reader only when a quarter full, and is otherwise polled every 50 ms. A
//!   wake-up costs the traced thread an interrupt.
//! - The eBPF programs also wake the reader at an `exec`, and at the first sample after a process
//!   has mapped code. So the files that samples need are opened before they can be deleted.
//! - Lost records are read from the events' own counters, because the kernel writes its LOST record
//!   only when a later record arrives.

mod clock;
mod descriptors;
mod ebpf;
mod handle;
mod limitation;
mod page_size;
mod perf;
mod readiness;
mod stop;
mod stream;
mod target;
mod worker;

pub(crate) use ebpf::code_filter::CodeFilter;
pub(crate) use ebpf::programs::check_ebpf;
pub(crate) use ebpf::ring_record::RingDecoder;
pub(crate) use handle::Capture;
pub use handle::Options;
pub use limitation::Limitation;
pub use stop::{Ending, StopHandle};
pub use stream::Counts;
pub use target::Target;
pub(crate) use target::privileges::check_privileges;
pub use worker::Outcome;
