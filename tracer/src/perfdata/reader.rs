//! Reads a recording as a stream of events in time order.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::catalog::Catalog;
use super::current::Current;
use super::format::{MAX_SECTION, feature, user_kind};
use super::host::Host;
use super::open::{Ending, Opened, open};
use super::parts::{Parts, open_folder};
use super::sorter::Sorter;
use crate::Error;
use crate::abi::Fields;
use crate::abi::record::{Header, kind};
use crate::model::{Event, EventInfo};

/// A recording that is being read. Every error names it.
pub struct Reader {
    name: String,
    parts: Parts,
    catalog: Catalog,
    sorter: Sorter,
    current: Current,
    ending: Ending,
    end: Option<u64>,
    /// `current` holds the first event, which was decoded on opening and has not been handed out.
    has_first_event: bool,
    /// No record is left but those in the sorter.
    drained: bool,
    /// The error that stopped the reading. It is returned after the records that came before it.
    failure: Option<anyhow::Error>,
    has_raw_trace: bool,
    /// How many samples were of events that the recording does not list.
    unlisted_samples: u64,
    notices: Vec<String>,
}

impl Reader {
    /// Opens a recording in file or pipe mode, or a folder of perf's. The path `-` stands for
    /// standard input. A file that was compressed with gzip or zstd is unpacked.
    pub fn open(path: &Path) -> std::result::Result<Self, Error> {
        Self::of_path(path).map_err(Error::wrapping(Error::Recording))
    }

    fn of_path(path: &Path) -> Result<Self> {
        if path == Path::new("-") {
            let stdin = io::stdin();
            ensure!(
                !stdin.is_terminal(),
                "standard input is a terminal, not a recording"
            );
            return Self::with_parts(
                stdin.as_fd().try_clone_to_owned()?.into(),
                Vec::new(),
                "standard input",
            );
        }
        if path.is_dir() {
            let (header, others) = open_folder(path)?;
            return Self::with_parts(header, others, &path.to_string_lossy());
        }
        let file = File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
        Self::with_parts(file, Vec::new(), &path.to_string_lossy())
    }

    /// Reads from an open file or pipe, which messages call `name`.
    pub fn new(file: File, name: &str) -> std::result::Result<Self, Error> {
        Self::with_parts(file, Vec::new(), name).map_err(Error::wrapping(Error::Recording))
    }

    fn with_parts(file: File, others: Vec<File>, name: &str) -> Result<Self> {
        let Opened {
            records,
            catalog,
            ending,
            end,
        } = open(file).with_context(|| format!("cannot read {name}"))?;
        ensure!(
            !catalog.features.has_parts || !others.is_empty(),
            "cannot read {name}: it is only the header of a `perf record --threads` folder; \
             name the folder, with its data.0 and so on"
        );
        let mut reader = Self {
            name: name.into(),
            end: end.filter(|_| others.is_empty()),
            parts: Parts::new(records, others),
            catalog,
            sorter: Sorter::default(),
            current: Current::default(),
            ending,
            has_first_event: false,
            drained: false,
            failure: None,
            has_raw_trace: false,
            unlisted_samples: 0,
            notices: Vec::new(),
        };
        // In pipe mode the attrs are only known once the records before the first event are read.
        reader.has_first_event = reader.advance()?;
        let described = !reader.catalog.decoders().is_empty();
        ensure!(
            described,
            "cannot read {name}: it ends before it lists any event"
        );
        Ok(reader)
    }

    /// What messages call this recording.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The events that the recording has listed so far. Some may have no samples.
    pub fn events(&self) -> Vec<Arc<EventInfo>> {
        let decoders = self.catalog.decoders().iter();
        decoders.map(|decoder| decoder.event().clone()).collect()
    }

    /// The machine and the command that made the recording, as far as it says.
    pub(crate) fn host(&self) -> &Host {
        &self.catalog.features.host
    }

    /// How many bytes have been read, and how many there are if this is one file.
    pub(crate) fn progress(&self) -> (u64, Option<u64>) {
        (self.parts.bytes_read(), self.end)
    }

    /// What the user should be told about the recording. Complete once the last event has been read.
    pub fn take_notices(&mut self) -> Vec<String> {
        std::mem::take(&mut self.notices)
    }

    /// The next event, which the caller may change. A damaged record is an error, which comes after
    /// the events that were stored before it.
    pub fn next_event(&mut self) -> std::result::Result<Option<&mut Event>, Error> {
        let found = std::mem::take(&mut self.has_first_event)
            || self.advance().map_err(Error::wrapping(Error::Recording))?;
        Ok(self.current.event.as_mut().filter(|_| found))
    }

