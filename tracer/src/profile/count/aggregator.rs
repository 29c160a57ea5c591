//! Counts samples as they come, without reading any file.

use std::sync::Arc;

use foldhash::HashMap;

use super::coldest::{among_highest, forget_coldest};
use super::packed_site::RetainedBinaries;
use super::resolve::Resolver;
use super::step_counter::StepCounter;
use super::step_table::StepCount;
use crate::model::{Event, Mode, Sample, StackKind};
use crate::process::Symbolizer;
use crate::profile::{Edge, Hit, Profile, Site, Stack, Totals, Weight};

/// A hit's site, event, mode and exactness.
type HitKey = (Site, usize, Option<Mode>, bool);
/// A thread name and an event.
type StackOwner = (Option<Arc<str>>, usize);
type Stacks = HashMap<Arc<[Site]>, Weight>;

/// Whether to count where samples land. A report of branches needs that only as a fallback, for a
/// recording that turns out to have no branches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum HitCounting {
    #[default]
    Always,
    UntilFirstBranch,
    Stopped,
}

/// Gathers a [`Profile`]. Its memory grows with the distinct branches, never with the samples.
#[derive(Debug, Default)]
pub struct Aggregator {
    steps: StepCounter,
    hits: HashMap<HitKey, Weight>,
    stacks: Option<HashMap<StackOwner, Stacks>>,
    totals: Totals,
    binaries: RetainedBinaries,
    hit_counting: HitCounting,
}

impl Aggregator {
    /// An aggregator that counts call stacks too.
    pub fn with_stacks() -> Self {
        Self {
            stacks: Some(HashMap::default()),
            ..Self::default()
        }
    }

    /// An aggregator of branches alone, which starts small. It suits a caller that has many.
    #[cfg(feature = "store")]
    pub(crate) fn small() -> Self {
        let mut aggregator = Self::default();
        aggregator.steps.table = super::step_table::StepTable::with_room_for(16);
        aggregator.hit_counting = HitCounting::Stopped;
        aggregator
    }

    /// How many entries the table of branches has.
    #[cfg(feature = "store")]
    pub(crate) fn distinct_steps(&self) -> usize {
        self.steps.table.entries().len()
    }

    /// A quicker aggregator, whose profile has hits only if it has no edges.
    pub fn for_branches() -> Self {
        Self {
            hit_counting: HitCounting::UntilFirstBranch,
            ..Self::default()
        }
    }

    /// Counts the event that `symbolizer` has just observed. A sample that
    /// [landed outside the filters](Sample::landed_outside_filters) gives only its branches.
    pub fn add(&mut self, event: &Event, symbolizer: &Symbolizer) {
        match event {
            Event::Sample(sample) => self.add_sample(sample, symbolizer),
            Event::Loss(loss) => self.totals.add_loss(loss),
            _ => {}
        }
    }

    /// The profile of what has been counted so far. The time that this takes grows with the distinct
    /// branches, not with the samples.
    pub fn profile(&self, symbolizer: &Symbolizer) -> Profile {
        self.resolve(self.steps.table.entries().to_vec(), symbolizer)
            .0
    }

    /// Like [`Self::profile`], but needs less memory because it does not copy the counts.
    pub(crate) fn into_profile(self, symbolizer: &Symbolizer) -> Profile {
        self.into_profile_and_repeats(symbolizer).0
    }

    /// Also gives the entries that were dropped because the hardware recorded them twice.
    pub(crate) fn into_profile_and_repeats(
        mut self,
        symbolizer: &Symbolizer,
    ) -> (Profile, Vec<Edge>) {
        let steps = std::mem::take(&mut self.steps.table).into_entries();
        self.resolve(steps, symbolizer)
    }

