//! The stream of events that live capture and recordings produce, and every output consumes.
//!
//! The words below mean the same throughout the code.
//!
//! | Word | Meaning |
//! |---|---|
//! | sample | One moment of one task, with the branches around it |
//! | trace | What look-ahead found for one sample. A *retrace* is a second try with the vector registers |
//! | sideband | The records of mappings, names, forks and exits |
//! | request, plan | What the user asks of each sample, and the events that this machine opens for that |
//! | target | The tasks that are traced |
//! | binary | One build of an executable, a library, the kernel or a module, or one process's generated code |
//! | runtime address | An address in a process. A *file offset* counts from the start of a binary, and a *vaddr* is what objdump shows |
//! | place | A binary and a file offset |
//! | site | A place or, where nothing is known to be mapped, a bare address. Profiles count by site |
//! | location | The names of a place: its file, symbol and source line |
//! | function | The code that one symbol covers or, without a symbol, one entry of `.eh_frame` |
//! | total | The call stacks that a function is on, each counted once: its time with its callees |
//! | edge | A taken branch from one site to another |
//! | block | The code that ran straight through between two taken branches; BOLT's *range*. In the interpreter, a piece of code that is translated and cached as one |
//! | hit | A site where samples landed |
//! | region | A mapping, as look-ahead sees it in the kernel |
//! | frame | In look-ahead, the place of a page in the kernel's direct map of all memory |

mod address;
mod arch;
mod digest;
mod event;
mod executions;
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
mod unit;

pub(crate) use address::{CUT, CUT_NAME};
pub use address::{FileOffset, RuntimeAddr, Vaddr};
pub use arch::Arch;
pub use digest::CodeDigest;
pub use event::{Event, Loss, LossCause, TaskName};
pub use executions::Executions;
pub(crate) use mapping::{BPF_PREFIX, KALLSYMS, KERNEL_DSO};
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
pub(crate) use trace::{CountedLoop, TraceDuration};
pub use trace::{MemoryAccess, Trace};
pub use tracer_common::branch::{Branch, BranchFlags, BranchKind, Speculation};
pub use tracer_common::lookahead::{AccessKind, StopReason};
pub(crate) use unit::Unit;
