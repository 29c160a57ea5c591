//! Turns the kernel's records into events.

use std::sync::Arc;

use super::attr::{Attr, AttrFlags, SampleType};
use super::record::{DIGEST_MARK, Header, kind, misc};
use super::{Fields, Malformed};
use crate::model::{
    BuildId, CodeDigest, Event, EventInfo, FileOffset, Inode, Loss, LossCause, Mapping, Mode,
    Origin, Pid, RuntimeAddr, Sample, Task, TaskName, Tid, Timestamp,
};

/// Decodes the records of one perf event. Each method takes a whole record, header included.
#[derive(Clone, Debug)]
pub(crate) struct Decoder {
    pub(super) attr: Attr,
    pub(super) event: Arc<EventInfo>,
}

impl Decoder {
    /// A decoder for the event that was opened with `attr`. Counter words are expected after the
    /// branches if `event` has counters, since any member of a group can ask for them.
    pub(crate) fn new(attr: Attr, event: Arc<EventInfo>) -> Self {
        Self { attr, event }
    }

    /// What this decoder's samples have in common.
    pub(crate) fn event(&self) -> &Arc<EventInfo> {
        &self.event
    }

    /// The event in a record, or `None` for a record that the stream has no use for. A mapping
    /// comes back as [`Origin::Recorded`].
    pub(crate) fn decode(&self, record: &[u8]) -> Result<Option<Event>, Malformed> {
        let mut fields = Fields(record);
        let header: Header = fields.read()?;
        let time = self.time(record).unwrap_or_default();
        let loss = |count, cause| Event::Loss(Loss { time, count, cause });
        Ok(Some(match header.kind {
            kind::SAMPLE => {
                let mut sample = Sample::new(self.event.clone());
                self.decode_sample(record, &mut sample)?;
                Event::Sample(sample)
            }
            kind::MMAP | kind::MMAP2 => Event::Mapping(mapping(header, fields, time)?),
            kind::COMM => Event::Name(TaskName {
                time,
                task: task(fields.read()?),
                name: fields.text(),
                by_exec: header.has(misc::COMM_EXEC),
            }),
            kind::FORK | kind::EXIT => return task_change(header, fields, time),
            kind::LOST => loss(fields.read::<[u64; 2]>()?[1], LossCause::Records),
            // With this flag perf counts the samples that its own filter turned down.
            kind::LOST_SAMPLES if !header.has(misc::LOST_SAMPLES_BPF) => {
                loss(fields.read()?, LossCause::Samples)
            }
            kind::THROTTLE => loss(1, LossCause::Throttled),
            _ => return Ok(None),
        }))
    }

    /// When a record was made, without decoding the rest of it.
    pub(crate) fn time(&self, record: &[u8]) -> Option<Timestamp> {
        use SampleType as S;
        let before = S::IDENTIFIER | S::IP | S::TID;
        let after = S::ID | S::STREAM_ID | S::CPU | S::IDENTIFIER;
        self.word(record, S::TIME, before, after).map(Timestamp)
    }

    /// The ID that tells which of several events made a record. All events of one recording keep
    /// it in the same place.
    pub(crate) fn id(&self, record: &[u8]) -> Option<u64> {
        use SampleType as S;
        let before = S::IP | S::TID | S::TIME | S::ADDR;
        self.word(record, S::IDENTIFIER, S::empty(), S::empty())
            .or_else(|| self.word(record, S::ID, before, S::STREAM_ID | S::CPU))
    }

    /// A field that in a sample follows the fields `before`, and in any other record is followed by
    /// the fields `after`.
    pub(super) fn word(
        &self,
        record: &[u8],
        field: SampleType,
        before: SampleType,
        after: SampleType,
    ) -> Option<u64> {
        let present = self.attr.sample_type;
        if !present.contains(field) {
            return None;
        }
        let len = |fields: SampleType| 8 * (fields & present).bits().count_ones() as usize;
        let (header, body) = (Header::peek(record)?, &record[Header::LEN..]);
        let at = if header.kind == kind::SAMPLE {
            len(before)
        } else if self.attr.flags.contains(AttrFlags::SAMPLE_ID_ALL) {
            body.len().checked_sub(len(after) + 8)?
        } else {
            return None;
        };
        Fields(body.get(at..)?).read().ok()
    }
}

pub(super) fn task([pid, tid]: [i32; 2]) -> Task {
    Task {
        pid: Pid(pid),
        tid: Tid(tid),
    }
}

fn mapping(header: Header, mut fields: Fields, time: Timestamp) -> Result<Mapping, Malformed> {
    let task = task(fields.read()?);
    let [start, len, offset]: [u64; 3] = fields.read()?;
    let mut executable = !header.has(misc::MMAP_DATA);
    let (mut build_id, mut inode) = (None, None);
    if header.kind == kind::MMAP2 {
        if header.has(misc::MMAP_BUILD_ID) {
            let [id_len, _, _, _, id @ ..]: [u8; 24] = fields.read()?;
            build_id = id.get(..id_len.into()).and_then(BuildId::new);
        } else {
            let [major, minor] = fields.read()?;
            let [number, generation] = fields.read()?;
            inode = (number != 0).then_some(Inode {
                major,
                minor,
                number,
                generation,
            });
        }
        // perf gives the kernel's own mappings no protection bits.
        let [protection, _flags]: [i32; 2] = fields.read()?;
        executable &= protection == 0 || protection & libc::PROT_EXEC != 0;
    }
    Ok(Mapping {
        time,
        task,
        mode: header.mode().unwrap_or(Mode::User),
        range: RuntimeAddr(start)..RuntimeAddr(start.saturating_add(len)),
        offset: FileOffset(offset),
        executable,
        path: fields.path(),
        build_id,
        digest: digest_after_path(fields),
        inode,
        origin: Origin::Recorded,
    })
}

fn digest_after_path(mut fields: Fields) -> Option<CodeDigest> {
    let path_words = fields.until_nul().len() as u64 / 8 + 1;
    fields.skip_words(path_words).ok()?;
    let [mark, contents]: [u64; 2] = fields.read().ok()?;
    let [shape, read_from] = fields.read().ok()?;
    (mark == DIGEST_MARK).then_some(CodeDigest {
        contents,
        shape,
        read_from,
    })
}

fn task_change(
    header: Header,
    mut fields: Fields,
    time: Timestamp,
) -> Result<Option<Event>, Malformed> {
    let [pid, parent_pid, tid, parent_tid] = fields.read()?;
    let (task, parent) = (task([pid, tid]), task([parent_pid, parent_tid]));
    let time = time.max(Timestamp(fields.read()?));
    Ok(match header.kind {
        kind::EXIT => Some(Event::Exit { time, task }),
        // perf describes a process that it found running as a fork, but its mappings are its own.
        _ if header.has(misc::FORK_EXEC) && pid != parent_pid => None,
        _ => Some(Event::Fork {
            time,
            parent,
            child: task,
        }),
    })
}
