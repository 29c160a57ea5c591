//! Finds the parts of a thread's stacks that are in use, so that nothing else has to be copied.

use tracer_common::record::GoStacks;

use crate::arch::{self, Regs};
use crate::kernel::Task;
use crate::page_tables::user_word;

/// Pages that were never touched are passed over, up to this many times the size of the copy.
pub const SPAN_FOR_EACH_BYTE: u64 = 4;
/// How much is copied of a stack whose end or whose top is not known, such as a fiber's.
const BLIND_BYTES: u64 = 32 << 10;
/// The frames that start a thread lie within this many bytes of its stack's end.
const START_BYTES: u64 = 4 << 10;

/// The offsets in Go's `g`, which stands for a goroutine or for a thread's own stack.
const STACK_LOW: u64 = 0;
const STACK_HIGH: u64 = 8;
const THREAD: u64 = 48;
const SAVED_SP: u64 = 56;
const SAVED_IP: u64 = 64;
const SAVED_SELF: u64 = 72;
const SAVED_LINK: u64 = 88;
/// Where Go's `m` has its running goroutine.
const RUNNING: u64 = 184;
/// Before Go 1.25, the last two lie this much further on.
const OLD_SHIFT: u64 = 8;

#[repr(C)]
pub struct Bounds {
    /// The start and the end of the stack that the thread is on, and of another that holds callers.
    pub ranges: [[u64; 2]; 2],
    pub go: GoStacks,
}

impl Bounds {
    #[inline(always)]
    pub fn find(&mut self, regs: &Regs) {
        let (task, sp) = (Task::current(), arch::sp(regs));
        let limit = u64::from(setting!(user_stack));
        // The C library keeps a thread's own data just above its stack. The first thread of a process
        // is on such a stack too, if another thread has forked it.
        let mut thread_end = task.saved_thread_pointer();
        if task.leader().0 == task.0 && thread_end.wrapping_sub(sp) > limit * SPAN_FOR_EACH_BYTE {
            thread_end = task.memory().member(setting!(offsets.memory_stack_start));
        }
        let last_part = |size: u64| [thread_end.wrapping_sub(size), thread_end];
        let blind = BLIND_BYTES.max(limit / 8);
        let (signal_stack, signal_size) = task.signal_stack();
        let is_in_handler = sp.wrapping_sub(signal_stack) < signal_size;

        self.go = bytemuck::zeroed();
        let (register, offset) = arch::goroutine(regs);
        let saved = task.saved_thread_pointer().wrapping_add_signed(offset);
        let mut thread = go_thread(register);
        if thread == 0 {
            thread = go_thread(user_word(saved));
        }
        if thread != 0 {
            self.find_in_go(thread, sp, is_in_handler);
        } else if is_in_handler {
            self.ranges[1] = last_part(limit.max(START_BYTES));
        } else if thread_end.wrapping_sub(sp) <= limit {
            self.ranges = [[sp, thread_end], [0; 2]];
        } else if thread_end.wrapping_sub(sp) <= limit * SPAN_FOR_EACH_BYTE {
            self.ranges = [[sp, thread_end], last_part(START_BYTES)];
        } else {
            // Frame pointers may still lead all the way to the thread's start.
            self.ranges = [[sp, sp.wrapping_add(blind)], last_part(START_BYTES)];
        }
        if is_in_handler {
            self.ranges[0] = [sp, signal_stack.wrapping_add(signal_size)];
        }
    }

    /// Go runs C code and parts of its runtime on the thread's own stack, and the rest on a
    /// goroutine's. Either can hold the callers of the other.
    #[inline(always)]
    fn find_in_go(&mut self, thread: u64, sp: u64, is_in_handler: bool) {
        let member = |of: u64, offset: u64| user_word(of.wrapping_add(offset));
        let (system, go) = (member(thread, 0), &mut self.go);
        let is_new = member(member(thread, RUNNING), THREAD) == thread;
        let shift = if is_new { 0 } else { OLD_SHIFT };
        let running = member(thread, RUNNING + shift);
        go.link = member(running, SAVED_LINK + shift);
        (go.low, go.high) = (member(running, STACK_LOW), member(running, STACK_HIGH));
        (go.sp, go.ip) = (member(running, SAVED_SP), member(running, SAVED_IP));
        go.system_sp = member(system, SAVED_SP);
        // Go leaves the frames of the C library out of that stack.
        let system_end = member(system, STACK_HIGH).wrapping_add(START_BYTES / 2);
        let is_on_goroutine = |sp: u64| sp.wrapping_sub(go.low) < go.high.wrapping_sub(go.low);
        self.ranges = if is_on_goroutine(sp) {
            [[sp, go.high], [go.system_sp, system_end]]
        } else if is_on_goroutine(go.sp) && !is_in_handler {
            [[sp, system_end], [go.sp, go.high]]
        } else {
            let start = go.low.max(go.high.wrapping_sub(BLIND_BYTES));
            [[sp, system_end], [start, go.high]]
        };
    }
}

/// The `m` that `goroutine` runs on, or 0 if that address holds no `g` of Go's. An `m` starts with
/// a `g` that points back at it.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn go_thread(goroutine: u64) -> u64 {
    let thread = user_word(goroutine.wrapping_add(THREAD));
    let system = user_word(thread);
    let stack_size = user_word(system.wrapping_add(STACK_HIGH)).wrapping_sub(user_word(system));
    // A circular list can have such pointers too, but nothing that looks like a stack's bounds.
    let is_go = user_word(system.wrapping_add(THREAD)) == thread
        && (START_BYTES..1 << 32).contains(&stack_size)
        && [0, system].contains(&user_word(system.wrapping_add(SAVED_SELF)));
    tracer_common::lookahead::opaque(if is_go { thread } else { 0 })
}
