//! arm64 instructions.

use crate::model::BranchKind;

/// The kind of an arm64 instruction that branches and, if it is direct, how far it leads.
pub fn arm64_branch(word: u32) -> Option<(BranchKind, Option<i32>)> {
    let is = |mask: u32, bits: u32| word & mask == bits;
    // The signed count of instructions in the `width` bits from `low`, in bytes.
    let distance =
        |low: u32, width: u32| Some(((word << (32 - low - width)) as i32 >> (32 - width)) * 4);
    Some(if is(0xfc00_0000, 0x1400_0000) {
        (BranchKind::Jump, distance(0, 26))
    } else if is(0xfc00_0000, 0x9400_0000) {
        (BranchKind::Call, distance(0, 26))
    } else if is(0xff00_0000, 0x5400_0000) || is(0x7e00_0000, 0x3400_0000) {
        // b.cond, cbz and cbnz
        (BranchKind::Cond, distance(5, 19))
    } else if is(0x7e00_0000, 0x3600_0000) {
        // tbz and tbnz
        (BranchKind::Cond, distance(5, 14))
    } else if is(0xffe0_001f, 0xd400_0001) {
        (BranchKind::Syscall, None)
    } else if is(0xfe1f_0000, 0xd61f_0000) {
        // Through a register, with or without pointer authentication.
        match word >> 21 & 7 {
            0 => (BranchKind::IndJump, None),
            1 => (BranchKind::IndCall, None),
            2 => (BranchKind::Ret, None),
            4 => (BranchKind::Eret, None),
            _ => return None,
        }
    } else {
        return None;
    })
}
