//! Unpacks compressed sections.

use std::io::Read;

use anyhow::{Context, Result, bail, ensure};
use object::read::elf::{CompressionHeader, FileHeader};
use object::{LittleEndian, elf, pod};

use super::LE;
use crate::binary::files;

/// The most that MiniDebugInfo may unpack to, and the most memory that unpacking it may take.
const MAX_MINI_DEBUG_INFO: u32 = 256 << 20;

/// A section that has the flag `SHF_COMPRESSED`.
pub fn standard<H: FileHeader<Endian = LittleEndian>>(bytes: &[u8]) -> Result<Vec<u8>> {
    let Ok((header, packed)) = pod::from_bytes::<H::CompressionHeader>(bytes) else {
        bail!("a compressed section is cut short");
    };
    let size = header.ch_size(LE).into();
    match header.ch_type(LE) {
        elf::ELFCOMPRESS_ZLIB => unpack(flate2::bufread::ZlibDecoder::new(packed), size),
        elf::ELFCOMPRESS_ZSTD => unpack(zstd::Decoder::with_buffer(packed)?, size),
        other => bail!("unknown compression {other}"),
    }
}

/// A `.zdebug` section: `ZLIB`, the size in big-endian order, and the stream.
pub fn gnu(bytes: &[u8]) -> Result<Vec<u8>> {
    let rest = bytes
        .strip_prefix(b"ZLIB")
        .and_then(<[u8]>::split_first_chunk);
    let (size, packed) = rest.context("a .zdebug section has no header")?;
    unpack(
        flate2::bufread::ZlibDecoder::new(packed),
        u64::from_be_bytes(*size),
    )
}

/// `.gnu_debugdata`, which is an xz file.
pub fn mini_debug_info(bytes: &[u8]) -> Result<Vec<u8>> {
    let decoder = lzma_rust2::XzReader::new_mem_limit(bytes, false, MAX_MINI_DEBUG_INFO >> 10);
    let unpacked = unpack(decoder, u64::from(MAX_MINI_DEBUG_INFO) + 1)?;
    ensure!(
        unpacked.len() <= MAX_MINI_DEBUG_INFO as usize,
        "it unpacks to more than the limit of {} MiB",
        MAX_MINI_DEBUG_INFO >> 20
    );
    Ok(unpacked)
}

fn unpack(decoder: impl Read, size: u64) -> Result<Vec<u8>> {
    files::check_size(size)?;
    let mut unpacked = Vec::new();
    decoder.take(size).read_to_end(&mut unpacked)?;
    Ok(unpacked)
}