    /// Puts the next event in `current`, and returns whether there was one.
    fn advance(&mut self) -> Result<bool> {
        if self.current.advance(&self.catalog) {
            return Ok(true);
        }
        loop {
            if let Some((decoder, record)) = self.sorter.pop() {
                match self.current.decode(&self.catalog, decoder, record) {
                    Ok(true) => return Ok(true),
                    Ok(false) => {}
                    Err(error) => {
                        let place = format!("cannot read {}", self.name);
                        self.failure = Some(anyhow::Error::new(error).context(place));
                        self.sorter = Sorter::default();
                        self.stop();
                    }
                }
            } else if self.drained {
                if self.current.drain(&self.catalog) {
                    return Ok(true);
                }
                for text in self.current.take_warnings() {
                    self.notices.push(format!("warning: {} {text}", self.name));
                }
                return self.failure.take().map_or(Ok(false), Err);
            } else {
                match self.read_record() {
                    Ok(true) => return Ok(true),
                    Ok(false) => {}
                    // A machine that goes down can leave zeros at the end of an open file.
                    Err(_)
                        if self.ending == Ending::Unfinished
                            && self.parts.current.is_at_zeros() =>
                    {
                        self.stop();
                        self.note_ending();
                    }
                    Err(error) => {
                        let (name, position) = (&self.name, self.parts.current.position());
                        let place = format!("cannot read {name} near byte {position}");
                        self.failure = Some(error.context(place));
                        self.stop();
                    }
                }
            }
        }
    }

    /// Deals with the next stored record, and returns whether it went straight into `current`.
    fn read_record(&mut self) -> Result<bool> {
        let Some((header, record)) = self.parts.current.next()? else {
            if !self.parts.end_current() {
                self.stop();
                self.note_ending();
            }
            return Ok(false);
        };
        if header.kind < user_kind::ATTR {
            if header.kind == kind::SAMPLE || self.catalog.is_tracers() {
                self.catalog.settle();
            }
            let Some(decoder) = self.catalog.find(header, record) else {
                self.unlisted_samples += u64::from(header.kind == kind::SAMPLE);
                return Ok(false);
            };
            if self.catalog.is_tracers() {
                return Ok(self.current.decode(&self.catalog, decoder, record)?);
            }
            let time = self.catalog.decoders()[decoder]
                .time(record)
                .unwrap_or_default();
            self.sorter.push(time, decoder, record);
            self.parts.reached(time);
            return Ok(false);
        }
        let mut fields = Fields(&record[Header::LEN..]);
        match header.kind {
            user_kind::FINISHED_ROUND => self.sorter.end_round(),
            user_kind::ATTR => {
                let [_, size]: [u32; 2] = { fields }.read()?;
                let attr = fields.bytes(size.max(64).into())?;
                self.catalog.add_event(attr, fields.0)?;
            }
            user_kind::EVENT_UPDATE => self.catalog.update(fields)?,
            user_kind::BUILD_ID => self.catalog.features.add_build_id(record)?,
            user_kind::FEATURE if !self.catalog.is_settled() => {
                self.catalog.features.add(fields.read()?, fields)?;
            }
            user_kind::EVENT_TYPE => self.catalog.features.add_event_type(fields)?,
            user_kind::TRACING_DATA | user_kind::SIMPLEPERF_TRACING_DATA => {
                // perf puts the data after the record, and simpleperf inside it.
                let len = fields.read::<u32>()?.into();
                let data = match fields.bytes(len) {
                    Ok(inside) => inside.to_vec(),
                    Err(_) => self.parts.current.read_payload(len, MAX_SECTION)?,
                };
                let features = &mut self.catalog.features;
                features.add(feature::TRACING_DATA, Fields(&data))?;
            }
            user_kind::AUXTRACE => {
                let len = fields.read()?;
                self.parts.current.skip(len);
                self.has_raw_trace = true;
            }
            _ => {}
        }
        Ok(false)
    }

    fn stop(&mut self) {
        self.drained = true;
        self.catalog.settle();
        self.sorter.finish();
    }

    fn note_ending(&mut self) {
        let mut note = |text: &str| self.notices.push(format!("warning: {} {text}", self.name));
        let tracers = self.catalog.is_tracers();
        match self.ending {
            Ending::Cut if !tracers => note(
                "is cut short; its whole records were read, \
                 but the event names and build IDs at its end may be lost",
            ),
            Ending::Unfinished => note(
                "was cut short when its recorder was killed; its whole records were read, \
                 but its table of build IDs was never written",
            ),
            Ending::Bare if tracers => note(
                "is cut short: its recorder was killed, ran out of space or is still running; \
                 its whole records were read",
            ),
            ending if ending == Ending::Cut || self.parts.ended_early => {
                note("is cut short; its whole records were read");
            }
            _ => {}
        }
        for subject in &self.catalog.features.damaged {
            note(&format!(
                "is damaged where it gives its {subject}; its records were read all the same"
            ));
        }
        if self.has_raw_trace {
            note(
                "holds raw trace data (Intel PT, Arm ETM or the like), which was skipped; decode it \
                 first with `perf inject --itrace=i100usl --strip -i FILE -o DECODED`",
            );
        }
        if let count @ 1.. = self.unlisted_samples {
            note(&format!(
                "has {count} samples of events that it does not list; they were skipped"
            ));
        }
        if let late @ 1.. = self.sorter.late() {
            note(&format!(
                "has {late} records too far out of time order to be put in their place"
            ));
        }
    }
}
