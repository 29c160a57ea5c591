//! Decides which tasks are wanted, and keeps the task map true as processes come and go.

use aya_ebpf::helpers::generated::bpf_get_current_ancestor_cgroup_id;
use tracer_common::settings::Settings;
use tracer_common::tasks::{AWAITING_EXEC, TRACED, TaskKey};

use crate::kernel::Task;
use crate::maps::{self, MOVES_THREAD_POINTER, TASKS, UNWANTED};
use crate::settings::enabled;

/// How far below the root a traced cgroup may be.
const MAX_CGROUP_LEVELS: i32 = 32;

/// For some of the processes that were sampled lately, a checksum of their ID and their code's size.
#[unsafe(no_mangle)]
static mut SAMPLED_CODE: [u64; 512] = [0; _];

/// The process and thread IDs of the running task, if its samples are wanted.
#[inline(always)]
pub fn wanted() -> Option<(u32, u32)> {
    let task = Task::current();
    let (pid, tid) = (task.pid()?, task.tid()?);
    let listed = || {
        is(TaskKey::process(pid), TRACED)
            || enabled(Settings::LISTED_THREADS) && is(TaskKey::thread(tid), TRACED)
    };
    let comm = [setting!(comm[0]), setting!(comm[1])];
    let named = |task: Task| matches!(task.comm(), [a, b] if a == comm[0] && b == comm[1]);
    let wanted = pid != setting!(own_pid)
        && (!enabled(Settings::LISTED_TASKS) || listed())
        && (comm[0] == 0 || named(task) || named(task.leader()))
        && (setting!(cgroup) == 0 || in_cgroup());
    wanted.then_some((pid, tid))
}

/// Whether the running process, `pid`, may have mapped code since it was last sampled.
#[inline(always)]
pub fn has_new_code(pid: u32) -> bool {
    let pages: u64 = Task::current()
        .memory()
        .member(setting!(offsets.memory_code_pages));
    let checksum = pages << 32 | u64::from(pid);
    // SAFETY: a race with another CPU costs one wake-up at most.
    unsafe { (&raw mut SAMPLED_CODE[pid as usize % 512]).replace(checksum) != checksum }
}

/// Whether the kernel's copy of the thread pointer cannot be trusted in this process.
#[inline(always)]
pub fn moves_thread_pointer(pid: u32) -> bool {
    MOVES_THREAD_POINTER.get_ptr(pid).is_some()
}

/// Makes [`moves_thread_pointer`] true of this process until it calls `exec`.
#[inline(always)]
pub fn distrust_thread_pointer(pid: u32) {
    let _ = MOVES_THREAD_POINTER.insert(pid, 0, 0);
}

#[inline(always)]
fn in_cgroup() -> bool {
    // SAFETY: the helper has no requirements. It gives 0 below the task's own level.
    let ancestor = |level| unsafe { bpf_get_current_ancestor_cgroup_id(level) };
    let mut ancestors = (0..MAX_CGROUP_LEVELS)
        .map(ancestor)
        .take_while(|id| *id != 0);
    ancestors.any(|id| id == setting!(cgroup))
}

#[inline(always)]
fn is(key: TaskKey, state: u32) -> bool {
    // SAFETY: the value is copied at once, and a stale one does no harm.
    unsafe { TASKS.get(key) }.is_some_and(|found| *found == state)
}

/// A new process is traced if its parent is. This runs before the child does.
#[inline(always)]
pub fn forked(parent: Task, child: Task) {
    if child.leader().0 != child.0 {
        return;
    }
    let (Some(parent), Some(child)) = (parent.pid(), child.tid()) else {
        return;
    };
    // User space may have written a table for an earlier holder of this ID after that one's exit.
    forget_unwanted_code(TaskKey::process(child));
    let state = if parent == setting!(own_pid) && enabled(Settings::FOLLOW_COMMAND) {
        AWAITING_EXEC
    } else if is(TaskKey::process(parent), TRACED) {
        TRACED
    } else {
        return;
    };
    if TASKS.insert(TaskKey::process(child), state, 0).is_err() {
        maps::count_unfollowed();
    }
}

#[inline(always)]
fn forget_unwanted_code(process: TaskKey) {
    if enabled(Settings::UNWANTED_CODE) {
        let _ = UNWANTED.remove(process);
    }
}

/// This runs before the new program's first instruction.
#[inline(always)]
pub fn executed(task: Task) {
    let Some(pid) = task.pid() else {
        return;
    };
    let key = TaskKey::process(pid);
    forget_unwanted_code(key);
    // A look-up takes no lock, and most processes are not in the map.
    if moves_thread_pointer(pid) {
        let _ = MOVES_THREAD_POINTER.remove(pid);
    }
    if let Some(state) = TASKS.get_ptr_mut(key) {
        // SAFETY: only this task's exit removes the entry.
        unsafe { *state = TRACED };
    }
}

/// An ID is forgotten before it can be reused.
#[inline(always)]
pub fn exited(task: Task) {
    if enabled(Settings::LISTED_THREADS)
        && let Some(tid) = task.tid()
    {
        let _ = TASKS.remove(TaskKey::thread(tid));
    }
    if task.process_is_over()
        && let Some(key) = task.pid().map(TaskKey::process)
    {
        // A look-up takes no lock, and most processes are not in the map.
        if TASKS.get_ptr(key).is_some() {
            let _ = TASKS.remove(key);
        }
        forget_unwanted_code(key);
    }
}
