//! Unpacks the pages of a Parquet file within a limit on memory.
//!
//! The Parquet crate believes the sizes and counts in a page's header, and unpacks gzip to any
//! length. An allocation that fails ends the process, and cannot be caught as a panic can. So the
//! crate is told that the pages are not compressed, and they are unpacked and checked here.

use std::cell::RefCell;
use std::io::Read;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, anyhow, bail, ensure};
use bytes::Bytes;
use flate2::bufread::MultiGzDecoder;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::data_type::ByteArray;
use parquet::errors::{self, ParquetError};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::serialized_reader::SerializedPageReader;
use zstd::zstd_safe::{DCtx, ResetDirective};

use super::delta;

/// DuckDB's pages, which are the largest, stop at 100 MiB.
const MAX_PAGE: usize = 128 << 20;
/// What the pages of all columns may take at one time.
const MAX_HELD: usize = 320 << 20;

thread_local! {
    /// Setting one up takes longer than unpacking most of an agent's pages.
    static ZSTD: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
}

/// How many bytes the pages of one row group take now.
#[derive(Clone, Default)]
pub(super) struct Held(Arc<AtomicUsize>);

impl Held {
    fn add(&self, size: usize) -> Result<()> {
        ensure!(
            self.0.fetch_add(size, Relaxed) + size <= MAX_HELD,
            "its pages are past the limit of {} MiB in memory: have the engine write smaller row \
             groups",
            MAX_HELD >> 20
        );
        Ok(())
    }
}

/// The bytes of a page, which count until the last value that points into them is dropped.
struct Counted {
    bytes: Vec<u8>,
    /// It includes what the crate allocates to decode the page.
    size: usize,
    held: Held,
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.held.0.fetch_sub(self.size, Relaxed);
    }
}

/// The pages of one column in one row group.
pub(super) struct Pages {
    packed: SerializedPageReader<Bytes>,
    compression: Compression,
    is_optional: bool,
    has_prefixes: bool,
    held: Held,
}

/// Whether each text is stored as the start of the one before, and a rest. The crate copies such
/// texts, so a batch of them can take far more memory than their page.
pub(super) fn has_prefixes(chunk: &ColumnChunkMetaData) -> bool {
    chunk.encodings().any(|it| it == Encoding::DELTA_BYTE_ARRAY)
}

impl Pages {
    pub(super) fn new(file: &Arc<Bytes>, chunk: &ColumnChunkMetaData, held: &Held) -> Result<Self> {
        let as_stored = chunk.clone().into_builder();
        let as_stored = as_stored
            .set_compression(Compression::UNCOMPRESSED)
            .build()?;
        Ok(Self {
            packed: SerializedPageReader::new(file.clone(), &as_stored, 0, None)?,
            compression: chunk.compression(),
            is_optional: chunk.column_descr().max_def_level() > 0,
            has_prefixes: has_prefixes(chunk),
            held: held.clone(),
        })
    }

    fn open(&self, mut page: Page) -> Result<Page> {
        let (encoding, count) = (page.encoding(), page.num_values() as usize);
        // Levels, which say what is NULL, come before the values. Version 2 does not compress them.
        let (buffer, levels_len, compression) = match &mut page {
            Page::DictionaryPage { buf, .. } => {
                // The crate keeps the decoded values for as long as it reads the column.
                self.held.add(count * size_of::<ByteArray>())?;
                (buf, Some(0), self.compression)
            }
            Page::DataPage { buf, .. } => (buf, (!self.is_optional).then_some(0), self.compression),
            Page::DataPageV2 {
                buf,
                def_levels_byte_len,
                rep_levels_byte_len,
                is_compressed,
                ..
            } => {
                let levels_len = *def_levels_byte_len as usize + *rep_levels_byte_len as usize;
                match is_compressed {
                    true => (buf, Some(levels_len), self.compression),
                    false => (buf, Some(levels_len), Compression::UNCOMPRESSED),
                }
            }
        };
        let parts = buffer.split_at_checked(levels_len.unwrap_or(0));
        let (levels, packed) = parts.context("a page is cut short")?;
        let mut bytes = levels.to_vec();
        unpack(packed, compression, &mut bytes)?;
        let lists = match encoding {
            Encoding::DELTA_LENGTH_BYTE_ARRAY => 1,
            Encoding::DELTA_BYTE_ARRAY if self.has_prefixes => 2,
            Encoding::DELTA_BYTE_ARRAY => bail!("a page's encoding is not in the footer"),
            _ => 0,
        };
        let mut size = bytes.len();
        if lists > 0 {
            // In version 1, the levels start with their length.
            let stated = || Some(4 + u32::from_le_bytes(*bytes.first_chunk()?) as usize);
            let values = levels_len.or_else(stated).and_then(|at| bytes.get(at..));
            let lengths = values.and_then(|it| delta::count(it, lists));
            size += size_of::<i32>() * lengths.context("its delta-encoded text is malformed")?;
        }
        self.held.add(size)?;
        let held = self.held.clone();
        *buffer = Bytes::from_owner(Counted { bytes, size, held });
        Ok(page)
    }
}

