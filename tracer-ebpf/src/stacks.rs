//! Sends what user space needs for a call stack: the kernel's own, and a copy of the user stack.

use aya_ebpf::EbpfContext;
use aya_ebpf::helpers::generated::bpf_get_stack;
use tracer_common::branch::RuntimeAddr;
use tracer_common::lookahead::{PAGE, opaque};
use tracer_common::record::{GoStacks, Header, MAX_CALLS, Record};

use crate::kernel::repeat;
use crate::maps::Workspace;
use crate::stack_bounds::SPAN_FOR_EACH_BYTE;
use crate::{arch, page_tables, ring};

#[inline(always)]
pub fn add_kernel_calls(context: &impl EbpfContext, record: &mut Record) {
    let written = record.append::<{ MAX_CALLS * 8 }>(|room| {
        let (len, room) = (room.len() as u32, room.as_mut_ptr().cast());
        // SAFETY: the helper writes at most `len` bytes.
        unsafe { bpf_get_stack(context.as_ptr(), room, len, 0) }.max(0) as usize
    });
    record.header.calls += (written / 8) as u8;
}

/// Finds the stacks of `scratch.user_regs`, and adds the frame records that its frame pointer leads
/// to. Those carry on where the copy of the stack ends. The kernel's own walk would follow a register
/// that holds no frame pointer into the memory of a device.
///
/// A function of its own, so that it takes nothing from the stack that look-ahead needs.
#[inline(never)]
pub fn add_frame_records(work: &mut Workspace) {
    let scratch = &mut *work.scratch;
    scratch.stacks.find(&scratch.user_regs);
    work.record
        .append(|room: &mut [u8; size_of::<GoStacks>()]| {
            *room = bytemuck::cast(scratch.stacks.go);
            room.len()
        });
    scratch.cursor = arch::frame_pointer(&scratch.user_regs) as usize;
    repeat(MAX_CALLS as u32, |_| {
        let (frame, size) = (
            work.scratch.cursor as u64,
            arch::word_size(&work.scratch.user_regs),
        );
        let mut words = [opaque(0); 2];
        let bytes: &mut [u8; 16] = bytemuck::cast_mut(&mut words);
        let bytes = bytes.get_mut(..opaque(2 * size) as usize);
        // One that straddles two pages is rare, and is read a word at a time.
        if frame % PAGE == PAGE - 8 && size == 8 {
            words = [frame, frame + 8].map(|it| page_tables::user_word(it));
        } else if frame % PAGE > PAGE - 2 * size
            || !bytes.is_some_and(|it| page_tables::copy(frame, it))
        {
            return false;
        }
        let next = words[0] & u64::MAX >> (64 - 8 * size);
        work.scratch.cursor = next as usize;
        work.record.append(|room: &mut [u8; 16]| {
            *room = bytemuck::cast(words);
            room.len()
        });
        next != frame
    });
}

/// Sends the pages of the stacks that [`add_frame_records`] found, after their sample.
#[inline(never)]
pub fn send_copy(work: &mut Workspace) {
    let limit = u64::from(setting!(user_stack));
    if limit == 0 || work.record.header.flags & Header::USER_REGS == 0 {
        return;
    }
    work.record.header.flags = Header::STACK_PIECE;
    repeat(2, |index| {
        let scratch = &mut *work.scratch;
        scratch.unsent = scratch.stacks.ranges[index as usize % 2];
        // The second range is worth its first page even where little is to be copied.
        scratch.cursor = limit.max(PAGE * u64::from(index)) as usize;
        repeat((limit * SPAN_FOR_EACH_BYTE / PAGE) as u32 + 2, |_| {
            send_piece(work)
        });
        true
    });
}

/// Sends the next page of `scratch.unsent`, and says whether to go on. `scratch.cursor` has the
/// number of bytes that may still be sent.
#[inline(always)]
fn send_piece(work: &mut Workspace) -> bool {
    let ([start, end], scratch) = (work.scratch.unsent, &mut *work.scratch);
    // A sample without its stack is better than a lost one.
    if start == 0 || start >= end || scratch.cursor == 0 || ring::is_nearly_full() {
        return false;
    }
    let len = (PAGE - start % PAGE)
        .min(end - start)
        .min(scratch.cursor as u64);
    scratch.unsent[0] = start + len;
    work.record.clear();
    work.record.header.ip = RuntimeAddr(start);
    let copied = work.record.append(|room: &mut [u8; PAGE as usize]| {
        let room = room.get_mut(..opaque(len) as usize);
        usize::from(room.is_some_and(|room| page_tables::copy(start, room))) * len as usize
    });
    scratch.cursor = scratch.cursor.wrapping_sub(copied);
    copied == 0 || ring::send(work.record.bytes()).is_ok()
}
