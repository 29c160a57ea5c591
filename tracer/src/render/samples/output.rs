//! A buffer that takes text and numbers several times as fast as `write!` does.

use std::io;

/// The most that is copied in one move.
pub(super) const WIDE: usize = 64;

/// Appends all of these, each of which is text or bytes.
macro_rules! put {
    ($out:expr, $($piece:expr),+) => {{
        $($out.extend_from_slice(AsRef::<[u8]>::as_ref(&$piece));)+
    }};
}
pub(super) use put;

/// Text that waits to be written out.
#[derive(Default)]
pub(super) struct Output {
    /// It only grows, so that making room seldom has to clear memory.
    room: Vec<u8>,
    pub len: usize,
}

impl Output {
    /// Appends what `write` writes, which must be no more than `most` bytes.
    #[inline(always)]
    pub(super) fn append(&mut self, most: usize, write: impl FnOnce(&mut Cursor)) {
        let (at, needed) = (self.len, self.len + most + 2 * WIDE);
        if self.room.len() < needed {
            self.room.resize(needed, 0);
        }
        let mut cursor = Cursor {
            room: &mut self.room,
            at,
        };
        write(&mut cursor);
        self.len = cursor.at;
    }

    #[inline(always)]
    pub(super) fn extend_from_slice(&mut self, bytes: &[u8]) {
        self.append(bytes.len(), |out| out.extend_from_slice(bytes));
    }

    /// Appends a number in decimal, with zeros before it up to `width` digits.
    pub(super) fn number(&mut self, value: impl itoa::Integer, width: usize) {
        let mut digits = itoa::Buffer::new();
        let digits = digits.format(value);
        (digits.len()..width).for_each(|_| put!(self, "0"));
        put!(self, digits);
    }

    pub(super) fn text(&self) -> &[u8] {
        &self.room[..self.len]
    }
}

impl io::Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.extend_from_slice(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Writes into room that was made beforehand, and keeps its position in a register.
///
/// A copy of a fixed size is a single move, and one of any other size a call. So most methods copy
/// more than they need to, and the next one writes over the excess.
pub(super) struct Cursor<'a> {
    room: &'a mut [u8],
    at: usize,
}

impl Cursor<'_> {
    #[inline(always)]
    pub(super) fn extend_from_slice(&mut self, bytes: &[u8]) {
        self.copy(bytes, bytes.len());
    }

    #[inline(always)]
    fn copy(&mut self, bytes: &[u8], kept: usize) {
        self.room[self.at..][..bytes.len()].copy_from_slice(bytes);
        self.at += kept;
    }

    /// The first `len` of `bytes`.
    #[inline(always)]
    pub(super) fn start_of(&mut self, bytes: &[u8], len: usize) {
        match bytes.first_chunk::<WIDE>() {
            Some(chunk) if len <= WIDE => self.copy(chunk, len),
            _ => self.copy(&bytes[..len], len),
        }
    }

    /// Up to 80 spaces.
    #[inline(always)]
    pub(super) fn spaces(&mut self, count: u32) {
        self.copy(&[b' '; 80], count as usize);
    }

    /// The hex digits of a number.
    #[inline(always)]
    pub(super) fn hex(&mut self, value: u64) {
        let mut len = hex_len(value);
        if len > 8 {
            self.hex_digits((value >> 32) as u32, len - 8);
            len = 8;
        }
        self.hex_digits(value as u32, len);
    }

    /// Spreads the last `len` nibbles over the bytes of a word, and makes them all digits at once.
    #[inline(always)]
    fn hex_digits(&mut self, value: u32, len: u32) {
        const EACH_BYTE: u64 = 0x0101_0101_0101_0101;
        let mut nibbles = u64::from(value << (32 - 4 * len));
        nibbles = (nibbles | nibbles << 16) & 0x0000_ffff_0000_ffff;
        nibbles = (nibbles | nibbles << 8) & 0x00ff_00ff_00ff_00ff;
        nibbles = (nibbles | nibbles << 4) & (15 * EACH_BYTE);
        let letters = (nibbles + 6 * EACH_BYTE) >> 4 & EACH_BYTE;
        let digits = nibbles + u64::from(b'0') * EACH_BYTE + letters * u64::from(b'a' - b'0' - 10);
        self.copy(&digits.to_be_bytes(), len as usize);
    }

    /// A number in decimal.
    #[inline(always)]
    pub(super) fn number(&mut self, value: impl itoa::Integer) {
        put!(self, itoa::Buffer::new().format(value));
    }

    /// A number in decimal, right-aligned in six columns.
    #[inline(always)]
    pub(super) fn column(&mut self, value: u16) {
        // It has no loop, since the number of digits would often be mispredicted.
        let digit = |unit: u16| match value >= unit || unit == 1 {
            true => b'0' + (value / unit % 10) as u8,
            false => b' ',
        };
        let columns = [
            b' ',
            digit(10_000),
            digit(1000),
            digit(100),
            digit(10),
            digit(1),
            0,
            0,
        ];
        self.copy(&columns, 6);
    }

    /// Ends a line that is not blank, without its trailing spaces.
    #[inline(always)]
    pub(super) fn end_line(&mut self) {
        self.at = self.room[..self.at].trim_ascii_end().len();
        put!(self, "\n");
    }
}

/// How many digits [`Cursor::hex`] writes.
#[inline(always)]
pub(super) fn hex_len(value: u64) -> u32 {
    (value | 1).ilog2() / 4 + 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_come_out_as_the_standard_library_writes_them() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..10_000 {
            let (value, mut out) = (random.u64(..) >> random.u32(..64), Output::default());
            let low = value as u16;
            out.append(22, |cursor| {
                cursor.hex(value);
                cursor.column(low);
            });
            out.number(value, 9);
            assert_eq!(
                str::from_utf8(out.text()).unwrap(),
                format!("{value:x}{low:6}{value:09}")
            );
        }
    }
}
