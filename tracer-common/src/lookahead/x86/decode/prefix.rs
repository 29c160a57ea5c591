//! Everything before an instruction's opcode: legacy prefixes, REX, escapes, VEX and EVEX.

use super::Bytes;
use super::table::{Encoding, page};
use crate::lookahead::core::value::opaque;
use crate::lookahead::x86::registers::Register;

// The low byte is as in REX.
const B: u64 = 1;
const X: u64 = 1 << 1;
const R: u64 = 1 << 2;
const W: u64 = 1 << 3;
const REX: u64 = 1 << 6;
const OPERAND_SIZE: u64 = 1 << 8;
const REP: u64 = 1 << 9;
const REPNE: u64 = 1 << 10;
const ADDRESS_SIZE: u64 = 1 << 11;
const FS: u64 = 1 << 12;
const GS: u64 = 1 << 13;
/// A segment whose base is zero.
const IGNORED: u64 = 1 << 14;
const LOCK: u64 = 1 << 15;
const LENGTH_SHIFT: u64 = 16;
const VEX_REGISTER_SHIFT: u64 = 20;
/// EVEX's fifth bits for ModRM's reg, and for a vector register in its r/m.
const HIGH_REG: u64 = 1 << 25;
const HIGH_RM: u64 = 1 << 26;
/// EVEX's last byte.
const EVEX_SHIFT: u64 = 32;
const PAGE_SHIFT: u64 = 40;
/// A page past the end of the table.
const INVALID: u64 = 0xff << PAGE_SHIFT;

/// The most that assemblers put before a long `nop`, and a few more.
const MOST_PREFIXES: usize = 8;

static PREFIX_BITS: [u16; 256] = {
    let mut table = [0; 256];
    let mut byte = 0;
    while byte < 256 {
        table[byte] = match byte {
            0x40..=0x4f => byte as u64,
            0x66 => OPERAND_SIZE,
            0x67 => ADDRESS_SIZE,
            0xf2 => REPNE,
            0xf3 => REP,
            0x64 => FS,
            0x65 => GS,
            0xf0 => LOCK,
            0x26 | 0x2e | 0x36 | 0x3e => IGNORED,
            _ => 0,
        } as u16;
        byte += 1;
    }
    table
};

/// The last byte of an EVEX prefix, or zero.
#[derive(Clone, Copy, Debug, bytemuck::Zeroable)]
pub struct Evex(u8);

impl Evex {
    /// The register that says which elements are written, unless all are.
    #[inline(always)]
    pub fn mask(self) -> Option<Register> {
        (self.0 & 7 != 0).then_some(Register(Register::K0.0 | self.0 & 7))
    }

    /// Whether the other elements are cleared.
    #[inline(always)]
    pub fn zeroes(self) -> bool {
        self.0 & 0x80 != 0
    }

    /// Whether the instruction sets its own rounding. With a memory operand this bit asks for a
    /// broadcast, and the decoder [takes it out](Self::take_broadcast).
    #[inline(always)]
    pub fn rounds(self) -> bool {
        self.0 & 0x10 != 0
    }

    /// 1 if a memory operand is one element that is repeated, and else 0.
    #[inline(always)]
    pub fn take_broadcast(&mut self) -> u8 {
        let broadcasts = self.0 >> 4 & 1;
        self.0 &= !0x10;
        broadcasts
    }
}

/// What the prefixes say, in one word, as eBPF has few registers.
#[derive(Clone, Copy)]
pub struct Prefixes(u64);

impl Prefixes {
    /// Takes bytes up to the opcode. A prefix too many is left, and is no opcode in the table.
    #[inline(always)]
    pub fn take(bytes: &mut Bytes) -> Self {
        let mut seen = 0;
        for _ in 0..MOST_PREFIXES {
            let bits = u64::from(PREFIX_BITS[bytes.peek() as usize]);
            if bits == 0 {
                break;
            }
            // REX counts only if it comes last.
            seen = seen & !0xff | bits;
            bytes.skip(1);
        }
        Self(match bytes.peek() {
            0xc4 | 0xc5 | 0x62 => Self::take_vex(bytes) | seen & (ADDRESS_SIZE | FS | GS),
            _ => Self::take_escapes(bytes, seen) | seen,
        })
    }

