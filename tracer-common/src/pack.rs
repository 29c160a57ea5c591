//! Packs branch entries without loss, from 24 bytes to about 7.
//!
//! Entries go newest first. A branch's target lies just before the source of the newer one, its
//! source is mostly near its target, and its flags are much like its neighbour's. So an entry is
//! three small differences, each cut to the bytes that it needs, behind a byte of their lengths:
//!
//! ```text
//! lengths: bits 0-2 target, 3-5 source (7 stands for 8), 6-7 flags (1, 2, 4 or 8)
//! ```
//!
//! A counter word, where there is one, follows behind a length byte of its own.

use crate::branch::{Branch, BranchFlags, RuntimeAddr};
use crate::lookahead::core::value::{EACH_BYTE, is_nonzero, nonzero_bytes, opaque};
use crate::record::Record;

/// What the next entry is measured against. Packing and unpacking each keep one.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Packer {
    from: RuntimeAddr,
    flags: u64,
}

impl Packer {
    /// For the first entry of a sample taken at `ip`.
    #[inline(always)]
    pub const fn new(ip: RuntimeAddr) -> Self {
        Self { from: ip, flags: 0 }
    }

    /// Adds a branch to the record.
    #[inline(always)]
    pub fn pack(&mut self, branch: &Branch, record: &mut Record) {
        let to = difference(branch.to, self.from);
        let from = difference(branch.from, branch.to);
        let flags = busy_bits_first(branch.flags.0 ^ self.flags);
        (self.from, self.flags) = (branch.from, branch.flags.0);

        let (to_code, from_code) = (bytes_in(to).min(7), bytes_in(from).min(7));
        let flags_code = is_nonzero(flags >> 8) + is_nonzero(flags >> 16) + is_nonzero(flags >> 32);
        record.append::<40>(|room| {
            room[0] = (to_code | from_code << 3 | flags_code << 6) as u8;
            let from_at = 1 + address_len(to_code);
            let flags_at = from_at + address_len(from_code);
            write_word(room, 1, to);
            write_word(room, from_at, from);
            write_word(room, flags_at, flags);
            (flags_at + (1 << flags_code)) as usize
        });
    }

    /// Takes a branch off the front of `bytes`, unless they are cut short.
    pub fn unpack(&mut self, bytes: &mut &[u8]) -> Option<Branch> {
        let lengths = take(bytes, 1)?;
        let to = apply(self.from, take(bytes, address_len(lengths & 7))?);
        self.from = apply(to, take(bytes, address_len(lengths >> 3 & 7))?);
        self.flags ^= kernel_order(take(bytes, 1 << (lengths >> 6))?);
        Some(Branch {
            from: self.from,
            to,
            flags: BranchFlags(self.flags),
        })
    }
}

/// Adds the counter word of the branch just packed.
#[inline(always)]
pub fn pack_counters(word: u64, record: &mut Record) {
    let len = bytes_in(word);
    put(record, len, 1);
    put(record, word, len);
}

/// Takes a counter word off the front of `bytes`, unless they are cut short.
pub fn unpack_counters(bytes: &mut &[u8]) -> Option<u64> {
    let len = take(bytes, 1)?;
    take(bytes, len)
}

/// Writes eight bytes at `at`, which is less than 32.
#[inline(always)]
fn write_word(room: &mut [u8; 40], at: u64, value: u64) {
    let place = &mut room[opaque(at) as usize % 32..][..8];
    // The eBPF compiler would write a misaligned word byte by byte, though the kernel allows it.
    #[cfg(target_arch = "bpf")]
    // SAFETY: `place` has eight bytes.
    unsafe {
        core::arch::asm!("*(u64 *)({} + 0) = {}", in(reg) place.as_mut_ptr(), in(reg) value, options(nostack));
    }
    #[cfg(not(target_arch = "bpf"))]
    place.copy_from_slice(&value.to_le_bytes());
}

