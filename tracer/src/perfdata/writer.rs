//! Writes a stream of events as perf.data.
//!
//! A file is valid at every moment. Everything that tracer needs is in the records, and the header
//! only ever covers records that have been written whole. The feature sections are for other tools.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::deflate::Deflater;
use super::encode_features::{self, BuildIdTable, Sections};
use super::format::{FileHeader, MAGIC, PIPE_HEADER_LEN, Section, feature, update, user_kind};
use super::host::Host;
use super::{description, trace};
use crate::Error;
use crate::abi::attr::{Attr, SampleType};
use crate::abi::record::append;
use crate::abi::{Encoder, Put};
use crate::model::{Event, EventInfo, Timestamp};

/// The ID of a recording's one event.
const EVENT_ID: u64 = 1;
/// The length of perf 6.1's attr. It refuses a longer one, and in pipe mode misreads a shorter one.
const USUAL_ATTR_LEN: usize = 128;
/// Records are written out when this many bytes are pending.
const BATCH_BYTES: usize = 256 << 10;

const CANNOT_WRITE: &str = "cannot write the recording";

/// How a [`Writer`] writes. The default is no compression, and nothing said about the host.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct WriteOptions {
    /// Compress the records with zstd, as `perf record -z` does.
    pub compress: bool,
    /// The machine and command to describe; for a live capture, [`Host::current`].
    pub(crate) host: Host,
}

enum Output {
    File(File, FileHeader),
    Pipe(Box<dyn Write + Send>),
}

impl Output {
    fn write_records(&mut self, records: &[u8]) -> Result<()> {
        match self {
            Self::Pipe(pipe) => {
                let written = pipe.write_all(records).and_then(|()| pipe.flush());
                written.context(CANNOT_WRITE)
            }
            Self::File(file, header) => {
                let mut grown = *header;
                grown.data.size += records.len() as u64;
                extend_file(file, header.data.end(), records, &grown).map(|()| *header = grown)
            }
        }
    }
}

/// Records the samples of one event, and the mappings, task changes and losses among them.
pub struct Writer {
    output: Output,
    encoder: Encoder,
    event: Arc<EventInfo>,
    host: Host,
    deflater: Option<Deflater>,
    /// Records that have not been written yet.
    pending: Vec<u8>,
    /// The raw field of the sample that is being written. It is kept to reuse its memory.
    raw: Vec<u8>,
    build_ids: BuildIdTable,
    /// The times of the first and the last sample.
    sample_times: Option<[Timestamp; 2]>,
    /// A write has failed. Later compressed records would refer to the lost ones.
    has_gap: bool,
}

impl Writer {
    /// Starts a recording in an empty file. `attr` says which fields of a sample to keep.
    pub fn file(
        file: File,
        attr: Attr,
        event: Arc<EventInfo>,
        options: WriteOptions,
    ) -> std::result::Result<Self, Error> {
        Self::start_file(file, attr, event, options).map_err(Error::wrapping(Error::Recording))
    }

    fn start_file(
        file: File,
        attr: Attr,
        event: Arc<EventInfo>,
        options: WriteOptions,
    ) -> Result<Self> {
        let encoder = Encoder::new(attr, &event, description::has_traces(&event));
        let attr = attr_bytes(encoder.attr());
        let size = size_of::<FileHeader>() as u64;
        let ids = Section {
            offset: size,
            size: 8,
        };
        let attr_size = (attr.len() + size_of::<Section>()) as u64;
        let attrs = Section {
            offset: ids.end(),
            size: attr_size,
        };
        let data = Section {
            offset: attrs.end(),
            size: 0,
        };
        let header = FileHeader {
            magic: MAGIC,
            size,
            attr_size,
            attrs,
            data,
            ..Default::default()
        };

        let mut start = Vec::new();
        start.put(header);
        start.put(EVENT_ID);
        start.put_all(&attr);
        start.put(ids);
        file.write_all_at(&start, 0).context(CANNOT_WRITE)?;
        let output = Output::File(file, header);
        Self::start(output, encoder, event, options, Vec::new())
    }

    /// Starts a recording in pipe mode, which never seeks.
    pub fn pipe(
        pipe: impl Write + Send + 'static,
        attr: Attr,
        event: Arc<EventInfo>,
        options: WriteOptions,
    ) -> std::result::Result<Self, Error> {
        Self::start_pipe(pipe, attr, event, options).map_err(Error::wrapping(Error::Recording))
    }

    fn start_pipe(
        pipe: impl Write + Send + 'static,
        attr: Attr,
        event: Arc<EventInfo>,
        options: WriteOptions,
    ) -> Result<Self> {
        let encoder = Encoder::new(attr, &event, description::has_traces(&event));
        let mut start = MAGIC.to_vec();
        start.put(PIPE_HEADER_LEN);
        append(&mut start, user_kind::ATTR, 0, |out| {
            out.put_all(&attr_bytes(encoder.attr()));
            out.put(EVENT_ID);
        })?;
        append_features(&mut start, encode_features::of_host(&options.host, &event))?;
        Self::start(Output::Pipe(Box::new(pipe)), encoder, event, options, start)
    }