    fn resolve(&self, steps: Vec<StepCount>, symbolizer: &Symbolizer) -> (Profile, Vec<Edge>) {
        let mut profile = Profile {
            totals: self.totals.clone(),
            binaries: self.binaries.references().collect(),
            ..Profile::default()
        };
        let repeats = Resolver {
            binaries: &self.binaries,
            side_tables: &self.steps.side_tables,
            symbolizer,
        }
        .resolve(steps, &mut profile);
        let hit = |(&(site, event, mode, exact), &weight)| Hit {
            site,
            event,
            mode,
            exact,
            weight,
        };
        profile.hits = self.hits.iter().map(hit).collect();
        profile.hits.sort_unstable_by_key(Hit::order);
        for ((comm, event), stacks) in self.stacks.iter().flatten() {
            profile
                .stacks
                .extend(stacks.iter().map(|(frames, &weight)| Stack {
                    comm: comm.clone(),
                    event: *event,
                    frames: frames.clone(),
                    weight,
                }));
        }
        profile.stacks.sort_unstable_by(|a, b| {
            (&a.comm, &a.frames, a.event).cmp(&(&b.comm, &b.frames, b.event))
        });
        (profile, repeats)
    }

    /// Bounds the memory of an endless stream: a table with more than `limit` entries forgets its
    /// coldest, down to half of that. Binaries in which no entry is left may then be unloaded.
    pub fn trim(&mut self, limit: usize, symbolizer: &Symbolizer) {
        let mut trimmed = forget_coldest(&mut self.hits, limit, |it| it.samples);
        let steps = self.steps.table.entries();
        if steps.len() > limit {
            let keep = among_highest(steps.iter().map(|it| it.count).collect(), limit / 2);
            self.steps.retain(keep);
            trimmed = true;
        }
        if let Some(stacks) = &mut self.stacks
            && stacks.values().map(Stacks::len).sum::<usize>() > limit
        {
            let each = limit / stacks.len();
            stacks.retain(|_, stacks| {
                forget_coldest(stacks, each, |it| it.samples);
                !stacks.is_empty()
            });
            trimmed = true;
        }
        if trimmed {
            let mut binaries = RetainedBinaries::default();
            for StepCount { step, .. } in self.steps.table.entries() {
                binaries.retain(
                    &step.ends().map(|end| self.binaries.unpack(end)),
                    symbolizer,
                );
            }
            self.hits
                .keys()
                .for_each(|hit| binaries.retain(&[hit.0], symbolizer));
            let stacks = self
                .stacks
                .iter()
                .flatten()
                .flat_map(|(_, stacks)| stacks.keys());
            stacks.for_each(|frames| binaries.retain(frames, symbolizer));
            self.binaries = binaries;
        }
    }

    fn add_sample(&mut self, sample: &Sample, symbolizer: &Symbolizer) {
        let event = self.totals.event_index(&sample.event);
        let weight = Weight::of(sample);
        self.totals.events[event].weight += weight;
        self.totals.with_call_stack += u64::from(!sample.call_chain.is_empty());
        self.totals.filtered_stacks += u64::from(sample.event.stack == StackKind::Filtered);
        if sample.event.stack == StackKind::CallStack {
            self.totals.call_stack_mode += 1;
        } else {
            self.steps
                .add(sample, symbolizer, &mut self.totals, &mut self.binaries);
            if self.hit_counting == HitCounting::UntilFirstBranch
                && sample.branches.iter().any(|it| !it.flags.is_wrong_path())
            {
                (self.hit_counting, self.hits) = (HitCounting::Stopped, HashMap::default());
            }
        }
        if !sample.landed_outside_filters && self.hit_counting != HitCounting::Stopped {
            self.add_hit(sample, event, weight, symbolizer);
        }
    }

    fn add_hit(&mut self, sample: &Sample, event: usize, weight: Weight, symbolizer: &Symbolizer) {
        let space = symbolizer.space(sample);
        if let Some(site) = Site::of_sample(sample, &space) {
            let hit = self.hits.entry((site, event, sample.mode, sample.exact_ip));
            *hit.or_insert_with(|| {
                self.binaries.retain(&[site], symbolizer);
                Weight::default()
            }) += weight;
        }
        if let Some(stacks) = &mut self.stacks {
            let frames = Site::stack_of(sample, &space);
            let comm = sample
                .task
                .and_then(|task| symbolizer.comm(task))
                .map(Arc::from);
            let stack = stacks.entry((comm, event)).or_default().entry(frames);
            *stack.or_insert_with_key(|frames| {
                self.binaries.retain(frames, symbolizer);
                Weight::default()
            }) += weight;
        }
    }
}
