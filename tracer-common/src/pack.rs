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
        let flags_code = is_set(flags >> 8) + is_set(flags >> 16) + is_set(flags >> 32);
        put(record, to_code | from_code << 3 | flags_code << 6, 1);
        put(record, to, address_len(to_code));
        put(record, from, address_len(from_code));
        put(record, flags, 1 << flags_code);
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
fn bytes_in(mut value: u64) -> u64 {
    const LOW_BITS: u64 = 0x0101_0101_0101_0101;
    for shift in [1, 2, 4, 8, 16, 32] {
        value |= value >> shift;
    }
    (value & LOW_BITS).wrapping_mul(LOW_BITS) >> 56
}

#[inline(always)]
fn is_set(value: u64) -> u64 {
    u64::from(value != 0)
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
