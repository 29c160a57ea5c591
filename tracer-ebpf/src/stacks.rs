//! Adds call stacks and a copy of the user stack to a sample's record.

use aya_ebpf::EbpfContext;
use aya_ebpf::helpers::generated::bpf_get_stack;
use tracer_common::lookahead::{PAGE, opaque};
use tracer_common::record::{MAX_CALLS, Record};

use crate::kernel::repeat;
use crate::maps::Workspace;
use crate::{arch, page_tables};

/// The user stack is copied in pieces of at most this size.
const PIECE: usize = 1024;

#[inline(always)]
pub fn add_kernel_calls(context: &impl EbpfContext, record: &mut Record) {
    let written = record.append::<{ MAX_CALLS * 8 }>(|room| {
        let (len, room) = (room.len() as u32, room.as_mut_ptr().cast());
        // SAFETY: the helper writes at most `len` bytes.
        unsafe { bpf_get_stack(context.as_ptr(), room, len, 0) }.max(0) as usize
    });
    record.header.calls += (written / 8) as u8;
}

/// Walks the frame pointers from `scratch.user_regs`. The kernel's own walk would follow a register
/// that holds no frame pointer into the memory of a device.
#[inline(always)]
pub fn add_user_calls(work: &mut Workspace) {
    add_call(work.record, arch::ip(&work.scratch.user_regs));
    work.scratch.cursor = arch::frame_pointer(&work.scratch.user_regs) as usize;
    repeat(MAX_CALLS as u32 - 1, |_| {
        let frame = work.scratch.cursor as u64;
        let Some([next, return_address]) = read_frame(frame, &work.scratch.user_regs) else {
            return false;
        };
        work.scratch.cursor = next as usize;
        add_call(
            work.record,
            return_address & !setting!(arm64.signature_mask),
        );
        arch::may_follow(frame, next)
    });
}

/// The caller's frame pointer, and the return address.
#[inline(always)]
fn read_frame(frame: u64, regs: &arch::Regs) -> Option<[u64; 2]> {
    let size = arch::word_size(regs);
    let word = |address: u64| {
        let mut word = [opaque(0)];
        let bytes: &mut [u8; 8] = bytemuck::cast_mut(&mut word);
        let bytes = bytes.get_mut(..opaque(size) as usize)?;
        (address & (size - 1) == 0 && page_tables::copy(address, bytes)).then_some(word[0])
    };
    Some([word(frame)?, word(frame.wrapping_add(size))?])
}

#[inline(always)]
fn add_call(record: &mut Record, address: u64) {
    let written = record.append(|room| {
        *room = address.to_ne_bytes();
        room.len()
    });
    record.header.calls += (written / 8) as u8;
}

/// Copies the stack from the stack pointer upwards, until a page of it cannot be read.
#[inline(always)]
pub fn add_user_stack(work: &mut Workspace) {
    let size = setting!(user_stack);
    work.scratch.cursor = 0;
    // The first piece ends where the others are aligned, so that none crosses a page.
    repeat(size.div_ceil(PIECE as u32) + 1, |_| {
        let copied = work.scratch.cursor;
        let address = arch::sp(&work.scratch.user_regs).wrapping_add(copied as u64);
        let len = (PIECE - address as usize % PIECE).min((size as usize).wrapping_sub(copied));
        work.scratch.cursor += len;
        let copy = |room: &mut [u8; PIECE]| {
            let room = room.get_mut(..opaque(len as u64) as usize);
            usize::from(room.is_some_and(|room| page_tables::copy(address, room))) * len
        };
        len != 0 && work.record.append(copy) != 0
    });
}

const _: () = assert!(PAGE.is_multiple_of(PIECE as u64));
