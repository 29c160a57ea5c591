//! Decides which tasks are wanted, and keeps the task map true as processes come and go.

use aya_ebpf::helpers::generated::bpf_get_current_ancestor_cgroup_id;
use tracer_common::settings::Settings;
use tracer_common::tasks::{AWAITING_EXEC, TRACED, TaskKey};

use crate::kernel::Task;
use crate::maps::{self, TASKS, UNWANTED};
use crate::settings::enabled;

/// How far below the root a traced cgroup may be.
const MAX_CGROUP_LEVELS: i32 = 32;

/// The task map has no room.
pub struct Full;

/// The process and thread IDs of the running task, if its samples are wanted.
#[inline(always)]
pub fn wanted() -> Option<(u32, u32)> {
    let task = Task::current();
    let (pid, tid) = (task.pid()?, task.tid()?);
    let listed = || is(TaskKey::process(pid), TRACED) || is(TaskKey::thread(tid), TRACED);
    let comm = [setting!(comm[0]), setting!(comm[1])];
    let named = |task: Task| matches!(task.comm(), [a, b] if a == comm[0] && b == comm[1]);
    let wanted = pid != setting!(own_pid)
        && (!enabled(Settings::LISTED_TASKS) || listed())
        && (comm[0] == 0 || named(task) || named(task.leader()))
        && (setting!(cgroup) == 0 || in_cgroup());
    wanted.then_some((pid, tid))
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
pub fn forked(parent: Task, child: Task) -> Result<(), Full> {
    let (Some(parent), Some(child)) = (parent.pid(), child.pid()) else {
        return Ok(());
    };
    if parent == child {
        return Ok(());
    }
    // User space may have written a table for an earlier holder of this ID after that one's exit.
    let _ = UNWANTED.remove(TaskKey::process(child));
    let state = if parent == setting!(own_pid) && enabled(Settings::FOLLOW_COMMAND) {
        AWAITING_EXEC
    } else if is(TaskKey::process(parent), TRACED) {
        TRACED
    } else {
        return Ok(());
    };
    TASKS
        .insert(TaskKey::process(child), state, 0)
        .map_err(|_| {
            maps::count_unfollowed();
            Full
        })
}

/// This runs before the new program's first instruction.
#[inline(always)]
pub fn executed(task: Task) {
    let Some(key) = task.pid().map(TaskKey::process) else {
        return;
    };
    let _ = UNWANTED.remove(key);
    if let Some(state) = TASKS.get_ptr_mut(key) {
        // SAFETY: only this task's exit removes the entry.
        unsafe { *state = TRACED };
    }
}

/// An ID is forgotten before it can be reused.
#[inline(always)]
pub fn exited(task: Task) {
    let (Some(pid), Some(tid)) = (task.pid(), task.tid()) else {
        return;
    };
    let _ = TASKS.remove(TaskKey::thread(tid));
    if task.process_is_over() {
        let _ = TASKS.remove(TaskKey::process(pid));
        let _ = UNWANTED.remove(TaskKey::process(pid));
    }
}
