//! Unpacks compressed sections.

use std::io::{self, BufRead, Read};

use anyhow::{Result, bail, ensure};
use object::read::elf::{CompressionHeader, FileHeader};
use object::{LittleEndian, elf, pod};

use super::{Elf, LE, Section};
use crate::binary::files;

/// The most that MiniDebugInfo may unpack to, and the most memory that unpacking it may take.
const MAX_MINI_DEBUG_INFO: u32 = 256 << 20;

/// The unpacked bytes of a section, and the most that there can be.
pub(super) type Unpacker = (Box<dyn Read>, u64);

/// A section that has the flag `SHF_COMPRESSED`.
pub(super) fn standard<H: FileHeader<Endian = LittleEndian>>(
    mut packed: impl BufRead + 'static,
) -> Result<Unpacker> {
    let mut header = vec![0; size_of::<H::CompressionHeader>()];
    let is_whole = packed.read_exact(&mut header).is_ok();
    let (true, Ok((header, _))) = (is_whole, pod::from_bytes::<H::CompressionHeader>(&header))
    else {
        bail!("a compressed section is cut short");
    };
    let size = header.ch_size(LE).into();
    match header.ch_type(LE) {
        elf::ELFCOMPRESS_ZLIB => limit(flate2::bufread::ZlibDecoder::new(packed), size),
        elf::ELFCOMPRESS_ZSTD => limit(zstd::Decoder::with_buffer(packed)?, size),
        other => bail!("unknown compression {other}"),
    }
}

/// A `.zdebug` section: `ZLIB`, the size in big-endian order, and the stream.
pub(super) fn gnu(mut packed: impl BufRead + 'static) -> Result<Unpacker> {
    let (mut magic, mut size) = ([0; 4], [0; 8]);
    let header = packed
        .read_exact(&mut magic)
        .and_then(|()| packed.read_exact(&mut size));
    ensure!(
        header.is_ok() && magic == *b"ZLIB",
        "a .zdebug section has no header"
    );
    limit(
        flate2::bufread::ZlibDecoder::new(packed),
        u64::from_be_bytes(size),
    )
}

fn limit(decoder: impl Read + 'static, size: u64) -> Result<Unpacker> {
    files::check_size(size)?;
    Ok((Box::new(decoder.take(size)), size))
}

/// `.gnu_debugdata`, which is an xz file.
pub(super) fn mini_debug_info(bytes: &[u8]) -> Result<Vec<u8>> {
    let decoder = lzma_rust2::XzReader::new_mem_limit(bytes, false, MAX_MINI_DEBUG_INFO >> 10);
    let mut unpacked = Vec::new();
    decoder
        .take(u64::from(MAX_MINI_DEBUG_INFO) + 1)
        .read_to_end(&mut unpacked)?;
    ensure!(
        unpacked.len() <= MAX_MINI_DEBUG_INFO as usize,
        "it unpacks to more than the limit of {} MiB",
        MAX_MINI_DEBUG_INFO >> 20
    );
    Ok(unpacked)
}

/// The bytes of a section as the file stores them.
pub(super) struct Stored {
    pub elf: Elf,
    pub section: Section,
    pub position: u64,
}

impl Read for Stored {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let size = (self.section.size - self.position).min(buffer.len() as u64);
        let bytes = self.elf.read_part(&self.section, self.position, size);
        buffer[..size as usize].copy_from_slice(&bytes.map_err(io::Error::other)?);
        self.position += size;
        Ok(size as usize)
    }
}
