//! The stream of events that live capture and recordings produce, and every output consumes.

mod address;
mod arch;
mod digest;
mod event;
mod mapping;
mod number;
mod registers;
mod sample;
mod selection;
mod stack_copy;
mod stamp;
mod task;
mod text;
mod trace;

pub(crate) use address::{CUT, CUT_NAME};
pub use address::{FileOffset, RuntimeAddr, Vaddr};
pub use arch::Arch;
pub use digest::CodeDigest;
pub use event::{Event, Loss, LossCause, TaskName};
pub(crate) use mapping::KERNEL_DSO;
pub use mapping::{BuildId, Inode, Mapping, Origin};
pub(crate) use number::{parse_number, without_digit_groups};
pub(crate) use registers::RegisterLayout;
pub use registers::{Register, RegisterValue, Registers, VectorRegisters};
pub use sample::{BranchCounters, CounterValue, EventInfo, Mode, Sample, Source, StackKind};
pub use selection::Selection;
pub(crate) use selection::{is_task_name, names_event};
pub use stack_copy::StackCopy;
pub(crate) use stamp::Stamp;
pub use task::{Pid, Task, Tid, Timestamp};
pub use text::Printable;
pub(crate) use text::Quantity;
pub use trace::{MemoryAccess, Trace};
pub use tracer_common::branch::{Branch, BranchFlags, BranchKind, Speculation};
pub use tracer_common::lookahead::{AccessKind, StopReason};