    #[inline(always)]
    fn take_escapes(bytes: &mut Bytes, seen: u64) -> u64 {
        let mut map = 0;
        if bytes.peek() == 0x0f {
            bytes.skip(1);
            map = 1;
            if bytes.peek() & !2 == 0x38 {
                map = 2 + (bytes.take() >> 1 & 1);
            }
        }
        // This table is indexed by 0x66, rep and repne. The last two outrank the first, and are
        // invalid together.
        let mandatory = 0xffff_0303_0202_0100_u64 >> (seen / OPERAND_SIZE % 8 * 8) & 0xff;
        (page(Encoding::Legacy, map, 0) | mandatory) << PAGE_SHIFT
    }

    #[inline(always)]
    fn take_vex(bytes: &mut Bytes) -> u64 {
        let (introducer, mut first) = (bytes.take(), bytes.take());
        let second = if introducer == 0xc5 {
            let short = first;
            first = short & 0x80 | 0x61;
            short & 0x7f
        } else {
            bytes.take()
        };
        let (encoding, more) = if introducer == 0x62 {
            let third = bytes.take();
            let high = ((!first >> 4 & 1) * HIGH_REG)
                | ((!first >> 6 & 1) * HIGH_RM)
                | (!third & 8) << 1 << VEX_REGISTER_SHIFT;
            (
                Encoding::Evex,
                third << EVEX_SHIFT | (third >> 5 & 3) << LENGTH_SHIFT | high,
            )
        } else {
            (Encoding::Vex, (second >> 2 & 1) << LENGTH_SHIFT)
        };
        // APX gives meaning to two bits that AVX-512 fixes: one above the map, and this one.
        let apx = introducer == 0x62 && second & 4 == 0;
        let map = first & if introducer == 0x62 { 0x0f } else { 0x1f };
        if apx || map > 3 {
            return INVALID;
        }
        !first >> 5 & (R | X | B)
            | second >> 4 & W
            | REX
            | more
            | (!second >> 3 & 15) << VEX_REGISTER_SHIFT
            | page(encoding, map, second & 3) << PAGE_SHIFT
    }

    /// The page of the opcode table.
    #[inline(always)]
    pub fn page(self) -> u64 {
        // Without `opaque`, the compiler would check the bounds of one copy of the value and use
        // another, which the verifier refuses.
        opaque(self.0 >> PAGE_SHIFT)
    }

    #[inline(always)]
    pub fn encoding(self) -> Encoding {
        match self.page() / page(Encoding::Vex, 0, 0) {
            0 => Encoding::Legacy,
            1 => Encoding::Vex,
            _ => Encoding::Evex,
        }
    }

    /// The row of [`super::operand::SIZES`].
    #[inline(always)]
    pub fn size_index(self) -> usize {
        ((self.0 / OPERAND_SIZE) & 1 | (self.0 & W) >> 2 | (self.0 >> LENGTH_SHIFT & 3) << 2)
            as usize
    }

    #[inline(always)]
    pub fn segment(self) -> Register {
        match self.0 & (FS | GS) {
            0 => Register::ZERO,
            FS => Register::FS_BASE,
            _ => Register::GS_BASE,
        }
    }

    #[inline(always)]
    pub fn is_locked(self) -> bool {
        self.0 & LOCK != 0
    }

    #[inline(always)]
    pub fn has_short_addresses(self) -> bool {
        self.0 & ADDRESS_SIZE != 0
    }

    #[inline(always)]
    pub fn reg_extension(self) -> u64 {
        ((self.0 & R) << 1) | ((self.0 & HIGH_REG) / (HIGH_REG / 16))
    }

    #[inline(always)]
    pub fn vector_extension(self) -> u64 {
        (self.0 & HIGH_RM) / (HIGH_RM / 16)
    }

    #[inline(always)]
    pub fn is_wide(self) -> bool {
        self.0 & W != 0
    }

    #[inline(always)]
    pub fn evex(self) -> Evex {
        Evex((self.0 >> EVEX_SHIFT) as u8)
    }

    #[inline(always)]
    pub fn index_extension(self) -> u64 {
        (self.0 & X) << 2
    }

    #[inline(always)]
    pub fn base_extension(self) -> u64 {
        (self.0 & B) << 3
    }

    #[inline(always)]
    pub fn vex_register(self) -> Option<u64> {
        (self.encoding() != Encoding::Legacy).then_some(self.0 >> VEX_REGISTER_SHIFT & 31)
    }

    /// Without REX, byte registers 4 to 7 are the second bytes of registers 0 to 3.
    #[inline(always)]
    pub fn byte_register(self, number: u64) -> u64 {
        let high = number & (!self.0 / (REX / 4)) & 4;
        number ^ (high * (1 + u64::from(Register::HIGH_BYTE) / 4))
    }
}
