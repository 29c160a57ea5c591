//! Packs records into compressed records, in the layout of `perf record -z`.

use std::io::Write;

use anyhow::Result;

use super::budget::MAX_RATIO;
use super::format::user_kind;
use crate::abi::record::append;

/// zstd's fastest ordinary level, which is also perf's default.
pub(super) const LEVEL: i32 = 1;
/// How many bytes go into each compressed record. zstd needs at least 4 bytes for any block, so even
/// samples full of zeros stay within the ratio that tracer's reader accepts.
pub(super) const PIECE_LEN: usize = 4 * MAX_RATIO as usize;

/// One zstd stream runs through all the compressed records of a recording.
pub(super) struct Deflater {
    encoder: zstd::Encoder<'static, Vec<u8>>,
    unpacked_bytes: u64,
    packed_bytes: u64,
}

impl Deflater {
    pub(super) fn new() -> Result<Self> {
        Ok(Self {
            encoder: zstd::Encoder::new(Vec::new(), LEVEL)?,
            unpacked_bytes: 0,
            packed_bytes: 0,
        })
    }

    /// Compressed records from which a reader can unpack all of `records`.
    pub(super) fn pack(&mut self, records: &[u8]) -> Result<Vec<u8>> {
        let mut packed = Vec::new();
        for piece in records.chunks(PIECE_LEN) {
            self.encoder.write_all(piece)?;
            self.encoder.flush()?;
            append(&mut packed, user_kind::COMPRESSED, 0, |out| {
                out.append(self.encoder.get_mut());
            })?;
        }
        self.unpacked_bytes += records.len() as u64;
        self.packed_bytes += packed.len() as u64;
        Ok(packed)
    }

    /// How many times smaller the records have become, or 0 before the first.
    pub(super) fn ratio(&self) -> u32 {
        let ratio = self.unpacked_bytes.checked_div(self.packed_bytes);
        ratio.unwrap_or(0) as u32
    }
}
