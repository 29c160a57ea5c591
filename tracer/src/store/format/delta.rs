//! Counts the lengths in a page of delta-encoded text. The Parquet crate makes room for as many as
//! the page claims, before it reads any.

use prost::encoding::decode_varint;

/// How many numbers there are in the first `lists` lists, each encoded as `DELTA_BINARY_PACKED`.
pub(super) fn count(mut bytes: &[u8], lists: usize) -> Option<usize> {
    (0..lists).map(|_| skip_list(&mut bytes)).sum()
}

/// A list has a header with its first number, and then blocks. A block has its least difference,
/// the width in bits of each of its miniblocks, and those miniblocks that hold any number.
fn skip_list(bytes: &mut &[u8]) -> Option<usize> {
    let mut number = || {
        u32::try_from(decode_varint(bytes).ok()?)
            .ok()
            .map(|it| it as usize)
    };
    let (block_len, miniblocks, count, _first) = (number()?, number()?, number()?, number()?);
    let miniblock_len = block_len.checked_div(miniblocks)?;
    let mut remaining = count.saturating_sub(1);
    while remaining > 0 {
        decode_varint(bytes).ok()?;
        for &width in bytes.split_off(..miniblocks)? {
            if remaining > 0 {
                bytes.split_off(..usize::from(width) * miniblock_len / 8)?;
                remaining = remaining.saturating_sub(miniblock_len);
            }
        }
    }
    Some(count)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_claim_of_the_second_list_is_found() {
        // Three numbers: one miniblock of 32 numbers at a bit each, and three that are not there.
        let short = [0x80, 1, 4, 3, 0, 0, 1, 9, 9, 9, 0, 0, 0, 0];
        // One block of 2^30 equal numbers.
        let huge = [
            0x80, 0x80, 0x80, 0x80, 4, 1, 0x80, 0x80, 0x80, 0x80, 4, 0, 0, 0,
        ];
        let both = [short, huge].concat();
        assert_eq!(count(&both, 1), Some(3));
        assert_eq!(count(&both, 2), Some(3 + (1 << 30)));
        assert_eq!(count(&both[..20], 2), None);
    }
}