/// Appends to `bytes`.
fn unpack(packed: &[u8], compression: Compression, bytes: &mut Vec<u8>) -> Result<()> {
    let too_large = || {
        let limit = MAX_PAGE >> 20;
        anyhow!("a page is past the limit of {limit} MiB: have the engine write smaller row groups")
    };
    let mut copy = |from: &mut dyn Read| match from.take(MAX_PAGE as u64).read_to_end(bytes)? {
        MAX_PAGE => Err(too_large()),
        _ => Ok(()),
    };
    match compression {
        // A page in which all is NULL can have no values, and then no frame around them.
        _ if packed.is_empty() => Ok(()),
        Compression::UNCOMPRESSED => copy(&mut &*packed),
        Compression::GZIP(_) => copy(&mut MultiGzDecoder::new(packed)),
        Compression::ZSTD(_) => ZSTD.with_borrow_mut(|context| {
            // A damaged page leaves the context in the middle of a frame.
            let _ = context.reset(ResetDirective::SessionOnly);
            copy(&mut zstd::Decoder::with_context(packed, context))
        }),
        Compression::SNAPPY => {
            let (start, len) = (bytes.len(), snap::raw::decompress_len(packed)?);
            ensure!(len < MAX_PAGE, too_large());
            bytes.try_reserve_exact(len)?;
            bytes.resize(start + len, 0);
            snap::raw::Decoder::new().decompress(packed, &mut bytes[start..])?;
            Ok(())
        }
        _ => bail!("its compression is not supported: have the engine write zstd, gzip or Snappy"),
    }
}

impl Iterator for Pages {
    type Item = errors::Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

impl PageReader for Pages {
    fn get_next_page(&mut self) -> errors::Result<Option<Page>> {
        let page = self.packed.get_next_page()?.map(|it| self.open(it));
        (page.transpose()).map_err(|error| ParquetError::General(error.to_string()))
    }

    fn peek_next_page(&mut self) -> errors::Result<Option<PageMetadata>> {
        self.packed.peek_next_page()
    }

    fn skip_next_page(&mut self) -> errors::Result<()> {
        self.packed.skip_next_page()
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn no_codec_unpacks_a_page_past_the_limit() {
        let mebibyte = vec![0; 1 << 20];
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
        gzip.write_all(&mebibyte).unwrap();
        let (gzip, zstd) = (
            gzip.finish().unwrap(),
            zstd::encode_all(&*mebibyte, 1).unwrap(),
        );
        for (compression, packed) in [
            (Compression::GZIP(Default::default()), gzip.repeat(4096)),
            (Compression::ZSTD(Default::default()), zstd.repeat(4096)),
            (Compression::SNAPPY, vec![0xff, 0xff, 0xff, 0xff, 0x07]),
        ] {
            let mut bytes = Vec::new();
            let error = unpack(&packed, compression, &mut bytes).unwrap_err();
            assert!(error.to_string().contains("past the limit"), "{error}");
            assert!(bytes.len() <= MAX_PAGE);
        }
        let mut bytes = Vec::new();
        unpack(&zstd, Compression::ZSTD(Default::default()), &mut bytes).unwrap();
        assert!(bytes == mebibyte);
    }
}
