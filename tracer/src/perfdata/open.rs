//! Reads the header of a recording, and all that stands outside its stream of records.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result, bail, ensure};

use super::catalog::{Catalog, MAX_IDS};
use super::features::Features;
use super::format::{FileHeader, MAGIC, PIPE_HEADER_LEN, Section};
use super::framing::Records;
use crate::abi::Fields;

/// The largest table of attrs or feature section that is read.
const MAX_SECTION: u64 = 64 << 20;
/// `PERF_ATTR_SIZE_VER0`
const SMALLEST_ATTR: u64 = 64;

const CUT_HEADER: &str = "it is cut short inside its header, so no record can be read";

/// How the stream of records ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// Wherever the pipe does.
    Pipe,
    /// Where the header says, and the features follow.
    Whole,
    /// Where the header says, which lists no features.
    Bare,
    /// With the file, because the recorder never filled in the header.
    Unfinished,
    /// The file has lost its features, and perhaps records.
    Cut,
}

pub struct Opened {
    pub records: Records,
    pub catalog: Catalog,
    pub ending: Ending,
    /// Where in the file the records end, if that is known.
    pub end: Option<u64>,
}

pub fn open(mut file: File) -> Result<Opened> {
    let metadata = file.metadata()?;
    let mut start = Vec::new();
    (&file).take(PIPE_HEADER_LEN).read_to_end(&mut start)?;
    if header_len(&start)? == PIPE_HEADER_LEN {
        return Ok(Opened {
            records: Records::new(file, PIPE_HEADER_LEN, u64::MAX),
            catalog: Catalog::default(),
            ending: Ending::Pipe,
            end: metadata.is_file().then_some(metadata.len()),
        });
    }
    if !metadata.is_file() {
        // The names and build IDs that the records need come after them.
        let mut copy = tempfile::tempfile().context("cannot make a temporary file")?;
        io::copy(&mut start.chain(&mut file), &mut copy)
            .context("cannot copy it to a temporary file")?;
        file = copy;
    }
    Seekable {
        len: file.metadata()?.len(),
        file,
    }
    .open()
}

/// Checks the magic, and returns the length of the header that follows it.
fn header_len(start: &[u8]) -> Result<u64> {
    let mut fields = Fields(start);
    match &fields.read::<[u8; 8]>().unwrap_or_default() {
        &MAGIC => fields.read().ok().context(CUT_HEADER),
        b"2ELIFREP" => bail!("it comes from a big-endian machine, which tracer does not support"),
        b"PERFFILE" => {
            bail!("it is in the format of perf before 3.4, which tracer does not support")
        }
        _ if start.is_empty() => bail!("it is empty, not a perf.data recording"),
        _ => bail!("it is not a perf.data recording"),
    }
}

struct Seekable {
    file: File,
    len: u64,
}

impl Seekable {
    fn open(mut self) -> Result<Opened> {
        let size = size_of::<FileHeader>() as u64;
        let header = self.read(Section { offset: 0, size }, size, "header")?;
        let header: FileHeader = Fields(&header.context(CUT_HEADER)?).read()?;
        let mut catalog = Catalog::default();
        self.read_events(&header, &mut catalog)?;

        let mut data = header.data;
        let ending = if data.size == 0 {
            data.size = u64::MAX;
            Ending::Unfinished
        } else if data.end() > self.len || !self.read_features(&header, &mut catalog.features)? {
            Ending::Cut
        } else if header.features == [0; 4] {
            Ending::Bare
        } else {
            Ending::Whole
        };
        let start = self.file.seek(SeekFrom::Start(data.offset.min(self.len)))?;
        Ok(Opened {
            records: Records::new(self.file, start, data.size),
            catalog,
            ending,
            end: Some(data.end().min(self.len)),
        })
    }

    fn read_events(&self, header: &FileHeader, catalog: &mut Catalog) -> Result<()> {
        let entry_size = header.attr_size;
        let attr_size = entry_size.saturating_sub(size_of::<Section>() as u64);
        ensure!(
            attr_size >= SMALLEST_ATTR && entry_size <= header.attrs.size,
            "its header is damaged: it lists no event"
        );
        let table = self.read(header.attrs, MAX_SECTION, "list of events")?;
        let mut ids_left = 8 * MAX_IDS as u64;
        for entry in table.context(CUT_HEADER)?.chunks_exact(entry_size as usize) {
            let mut fields = Fields(entry);
            let attr = fields.bytes(attr_size)?;
            let ids = self.read(fields.read()?, ids_left, "list of event IDs")?;
            let ids = ids.context(CUT_HEADER)?;
            ids_left -= ids.len() as u64;
            catalog.add_event(attr, &ids)?;
        }
        Ok(())
    }

    /// Returns whether the file has all the sections that it lists.
    fn read_features(&self, header: &FileHeader, features: &mut Features) -> Result<bool> {
        let listed = (0..256).filter(|id| header.features[id / 64] >> (id % 64) & 1 != 0);
        let count = listed.clone().count() as u64;
        let table = Section {
            offset: header.data.end(),
            size: count * size_of::<Section>() as u64,
        };
        let Some(table) = self.read(table, MAX_SECTION, "list of features")? else {
            return Ok(false);
        };
        let mut whole = true;
        for (id, section) in listed.zip(Fields(&table).array::<Section>(count)?) {
            whole &= section.end() <= self.len;
            if Features::subject(id as u64).is_some()
                && section.end() <= self.len
                && let Some(bytes) = self.read(section, MAX_SECTION, "feature section")?
            {
                features.add(id as u64, Fields(&bytes))?;
            }
        }
        Ok(whole)
    }

    /// A section's bytes, or `None` if the file ends first.
    fn read(&self, section: Section, limit: u64, what: &str) -> Result<Option<Vec<u8>>> {
        let Section { offset, size } = section;
        ensure!(
            size <= limit,
            "its {what} claims {size} bytes, over the limit of {limit}"
        );
        if section.end() > self.len {
            return Ok(None);
        }
        let mut bytes = vec![0; size as usize];
        self.file.read_exact_at(&mut bytes, offset)?;
        Ok(Some(bytes))
    }
}