    /// Writes `start` and the records that describe the event. These are never compressed.
    fn start(
        mut output: Output,
        encoder: Encoder,
        event: Arc<EventInfo>,
        options: WriteOptions,
        mut start: Vec<u8>,
    ) -> Result<Self> {
        let description = description::encode(&event)?;
        for (subject, text) in [
            (update::DESCRIPTION, description.as_slice()),
            (update::NAME, event.name.as_bytes()),
        ] {
            append(&mut start, user_kind::EVENT_UPDATE, 0, |out| {
                out.put([subject, EVENT_ID]);
                out.put_text(text);
            })?;
        }
        let deflater = options.compress.then(Deflater::new).transpose()?;
        // A file gets these as records too, because it has no feature sections if tracer is killed.
        let needed = encode_features::needed_by_perf(&event, deflater.as_ref());
        append_features(&mut start, needed)?;
        end_round(&mut start)?;
        output.write_records(&start)?;
        Ok(Self {
            output,
            encoder,
            event,
            host: options.host,
            deflater,
            pending: Vec::new(),
            raw: Vec::new(),
            build_ids: BuildIdTable::default(),
            sample_times: None,
            has_gap: false,
        })
    }

    /// Records the next event. Events must come in time order.
    pub fn event(&mut self, event: &Event) -> std::result::Result<(), Error> {
        self.encode(event)
            .map_err(Error::wrapping(Error::Recording))
    }

    fn encode(&mut self, event: &Event) -> Result<()> {
        self.raw.clear();
        match event {
            Event::Mapping(mapping) => self.build_ids.add(mapping),
            Event::Sample(sample) => {
                ensure!(
                    sample.event.stack == self.event.stack,
                    "a sample has another kind of branch stack than its recording"
                );
                if let Some(trace) = &sample.trace {
                    trace::encode(trace, &mut self.raw);
                }
                if let Some(time) = sample.time {
                    let [first, last] = self.sample_times.unwrap_or([time; 2]);
                    self.sample_times = Some([first.min(time), last.max(time)]);
                }
            }
            _ => {}
        }
        self.encoder.encode(event, &self.raw, &mut self.pending)?;
        if self.pending.len() >= BATCH_BYTES {
            self.write_pending()?;
        }
        Ok(())
    }

    /// Writes what is left, and marks a file as complete.
    pub fn finish(self) -> std::result::Result<(), Error> {
        self.write_trailer()
            .map_err(Error::wrapping(Error::Recording))
    }

    fn write_trailer(mut self) -> Result<()> {
        self.write_pending()?;
        let features = self.features()?;
        let Output::File(file, header) = &mut self.output else {
            return Ok(());
        };
        let mut offset = header.data.end() + (features.len() * size_of::<Section>()) as u64;
        let mut trailer = Vec::new();
        for (id, bytes) in &features {
            let section = Section {
                offset,
                size: bytes.len() as u64,
            };
            trailer.put(section);
            offset = section.end();
            header.features[0] |= 1 << id;
        }
        trailer.extend(features.into_values().flatten());
        extend_file(file, header.data.end(), &trailer, header)
    }

    fn features(&self) -> Result<Sections> {
        let (event, attr) = (&self.event, self.encoder.attr());
        let mut features = encode_features::of_host(&self.host, event);
        features.extend(encode_features::needed_by_perf(
            event,
            self.deflater.as_ref(),
        ));
        if let Some(table) = self.build_ids.section()? {
            features.insert(feature::BUILD_ID, table);
        }
        if attr.sample_type.contains(SampleType::BRANCH_STACK) {
            features.insert(feature::BRANCH_STACK, Vec::new());
        }
        if let Some(times) = self.sample_times {
            let section = features.entry(feature::SAMPLE_TIME).or_default();
            section.put(times.map(|time| time.0));
        }
        // perf 6.1 rejects the attr in this section if it asks for branch counters.
        if event.counters.is_none() {
            let attr = attr_bytes(attr);
            let section = encode_features::event_description(&attr, &event.name, EVENT_ID);
            features.insert(feature::EVENT_DESC, section);
        }
        Ok(features)
    }

    /// Writes out the events so far. A live capture calls this several times a second.
    pub fn flush(&mut self) -> std::result::Result<(), Error> {
        self.write_pending()
            .map_err(Error::wrapping(Error::Recording))
    }

    fn write_pending(&mut self) -> Result<()> {
        if self.pending.is_empty() {
            return Ok(());
        }
        if let Some(deflater) = &mut self.deflater {
            ensure!(!self.has_gap, "{CANNOT_WRITE} after an earlier failure");
            self.pending = deflater.pack(&self.pending)?;
        }
        end_round(&mut self.pending)?;
        let written = self.output.write_records(&self.pending);
        self.pending.clear();
        self.has_gap |= written.is_err();
        written
    }
}

/// perf holds every record back until it has seen two round marks after it.
fn end_round(records: &mut Vec<u8>) -> Result<()> {
    append(records, user_kind::FINISHED_ROUND, 0, |_| {})
}

/// Appends feature sections as records, which is how pipe mode carries them.
fn append_features(records: &mut Vec<u8>, sections: Sections) -> Result<()> {
    sections.into_iter().try_for_each(|(id, mut section)| {
        section.resize(section.len().next_multiple_of(8), 0);
        append(records, user_kind::FEATURE, 0, |out| {
            out.put(id);
            out.put_all(&section);
        })
    })
}

/// Adds `bytes` at `end`, and only then writes the header that covers them.
fn extend_file(file: &File, end: u64, bytes: &[u8], header: &FileHeader) -> Result<()> {
    file.write_all_at(bytes, end)
        .and_then(|()| file.write_all_at(bytemuck::bytes_of(header), 0))
        .context(CANNOT_WRITE)
}

/// The attr, cut to the length that perf 6.1 accepts unless the SIMD layout needs the rest.
fn attr_bytes(attr: &Attr) -> Vec<u8> {
    let len = match attr.sample_simd_regs_enabled {
        0 => USUAL_ATTR_LEN,
        _ => size_of::<Attr>(),
    };
    let attr = Attr {
        size: len as u32,
        ..*attr
    };
    bytemuck::bytes_of(&attr)[..len].to_vec()
}