#[inline(always)]
fn put(record: &mut Record, value: u64, len: u64) {
    record.append(|room| {
        *room = value.to_le_bytes();
        len as usize
    });
}

fn take(bytes: &mut &[u8], len: u64) -> Option<u64> {
    let mut word = [0; 8];
    word.get_mut(..len as usize)?
        .copy_from_slice(bytes.split_off(..len as usize)?);
    Some(u64::from_le_bytes(word))
}

/// `to - base`, with the sign moved to the lowest bit.
#[inline(always)]
fn difference(to: RuntimeAddr, base: RuntimeAddr) -> u64 {
    let signed = to.0.wrapping_sub(base.0) as i64;
    (signed << 1 ^ signed >> 63) as u64
}

fn apply(base: RuntimeAddr, difference: u64) -> RuntimeAddr {
    RuntimeAddr(
        base.0
            .wrapping_add(difference >> 1 ^ (difference & 1).wrapping_neg()),
    )
}

/// Moves the type below the cycle count, whose high byte is mostly zero.
#[inline(always)]
fn busy_bits_first(flags: u64) -> u64 {
    flags & !0xff_fff0 | flags >> 16 & 0xf0 | (flags & 0xf_fff0) << 4
}

fn kernel_order(flags: u64) -> u64 {
    flags & !0xff_fff0 | (flags & 0xf0) << 16 | flags >> 4 & 0xf_fff0
}

#[inline(always)]
fn address_len(code: u64) -> u64 {
    code + ((code + 1) >> 3)
}

/// How many low bytes hold all of `value`. Without branches, each of which the verifier would walk.
#[inline(always)]
fn bytes_in(value: u64) -> u64 {
    let mut marks = nonzero_bytes(value);
    for shift in [8, 16, 32] {
        marks |= marks >> shift;
    }
    (marks >> 7 & EACH_BYTE).wrapping_mul(EACH_BYTE) >> 56
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Header;

    fn packed(ip: RuntimeAddr, entries: &[(Branch, u64)]) -> Vec<u8> {
        let (mut record, mut packer) = (Record::default(), Packer::new(ip));
        for (branch, counters) in entries {
            packer.pack(branch, &mut record);
            pack_counters(*counters, &mut record);
        }
        record.bytes()[size_of::<Header>()..].to_vec()
    }

    #[test]
    fn any_entry_comes_back_whole() {
        let mut random = fastrand::Rng::with_seed(1);
        // Words of every length, near both ends of the address space.
        let mut word = || (random.u64(..) as i64 >> random.u32(..64)) as u64 >> random.u32(..2);
        for _ in 0..500 {
            let ip = RuntimeAddr(word());
            let mut entry = || {
                let (from, to) = (RuntimeAddr(word()), RuntimeAddr(word()));
                (
                    Branch {
                        from,
                        to,
                        flags: BranchFlags(word()),
                    },
                    word(),
                )
            };
            let entries: Vec<_> = (0..crate::branch::MAX_DEPTH).map(|_| entry()).collect();
            let bytes = packed(ip, &entries);
            let (mut rest, mut packer) = (bytes.as_slice(), Packer::new(ip));
            for (branch, counters) in &entries {
                assert_eq!(packer.unpack(&mut rest).as_ref(), Some(branch));
                assert_eq!(unpack_counters(&mut rest), Some(*counters));
            }
            assert!(rest.is_empty());
        }
    }

    #[test]
    fn an_entry_cut_short_is_refused() {
        let branch = Branch {
            from: RuntimeAddr(1 << 40),
            to: RuntimeAddr(9),
            ..Branch::default()
        };
        let bytes = packed(RuntimeAddr(0), &[(branch, 0)]);
        for len in 0..bytes.len() - 1 {
            assert_eq!(Packer::new(RuntimeAddr(0)).unpack(&mut &bytes[..len]), None);
        }
    }
}
