//! The steps of a round of AES. Go's maps hash their keys with it.

use super::value::opaque;

/// Multiplies each of four bytes by x in AES's field.
#[inline(always)]
const fn doubled(bytes: u64) -> u64 {
    (bytes & 0x7f7f_7f7f) << 1 ^ ((bytes >> 7 & 0x0101_0101) * 0x1b)
}

/// The S-box, and then its inverse.
static SUBSTITUTIONS: [u8; 512] = {
    // x + 1 generates the field, so a power's inverse is the power as far from the other end.
    let (mut powers, mut index) = ([1; 256], 1);
    while index < 256 {
        powers[index] = powers[index - 1] ^ doubled(powers[index - 1] as u64) as u8;
        index += 1;
    }
    let (mut table, mut index) = ([0; 512], 0);
    table[0] = 0x63;
    while index < 255 {
        let inverse = powers[255 - index];
        let mixed = inverse
            ^ inverse.rotate_left(1)
            ^ inverse.rotate_left(2)
            ^ inverse.rotate_left(3)
            ^ inverse.rotate_left(4)
            ^ 0x63;
        table[powers[index] as usize] = mixed;
        table[256 + mixed as usize] = powers[index];
        index += 1;
    }
    table
};

#[inline(always)]
fn rotated(column: u64, bytes: u64) -> u64 {
    (column | column << 32) >> (8 * bytes) & 0xffff_ffff
}

/// MixColumns, on one column.
#[inline(always)]
pub fn mix(column: u64) -> u64 {
    let next = rotated(column, 1);
    doubled(column ^ next) ^ next ^ rotated(column ^ next, 2)
}

/// The inverse of [`mix`].
#[inline(always)]
pub fn unmix(column: u64) -> u64 {
    mix(column ^ doubled(doubled(column ^ rotated(column, 2))))
}

/// The S-box if `decrypts` is 0, and its inverse if that is 1.
#[inline(always)]
pub fn substitute(byte: u64, decrypts: u64) -> u64 {
    SUBSTITUTIONS[opaque(decrypts << 8 | byte) as usize % SUBSTITUTIONS.len()].into()
}
