//! The ways to a caller's frame that need no table.

use super::cursor::{Cursor, Stop};
use crate::model::Arch;

/// The DWARF number of the register in which an arm64 function gets its return address.
pub(super) const ARM64_LINK: u16 = 30;
/// The DWARF number of each register that the kernel saves for a signal on x86-64, up to `rip`.
const X86_CONTEXT: [u16; 17] = [8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, 16];

/// For a function whose frame pointer points at the caller's, with the return address above it.
pub(super) fn by_frame_pointer(cursor: &mut Cursor, may_switch_stacks: bool) -> Result<(), Stop> {
    let (record, word) = (cursor.fp()?, cursor.word_size());
    if !may_switch_stacks && cursor.sp().is_ok_and(|sp| record < sp) {
        return Err(Stop::Lost);
    }
    let (fp, ip) = (
        cursor.read(record)?,
        cursor.read(record.wrapping_add(word))?,
    );
    // On arm64 the record can be anywhere in its frame.
    let sp = Some(record.wrapping_add(2 * word)).filter(|_| cursor.arch != Arch::Arm64);
    cursor.enter_caller(ip, sp.ok_or(Stop::Lost), 0)?;
    cursor.set(
        cursor.numbers.fp,
        if fp == record {
            Err(Stop::Lost)
        } else {
            Ok(fp)
        },
    );
    Ok(())
}

/// For a function that has no frame of its own, and has pushed so many words.
pub(super) fn without_frame(cursor: &mut Cursor, pushed: u64) -> Result<(), Stop> {
    let (word, kept) = (cursor.word_size(), cursor.numbers.preserved);
    if cursor.arch == Arch::Arm64 {
        return cursor.enter_caller(cursor.get(ARM64_LINK)?, cursor.sp(), kept);
    }
    let slot = cursor.sp()?.wrapping_add(pushed * word);
    cursor.enter_caller(cursor.read(slot)?, Ok(slot.wrapping_add(word)), kept)
}

/// For the code that a signal handler returns to. The kernel has saved all registers on the stack.
pub(super) fn out_of_signal(cursor: &mut Cursor) -> Result<(), Stop> {
    let (start, numbers) = match cursor.arch {
        Arch::Arm64 => (312, Vec::from_iter(0..=cursor.numbers.ip)),
        _ => (40, X86_CONTEXT.into()),
    };
    let start = cursor.sp()?.wrapping_add(start);
    for (number, index) in numbers.into_iter().zip(0..) {
        cursor.set(number, Ok(cursor.read(start.wrapping_add(8 * index))?));
    }
    cursor.is_interrupted = true;
    Ok(())
}
