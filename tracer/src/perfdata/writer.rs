//! Writes a stream of events as perf.data.
//!
//! A file is valid at every moment. All that tracer needs is in the records, and the header is only
//! ever made to cover records that have been written whole. The features are for other tools.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::format::{
    FileHeader, MAGIC, PIPE_HEADER_LEN, Section, feature, machine_name, update, user_kind,
};
use super::{description, trace};
use crate::abi::attr::{Attr, SampleType};
use crate::abi::record::{append, misc, mode_bits};
use crate::abi::{Encoder, Put};
use crate::model::{BuildId, Event, EventInfo, Item, KERNEL_DSO, Mapping, Mode, Pid, Sink, Trace};

/// The ID of a recording's one event.
const EVENT_ID: u64 = 1;
/// The length of perf 6.1's attr. It refuses a longer one, and in pipe mode misreads a shorter one.
const USUAL_ATTR_LEN: usize = 128;
/// Records are written out when this many bytes are waiting.
const BATCH: usize = 256 << 10;

const CANNOT_WRITE: &str = "cannot write the recording";

enum Target {
    File(File, FileHeader),
    Pipe(Box<dyn Write + Send>),
}

/// Records the samples of one event, and all else in the stream.
pub struct Writer {
    target: Target,
    encoder: Encoder,
    event: Arc<EventInfo>,
    waiting: Vec<u8>,
    /// The raw field of the sample that is being written. It is kept to reuse its memory.
    raw: Vec<u8>,
    /// `None` for a path that has stood for several builds, which perf's table cannot express.
    build_ids: BTreeMap<PathBuf, Option<(BuildId, Mode)>>,
}

impl Writer {
    /// Starts a recording in an empty file. `attr` says which fields of a sample to keep.
    pub fn file(file: File, attr: Attr, event: Arc<EventInfo>) -> Result<Self> {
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
        Self::start(Target::File(file, header), encoder, event, Vec::new())
    }

    /// Starts a recording in pipe mode, which never seeks.
    pub fn pipe(
        pipe: impl Write + Send + 'static,
        attr: Attr,
        event: Arc<EventInfo>,
    ) -> Result<Self> {
        let encoder = Encoder::new(attr, &event, description::has_traces(&event));
        let mut start = MAGIC.to_vec();
        start.put(PIPE_HEADER_LEN);
        append(&mut start, user_kind::ATTR, 0, |out| {
            out.put_all(&attr_bytes(encoder.attr()));
            out.put(EVENT_ID);
        })?;
        append(&mut start, user_kind::FEATURE, 0, |out| {
            out.put(feature::ARCH);
            out.put_all(&string(machine_name(event.arch)));
        })?;
        Self::start(Target::Pipe(Box::new(pipe)), encoder, event, start)
    }

    fn start(
        target: Target,
        encoder: Encoder,
        event: Arc<EventInfo>,
        mut waiting: Vec<u8>,
    ) -> Result<Self> {
        let description = description::encode(&event)?;
        for (subject, text) in [
            (update::DESCRIPTION, description.as_slice()),
            (update::NAME, event.name.as_bytes()),
        ] {
            append(&mut waiting, user_kind::EVENT_UPDATE, 0, |out| {
                out.put([subject, EVENT_ID]);
                out.put_text(text);
            })?;
        }
        let mut writer = Self {
            target,
            encoder,
            event,
            waiting,
            raw: Vec::new(),
            build_ids: BTreeMap::new(),
        };
        writer.flush()?;
        Ok(writer)
    }

    /// Records an item. Unlike [`Sink::event`], this keeps a look-ahead sample's trace too.
    pub fn item(&mut self, item: &Item) -> Result<()> {
        self.record(&item.event, item.trace.as_ref())
    }

    fn record(&mut self, event: &Event, trace: Option<&Trace>) -> Result<()> {
        match event {
            Event::Mapping(mapping) => self.list_build_id(mapping),
            Event::Sample(sample) => ensure!(
                sample.event.stack == self.event.stack,
                "a sample has another kind of branch stack than its recording"
            ),
            _ => {}
        }
        self.raw.clear();
        if let Some(trace) = trace {
            trace::encode(trace, &mut self.raw);
        }
        self.encoder.encode(event, &self.raw, &mut self.waiting)?;
        if self.waiting.len() >= BATCH {
            self.flush()?;
        }
        Ok(())
    }

