//! Live capture: turns perf events and eBPF records into the event stream.
//!
//! Each CPU has one sampling event, and the eBPF program picks the wanted tasks from all that run
//! there. So the number of descriptors does not grow with threads, and no new thread is missed.
//! Samples come through one BPF ring buffer. Mappings, names, forks and exits come through a perf
//! buffer on each CPU, and a thread of its own merges the two by time.

mod btf;
mod code_filter;
mod command;
mod cpu_events;
mod family;
mod handle;
mod kernel_mappings;
mod mapped_files;
mod perf_buffer;
mod preempter;
mod privileges;
mod programs;
mod readiness;
mod real_time;
mod retraces;
mod ring_record;
mod ring_size;
mod snapshot;
mod stop;
mod stream;
mod target;
mod worker;

pub use code_filter::CodeFilter;
pub use handle::{Capture, Options};
pub use privileges::check_privileges;
pub use programs::check_ebpf;
pub use retraces::RetraceCounts;
pub use ring_record::RingDecoder;
pub use stop::StopHandle;
pub use stream::Counts;
pub use target::Target;
pub use worker::{Ending, Outcome};
