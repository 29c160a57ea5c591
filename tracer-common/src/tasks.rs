//! The task map, which lists the processes and threads that are traced.

use bytemuck::{Pod, Zeroable};

/// How many tasks the map holds.
pub const MAX_TASKS: usize = 1 << 16;

/// A process or a thread, by its ID in tracer's PID namespace.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct TaskKey(pub u32);

impl TaskKey {
    /// Stands for the kernel where a table is kept for each process.
    pub const KERNEL: Self = Self(u32::MAX);

    /// All threads of a process, and its children to come.
    pub const fn process(pid: u32) -> Self {
        Self(pid)
    }

    /// One thread alone. IDs have 22 bits, so the top one is free.
    pub const fn thread(tid: u32) -> Self {
        Self(tid | 1 << 31)
    }

    /// The process's ID, if this is a process.
    pub const fn as_process(self) -> Option<u32> {
        if self.0 >> 31 == 0 {
            Some(self.0)
        } else {
            None
        }
    }
}

/// The map's value for a task whose samples are wanted.
pub const TRACED: u32 = 1;
/// The map's value for the command while it still runs tracer's own code.
pub const AWAITING_EXEC: u32 = 2;
