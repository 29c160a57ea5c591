//! Adds samples up by their binary, thread or privilege mode. `docs/json.md` lists the JSON's keys.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashMap;
use serde::Serialize;

use crate::binary::BinaryId;
use crate::model::{Event, EventInfo, Mode, Sample, Task};
use crate::process::{Place, Symbolizer};
use crate::profile::{Profile, Weight};

/// What the samples of one row have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub(crate) enum Grouping {
    /// The executable, library or kernel that they landed in.
    Binary,
    /// The thread that was running.
    Thread,
    /// The privilege mode.
    Mode,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Group {
    Binary(BinaryId),
    Thread(Task),
    Mode(Mode),
    Unknown,
}

/// The samples of one event in one group. The group's keys are left out where the samples do not
/// tell it.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub(crate) struct GroupRow {
    /// How many samples there are.
    pub count: u64,
    /// Their part of the event's total period, from 0 to 1.
    pub share: f64,
    /// The event's name. Untrusted.
    pub event: String,
    /// The binary's path. Untrusted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub binary: Option<String>,
    /// What tells it from other builds of the same name, if there are any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub build: Option<String>,
    /// Its path with that mark, as text shows it. Untrusted.
    #[serde(skip)]
    pub marked_binary: Option<String>,
    /// The thread's process.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pid: Option<i32>,
    /// The thread.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tid: Option<i32>,
    /// The thread's name at its last sample. Untrusted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub comm: Option<String>,
    /// The privilege mode.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<&'static str>,
}

/// Counts samples by a [`Grouping`].
#[derive(Debug)]
pub(crate) struct GroupCounts {
    grouping: Grouping,
    events: Vec<EventGroups>,
}

#[derive(Debug)]
struct EventGroups {
    event: Arc<EventInfo>,
    /// Each group's samples, and the name of its binary or thread.
    groups: HashMap<Group, (Weight, Option<String>)>,
}

impl GroupCounts {
    /// Counts that are still empty.
    pub(crate) fn new(grouping: Grouping) -> Self {
        let events = Vec::new();
        Self { grouping, events }
    }

    /// Counts the event that `symbolizer` has just observed.
    pub(crate) fn add(&mut self, event: &Event, symbolizer: &Symbolizer) {
        let Event::Sample(
            sample @ Sample {
                landed_outside_filters: false,
                ..
            },
        ) = event
        else {
            return;
        };
        let found = match self.grouping {
            Grouping::Binary => sample.ip.and_then(|ip| {
                let binary = symbolizer.space(sample).locate_ip(ip).ok()?.binary;
                Some((
                    Group::Binary(binary),
                    Some(symbolizer.binary(binary).name()),
                ))
            }),
            Grouping::Thread => sample
                .task
                .map(|it| (Group::Thread(it), symbolizer.comm(it))),
            Grouping::Mode => sample.mode.map(|mode| (Group::Mode(mode), None)),
        };
        let (group, name) = found.unwrap_or((Group::Unknown, None));
        let (weight, known_name) = self.groups_of(&sample.event).entry(group).or_default();
        *weight += Weight::of(sample);
        if name.is_some() && known_name.as_deref() != name {
            *known_name = name.map(str::to_owned);
        }
    }

    /// Counts the samples of a profile. It does not know their threads.
    pub(crate) fn add_hits(&mut self, profile: &Profile, symbolizer: &Symbolizer) {
        for hit in &profile.hits {
            let (group, name) = match (self.grouping, hit.site.place(), hit.mode) {
                (Grouping::Binary, Some(Place { binary, .. }), _) => (
                    Group::Binary(binary),
                    Some(symbolizer.binary(binary).name()),
                ),
                (Grouping::Mode, _, Some(mode)) => (Group::Mode(mode), None),
                _ => (Group::Unknown, None),
            };
            let groups = self.groups_of(&profile.totals.events[hit.event].info);
            let new = || (Weight::default(), name.map(str::to_owned));
            groups.entry(group).or_insert_with(new).0 += hit.weight;
        }
    }

    fn groups_of(
        &mut self,
        event: &Arc<EventInfo>,
    ) -> &mut HashMap<Group, (Weight, Option<String>)> {
        let known = self
            .events
            .iter()
            .position(|it| it.event.name == event.name);
        let index = known.unwrap_or_else(|| {
            let (event, groups) = (event.clone(), HashMap::default());
            self.events.push(EventGroups { event, groups });
            self.events.len() - 1
        });
        &mut self.events[index].groups
    }

    /// For each event, its rows with the largest share first.
    pub(crate) fn rows(&self, symbolizer: &Symbolizer) -> Vec<Vec<GroupRow>> {
        self.events.iter().map(|it| it.rows(symbolizer)).collect()
    }
}

impl EventGroups {
    fn rows(&self, symbolizer: &Symbolizer) -> Vec<GroupRow> {
        let whole: f64 = self.groups.values().map(|it| it.0.period as f64).sum();
        let mut rows = Vec::new();
        for (group, (weight, name)) in &self.groups {
            let mut row = GroupRow {
                count: weight.samples,
                share: weight.period as f64 / whole.max(1.0),
                event: self.event.name.clone(),
                ..GroupRow::default()
            };
            match group {
                Group::Binary(id) => {
                    let binary = symbolizer.binary(*id);
                    row.marked_binary = name.clone().map(|it| it + &binary.build_mark());
                    (row.binary, row.build) = (name.clone(), binary.build());
                }
                Group::Thread(task) => {
                    (row.pid, row.tid) = (Some(task.pid.0), Some(task.tid.0));
                    row.comm = name.clone();
                }
                Group::Mode(mode) => row.mode = Some(mode.name()),
                Group::Unknown => {}
            }
            rows.push(row);
        }
        // The bits of a positive float are in the order of its value.
        rows.sort_by_cached_key(|it| {
            let heat = Reverse((it.share.to_bits(), it.count));
            (heat, it.pid, it.tid, it.mode, it.marked_binary.clone())
        });
        rows
    }
}
