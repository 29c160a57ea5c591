//! The samples of each thread in order of time, which a profile does not keep.

use std::sync::Arc;

use foldhash::HashMap;

use crate::model::{Event, EventInfo, Task, Unit};
use crate::process::Symbolizer;
use crate::profile::{Profile, Site, Weight};

/// The nanoseconds between samples, where nothing tells them.
const DEFAULT_INTERVAL: u64 = 1_000_000;
/// What a process is called if its samples have no times.
const SUMS: &str = "Sums, not in order of time";

/// The samples of recordings, one by one. Each takes 32 bytes, besides the distinct call stacks.
#[derive(Default)]
pub(crate) struct Timeline {
    pub(super) tracks: Vec<Track>,
    /// The tracks of the recording that is being read, by thread and event.
    current: HashMap<(Option<Task>, String), usize>,
    /// The samples since the last batch ended, when their recording was not yet known.
    pending: Vec<(Track, Moment)>,
    recording: Option<String>,
    recordings: usize,
    pub(super) stacks: HashMap<Arc<[Site]>, usize>,
}

/// The samples of one event in one thread.
pub(super) struct Track {
    pub(super) recording: usize,
    pub(super) task: Option<Task>,
    pub(super) event: Arc<EventInfo>,
    /// The names at the last sample. Untrusted.
    pub(super) process_name: Option<String>,
    pub(super) thread_name: Option<String>,
    pub(super) moments: Vec<Moment>,
}

pub(super) struct Moment {
    pub(super) time: u64,
    /// The number of its call stack.
    pub(super) stack: usize,
    pub(super) weight: Weight,
}

impl Timeline {
    /// Adds the event that `symbolizer` has just observed.
    pub(crate) fn add(&mut self, event: &Event, symbolizer: &Symbolizer) {
        let Event::Sample(sample) = event else { return };
        let Some(time) = sample.time else { return };
        let name = |task: Option<Task>| Some(symbolizer.comm(task?)?.to_owned());
        let track = Track {
            recording: 0,
            task: sample.task,
            event: sample.event.clone(),
            process_name: name(sample.task.map(|it| Task::leader(it.pid))),
            thread_name: name(sample.task),
            moments: Vec::new(),
        };
        let moment = Moment {
            time: time.0,
            stack: self.number(Site::stack_of(sample, &symbolizer.space(sample))),
            weight: Weight::of(sample),
        };
        self.pending.push((track, moment));
    }

    /// Says which recording the events since the last call came from.
    pub(crate) fn end_batch(&mut self, recording: Option<&str>) {
        if self.recording.as_deref() != recording {
            self.recording = recording.map(String::from);
            self.recordings += 1;
            self.current.clear();
        }
        for (mut latest, moment) in self.pending.drain(..) {
            let key = (latest.task, latest.event.name.clone());
            let index = *self.current.entry(key).or_insert(self.tracks.len());
            latest.recording = self.recordings;
            match self.tracks.get_mut(index) {
                Some(track) => {
                    latest.moments = std::mem::take(&mut track.moments);
                    *track = latest;
                }
                None => self.tracks.push(latest),
            }
            self.tracks[index].moments.push(moment);
        }
    }

    /// Whether it holds every sample of `profile`. It has none of a store, and none without a time.
    pub(crate) fn covers(&self, profile: &Profile) -> bool {
        let samples: usize = self.tracks.iter().map(|it| it.moments.len()).sum();
        samples as u64 == profile.totals.samples()
    }

    /// For samples without times: each distinct stack is one entry, and they lie end to end.
    pub(crate) fn of_sums(profile: &Profile) -> Self {
        let mut timeline = Self::default();
        let mut indices = HashMap::default();
        for stack in &profile.stacks {
            let event = &profile.totals.events[stack.event].info;
            let index = *indices
                .entry((&stack.comm, stack.event))
                .or_insert_with(|| {
                    timeline.tracks.push(Track {
                        recording: 0,
                        task: None,
                        event: event.clone(),
                        process_name: Some(SUMS.into()),
                        thread_name: stack.comm.as_deref().map(String::from),
                        moments: Vec::new(),
                    });
                    timeline.tracks.len() - 1
                });
            // Hosts can sample at different rates, so a stack counts by its part of the period.
            let whole = profile.totals.events[stack.event].weight;
            let part = stack.weight.period as f64 / whole.period.max(1) as f64;
            let weight = Weight {
                samples: ((part * whole.samples as f64).round() as u64).max(1),
                ..stack.weight
            };
            let length = match is_clock(event, weight) {
                true => weight.period,
                false => weight.samples.saturating_mul(DEFAULT_INTERVAL),
            };
            let stack = timeline.number(stack.frames.clone());
            let moments = &mut timeline.tracks[index].moments;
            let time = length.saturating_add(moments.last().map_or(0, |it| it.time));
            moments.push(Moment {
                time,
                stack,
                weight,
            });
        }
        timeline
    }

    fn number(&mut self, frames: Arc<[Site]>) -> usize {
        let next = self.stacks.len();
        *self.stacks.entry(frames).or_insert(next)
    }

    /// The mean period of a clock, or else the median time between two samples of a thread.
    pub(super) fn interval(&self) -> u64 {
        let mut periods = Weight::default();
        let mut gaps = Vec::new();
        for Track { event, moments, .. } in &self.tracks {
            let timed = moments.iter().filter(|it| is_clock(event, it.weight));
            timed.for_each(|it| periods += it.weight);
            gaps.extend(moments.array_windows().map(|[before, after]| {
                after.time.saturating_sub(before.time) / after.weight.samples.max(1)
            }));
        }
        gaps.sort_unstable();
        let median = gaps.get(gaps.len() / 2).copied();
        let interval = periods.period.checked_div(periods.samples).or(median);
        interval.filter(|&it| it != 0).unwrap_or(DEFAULT_INTERVAL)
    }
}

/// A recording without periods gives 1 for each sample, which is not nanoseconds.
pub(super) fn is_clock(event: &EventInfo, weight: Weight) -> bool {
    Unit::of(event) == Unit::Nanoseconds && weight.period > weight.samples
}
