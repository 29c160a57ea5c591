//! arm64 instructions.

use super::branch::{Control, NearbyBranch, Undecodable};
use crate::model::{BranchKind, Vaddr};

const NOP: u32 = 0xd503_201f;

/// The kind of an arm64 instruction that branches and, if it is direct, how far it leads.
pub(crate) fn arm64_branch(word: u32) -> Option<(BranchKind, Option<i32>)> {
    let is = |mask: u32, bits: u32| word & mask == bits;
    // The `width` bits from bit `low` hold a signed count of instructions, of 4 bytes each.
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
        // A branch through a register, with or without pointer authentication.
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

/// Where control goes after the instruction `word`, which is at `address`.
pub(crate) fn control(word: u32, address: Vaddr) -> Control {
    // udf, brk and hlt
    let is_trap = word >> 16 == 0 || matches!(word & 0xffe0_001f, 0xd420_0000 | 0xd440_0000);
    match arm64_branch(word) {
        Some((kind, distance)) => {
            let target = distance.map(|it| Vaddr(address.0.wrapping_add_signed(it.into())));
            Control::of_branch(kind, target)
        }
        None if is_trap => Control::Stop,
        None if word == NOP => Control::Padding,
        None => Control::Next,
    }
}

pub(super) fn nearby_branch(code: &[u8]) -> Result<Option<NearbyBranch>, Undecodable> {
    let word = u32::from_le_bytes(*code.first_chunk().ok_or(Undecodable)?);
    Ok(arm64_branch(word).map(|(kind, distance)| NearbyBranch {
        kind,
        shift: 0,
        length: 4,
        distance,
    }))
}