    /// Writes what is left, and marks a file as complete.
    pub fn finish(mut self) -> Result<()> {
        self.flush()?;
        let features = self.features()?;
        let Target::File(file, header) = &mut self.target else {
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

    fn features(&self) -> Result<BTreeMap<u64, Vec<u8>>> {
        let mut build_ids = Vec::new();
        for (path, entry) in &self.build_ids {
            let Some((id, mode)) = entry else { continue };
            let misc = mode_bits(Some(*mode)) | misc::BUILD_ID_SIZE;
            append(&mut build_ids, 0, misc, |out| {
                let (id, mut field) = (id.as_bytes(), [0; 24]);
                field[..id.len()].copy_from_slice(id);
                field[BuildId::MAX_LEN] = id.len() as u8;
                out.put(Pid::KERNEL.0);
                out.put(field);
                out.put_text(path.as_os_str().as_bytes());
            })?;
        }
        let mut features = BTreeMap::from([(feature::ARCH, string(machine_name(self.event.arch)))]);
        if !build_ids.is_empty() {
            features.insert(feature::BUILD_ID, build_ids);
        }
        let attr = self.encoder.attr();
        if attr.sample_type.contains(SampleType::BRANCH_STACK) {
            features.insert(feature::BRANCH_STACK, Vec::new());
        }
        // This is the one place where perf 6.1 objects to the counters bit.
        if self.event.counters.is_none() {
            let (attr, mut events) = (attr_bytes(attr), Vec::new());
            events.put([1, attr.len() as u32]);
            events.put_all(&attr);
            events.put(1u32);
            events.put_all(&string(&self.event.name));
            events.put(EVENT_ID);
            features.insert(feature::EVENT_DESC, events);
        }
        Ok(features)
    }

    fn list_build_id(&mut self, mapping: &Mapping) {
        let Some(id) = mapping.build_id else { return };
        let is_kernel = mapping
            .path
            .as_os_str()
            .as_bytes()
            .starts_with(KERNEL_DSO.as_bytes());
        let path = if is_kernel {
            KERNEL_DSO.into()
        } else {
            mapping.path.clone()
        };
        let entry = self
            .build_ids
            .entry(path)
            .or_insert(Some((id, mapping.mode)));
        entry.take_if(|(listed, _)| *listed != id);
    }
}

impl Sink for Writer {
    fn event(&mut self, event: &Event) -> Result<()> {
        self.record(event, None)
    }

    fn flush(&mut self) -> Result<()> {
        if self.waiting.is_empty() {
            return Ok(());
        }
        // perf holds every record back until it has seen two of these.
        append(&mut self.waiting, user_kind::FINISHED_ROUND, 0, |_| {})?;
        let written = match &mut self.target {
            Target::Pipe(pipe) => {
                let written = pipe.write_all(&self.waiting).and_then(|()| pipe.flush());
                written.context(CANNOT_WRITE)
            }
            Target::File(file, header) => {
                let mut grown = *header;
                grown.data.size += self.waiting.len() as u64;
                extend_file(file, header.data.end(), &self.waiting, &grown)
                    .map(|()| *header = grown)
            }
        };
        self.waiting.clear();
        written
    }
}

/// Adds `bytes` at `end`, and only then writes the header that tells of them.
fn extend_file(file: &File, end: u64, bytes: &[u8], header: &FileHeader) -> Result<()> {
    file.write_all_at(bytes, end)
        .and_then(|()| file.write_all_at(bytemuck::bytes_of(header), 0))
        .context(CANNOT_WRITE)
}

/// The attr, cut to the length that perf 6.1 takes unless the SIMD layout needs the rest.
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

/// Text as a feature section holds it.
fn string(text: &str) -> Vec<u8> {
    let mut padded = Vec::new();
    padded.put_text(text.as_bytes());
    // With its length in front, this keeps what follows aligned.
    padded.put(0u32);
    [&(padded.len() as u32).to_le_bytes(), padded.as_slice()].concat()
}
