//! Gathers what a recording says about each of its events, and finds the decoder for a record.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Result, ensure};
use foldhash::HashMap;

use super::description;
use super::features::Features;
use super::format::update;
use super::format::{MAX_EVENTS, shortened};
use super::trace::TraceDecoder;
use crate::abi::attr::{Attr, BranchSampleType, SampleType};
use crate::abi::record::{Header, kind};
use crate::abi::{Decoder, Fields};
use crate::model::{Arch, BranchCounters, EventInfo, Source, StackKind};

/// The most event IDs: there is one for each event on each CPU, and perhaps for each thread.
pub(super) const MAX_IDS: usize = 1 << 21;
/// The most branch counters that are read. Today's CPUs have four.
const MAX_BRANCH_COUNTERS: usize = 16;

#[derive(Debug)]
struct Entry {
    attr: Attr,
    name: Option<String>,
    /// What tracer said of the event, if tracer recorded it.
    described: Option<EventInfo>,
}

/// In pipe mode the facts about an event trickle in after its attr. They are settled at the first
/// sample, and what is said about an event after that is ignored.
#[derive(Debug, Default)]
pub(super) struct Catalog {
    pub features: Features,
    entries: Vec<Entry>,
    decoders: Vec<Decoder>,
    by_id: HashMap<u64, usize>,
    trace_decoder: Option<TraceDecoder>,
    settled: bool,
}

impl Catalog {
    /// Adds an event from an attr of any size, and the IDs that its records carry.
    pub(super) fn add_event(&mut self, attr_bytes: &[u8], ids: &[u8]) -> Result<()> {
        let index = self.entries.len();
        ensure!(
            index < MAX_EVENTS,
            "it has more events than the limit of {MAX_EVENTS}"
        );
        let id_count = ids.len() / 8;
        ensure!(
            self.by_id.len() + id_count <= MAX_IDS,
            "it has more event IDs than the limit of {MAX_IDS}"
        );
        let ids = Fields(ids).array::<u64>(id_count as u64)?;
        self.by_id.extend(ids.map(|id| (id, index)));

        let mut attr = Attr::default();
        let known = attr_bytes.len().min(size_of::<Attr>());
        bytemuck::bytes_of_mut(&mut attr)[..known].copy_from_slice(&attr_bytes[..known]);
        self.entries.push(Entry {
            attr,
            name: None,
            described: None,
        });
        self.decoders.push(self.make_decoder(index));
        Ok(())
    }

    /// Takes the fields of an `EVENT_UPDATE` record.
    pub(super) fn update(&mut self, mut fields: Fields) -> Result<()> {
        let [subject, id] = fields.read()?;
        if let Some(index) = self.event_of(id) {
            let entry = &mut self.entries[index];
            match subject {
                update::NAME => entry.name = Some(shortened(&fields.text())),
                update::DESCRIPTION if index == 0 => {
                    let (event, traces) = description::decode(fields.until_nul())?;
                    (entry.described, self.trace_decoder) = (Some(event), traces);
                }
                _ => {}
            }
        }
        Ok(())
    }

    pub(super) fn settle(&mut self) {
        if !self.settled {
            self.settled = true;
            self.decoders = (0..self.entries.len())
                .map(|index| self.make_decoder(index))
                .collect();
        }
    }

    pub(super) fn is_settled(&self) -> bool {
        self.settled
    }

    /// Whether tracer wrote the recording, which is then in time order.
    pub(super) fn is_tracers(&self) -> bool {
        matches!(&self.entries[..], [only] if only.described.is_some())
    }

    pub(super) fn decoders(&self) -> &[Decoder] {
        &self.decoders
    }

    /// Reads the traces in the samples' raw fields, if tracer stored any there.
    pub(super) fn trace_decoder(&self) -> Option<&TraceDecoder> {
        self.trace_decoder.as_ref().filter(|_| self.is_tracers())
    }

    /// The index of the decoder for the event that has this ID.
    pub(super) fn event_of(&self, id: u64) -> Option<usize> {
        self.by_id.get(&id).copied()
    }

    /// The index of the decoder for one of the kernel's records, or `None` for a sample of an event
    /// that the recording does not list.
    pub(super) fn find(&self, header: Header, record: &[u8]) -> Option<usize> {
        let first = self.decoders.first()?;
        if self.decoders.len() == 1 {
            return Some(0);
        }
        // The records that perf makes up have ID 0 and the first event's layout.
        let id = first.id(record).unwrap_or(0);
        let listed = self.event_of(id);
        listed.or((id == 0 || header.kind != kind::SAMPLE).then_some(0))
    }

    fn make_decoder(&self, index: usize) -> Decoder {
        let Entry {
            mut attr,
            ref described,
            ..
        } = self.entries[index];
        if let Some(event) = described {
            return Decoder::new(attr, Arc::new(event.clone()));
        }
        let counted = self.group_of(index).filter(|&member| {
            let wanted = self.entries[member].attr.branch_sample_type;
            wanted.contains(BranchSampleType::COUNTERS)
        });
        let counted = counted.take(MAX_BRANCH_COUNTERS);
        let events: Vec<_> = counted.map(|member| self.name(member)).collect();
        let has_counters = !events.is_empty();
        attr.branch_sample_type
            .set(BranchSampleType::COUNTERS, has_counters);
        let width = self.features.counter_width.filter(|_| has_counters);
        let is_only_read = attr.sample_type.contains(SampleType::READ) && attr.sample_period == 0;
        let has_branches = attr.sample_type.contains(SampleType::BRANCH_STACK) && !is_only_read;
        let event = EventInfo {
            name: self.name(index),
            arch: self.features.arch.unwrap_or(Arch::Unknown),
            source: has_branches.then_some(Source::Hardware),
            stack: stack_kind(attr.branch_sample_type),
            counters: width.map(|width| BranchCounters { events, width }),
        };
        Decoder::new(attr, Arc::new(event))
    }

    fn group_of(&self, index: usize) -> Range<usize> {
        let count = self.entries.len();
        match self
            .features
            .groups
            .iter()
            .find(|group| group.contains(&index))
        {
            Some(group) => group.start..group.end.min(count),
            // The features were lost. Only the members of a group can be branch counters, so all
            // events are taken to be one group.
            None if self.features.event_names.is_empty() => 0..count,
            None => index..index + 1,
        }
    }

    fn name(&self, index: usize) -> String {
        let entry = &self.entries[index];
        let listed = self.features.event_names.get(index);
        let given = entry.name.as_ref().or(listed);
        let given = given.or_else(|| self.features.name_of(&entry.attr));
        given.map_or_else(|| entry.attr.event_name(), |name| shortened(name))
    }
}

fn stack_kind(wanted: BranchSampleType) -> StackKind {
    use BranchSampleType as B;
    let some_kinds =
        B::ANY_CALL | B::ANY_RETURN | B::IND_CALL | B::ABORT_TX | B::COND | B::IND_JUMP | B::CALL;
    if wanted.contains(B::CALL_STACK) {
        StackKind::CallStack
    } else if wanted.intersects(B::IN_TX | B::NO_TX)
        || wanted.intersects(some_kinds) && !wanted.contains(B::ANY)
    {
        StackKind::Filtered
    } else {
        StackKind::Consecutive
    }
}
