//! Reads the header of a recording, and the sections outside its stream of records.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::budget::Budget;
use super::catalog::{Catalog, MAX_IDS};
use super::features::Features;
use super::format::{FileHeader, MAGIC, MAX_SECTION, PIPE_HEADER_LEN, Section};
use super::framing::Records;
use super::source::{Compression, Source, Unpacker};
use crate::abi::Fields;

/// The largest file-mode recording that is copied out of a pipe or a compressed file.
const MAX_TEMPORARY_COPY: u64 = 64 << 30;
/// `PERF_ATTR_SIZE_VER0`
const SMALLEST_ATTR: u64 = 64;
/// The size of `perf_trace_event_type`: an ID and a name.
const EVENT_TYPE_LEN: usize = 8 + 64;

const CUT_HEADER: &str = "it is cut short inside its header, so no record can be read";

/// How the stream of records ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Ending {
    /// The recording is in pipe mode, so its records end with the input.
    Pipe,
    /// The records end where the header says, and the feature sections follow them.
    Whole,
    /// The records end where the header says, and it lists no feature sections.
    Bare,
    /// The records run to the end of the file, because the recorder never filled in the header.
    Unfinished,
    /// The file has lost its features, and perhaps records.
    Cut,
}

pub(super) struct Opened {
    pub records: Records,
    pub catalog: Catalog,
    pub ending: Ending,
    /// Where in the file the records end, if that is known.
    pub end: Option<u64>,
}

/// Whether `path` is a file or a folder of perf's that starts as a recording does. A compressed file
/// counts as one. Pipes do not, because looking would consume their bytes.
pub(crate) fn looks_like_recording(path: &Path) -> bool {
    let starts_right = |path: &Path| {
        let start = File::open(path).and_then(read_start);
        start.is_ok_and(|start| start.starts_with(&MAGIC) || Compression::of(&start).is_some())
    };
    let mut files = [path.to_owned(), path.join("data")].into_iter();
    files.any(|file| file.is_file() && starts_right(&file))
}

pub(super) fn open(file: File) -> Result<Opened> {
    let metadata = file.metadata()?;
    let (mut start, mut budget) = (read_start(&file)?, Budget::new());
    let (source, len) = match Compression::of(&start) {
        Some(compression) => {
            let mut unpacker = Unpacker::new(compression, start, file, budget.clone())?;
            (start, budget) = (read_start(&mut unpacker)?, budget.nested());
            let source = Source::Compressed(unpacker.into());
            ensure!(!start.is_empty() || !source.is_cut(), CUT_HEADER);
            (source, None)
        }
        None => {
            let len = metadata.is_file().then_some(metadata.len());
            (Source::Plain(file), len)
        }
    };
    if header_len(&start)? == PIPE_HEADER_LEN {
        return Ok(Opened {
            records: Records::new(source, budget, PIPE_HEADER_LEN, u64::MAX),
            catalog: Catalog::default(),
            ending: Ending::Pipe,
            end: len,
        });
    }
    let file = match source {
        Source::Plain(file) if len.is_some() => file,
        // The names and build IDs that the records need come after them, so reading has to seek.
        stream => temporary_copy(start.chain(stream))?,
    };
    Seekable {
        len: file.metadata()?.len(),
        file,
    }
    .open(budget)
}

fn read_start(source: impl Read) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    source.take(PIPE_HEADER_LEN).read_to_end(&mut start)?;
    Ok(start)
}

fn temporary_copy(stream: impl Read) -> Result<File> {
    let cannot_copy = || {
        let folder = std::env::temp_dir();
        format!(
            "cannot copy it to a temporary file in {} (TMPDIR names another folder)",
            folder.display()
        )
    };
    let mut copy = tempfile::tempfile().with_context(cannot_copy)?;
    let mut stream = BufReader::with_capacity(128 << 10, stream.take(MAX_TEMPORARY_COPY + 1));
    while let bytes @ [_, ..] = stream.fill_buf()? {
        copy.write_all(bytes).with_context(cannot_copy)?;
        stream.consume(stream.buffer().len());
    }
    ensure!(
        stream.get_ref().limit() != 0,
        "it is over the limit of {} GiB for a temporary copy; save it uncompressed and name that file",
        MAX_TEMPORARY_COPY >> 30
    );
    Ok(copy)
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
        _ => match unpacking_program(start) {
            Some(program) => {
                bail!("it is not a perf.data recording; unpack it with {program} first")
            }
            None => bail!("it is not a perf.data recording"),
        },
    }
}

/// The program that unpacks a file which starts with these bytes.
fn unpacking_program(start: &[u8]) -> Option<&'static str> {
    Some(match start {
        [0xfd, b'7', b'z', b'X', b'Z', ..] => "xz",
        [b'B', b'Z', b'h', ..] => "bzip2",
        [0x04, 0x22, 0x4d, 0x18, ..] => "lz4",
        [b'P', b'K', 3, 4, ..] => "unzip",
        _ => match Compression::of(start)? {
            Compression::Gzip => "gzip",
            Compression::Zstd => "zstd",
        },
    })
}

struct Seekable {
    file: File,
    len: u64,
}

impl Seekable {
    fn open(mut self, budget: Budget) -> Result<Opened> {
        let size = size_of::<FileHeader>() as u64;
        let header = self.read(Section { offset: 0, size }, size, "header")?;
        let header: FileHeader = Fields(&header.context(CUT_HEADER)?).read()?;
        let mut catalog = Catalog::default();
        self.read_events(&header, &mut catalog)?;

        let old_names = self.read(header.event_types, MAX_SECTION, "list of event types");
        let old_names = old_names.ok().flatten().unwrap_or_default();
        for entry in old_names.chunks_exact(EVENT_TYPE_LEN) {
            catalog.features.add_event_type(Fields(entry))?;
        }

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
            records: Records::new(Source::Plain(self.file), budget, start, data.size),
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
