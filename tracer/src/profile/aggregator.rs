//! Counts samples as they come, without reading any file.

use std::rc::Rc;

use foldhash::HashMap;

use super::resolve::Resolver;
use super::step::Held;
use super::step_table::Counted;
use super::steps::Steps;
use super::{Hit, Profile, Site, Stack, Totals, Weight};
use crate::model::{Event, Mode, Sample, StackKind};
use crate::process::Symbolizer;

type HitKey = (Site, usize, Option<Mode>, bool);
/// A thread name and an event.
type StackOwner = (Option<Rc<str>>, usize);
type Stacks = HashMap<Rc<[Site]>, Weight>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum WantedHits {
    #[default]
    All,
    UntilABranch,
    NoMore,
}

/// Gathers a [`Profile`]. Its memory grows with the distinct branches, never with the samples.
#[derive(Debug, Default)]
pub struct Aggregator {
    steps: Steps,
    hits: HashMap<HitKey, Weight>,
    stacks: Option<HashMap<StackOwner, Stacks>>,
    totals: Totals,
    held: Held,
    wanted_hits: WantedHits,
}

impl Aggregator {
    /// One that counts call stacks too.
    pub fn with_stacks() -> Self {
        Self {
            stacks: Some(HashMap::default()),
            ..Self::default()
        }
    }

    /// A quicker one, whose profile has hits only if it has no edges.
    pub fn for_branches() -> Self {
        Self {
            wanted_hits: WantedHits::UntilABranch,
            ..Self::default()
        }
    }

    /// Counts the event that `symbolizer` has just observed.
    pub fn add(&mut self, event: &Event, symbolizer: &Symbolizer) {
        match event {
            Event::Sample(sample) => self.add_sample(sample, symbolizer),
            Event::Loss(loss) => self.totals.add_loss(loss),
            _ => {}
        }
    }

    /// What has been counted so far. This takes time by the distinct branches, not by the samples.
    pub fn profile(&self, symbolizer: &Symbolizer) -> Profile {
        self.resolve(self.steps.table.entries().to_vec(), symbolizer)
    }

    /// The same at the end of the stream, in less memory.
    pub fn into_profile(mut self, symbolizer: &Symbolizer) -> Profile {
        let steps = std::mem::take(&mut self.steps.table).into_entries();
        self.resolve(steps, symbolizer)
    }

    fn resolve(&self, steps: Vec<Counted>, symbolizer: &Symbolizer) -> Profile {
        let mut profile = Profile {
            totals: self.totals.clone(),
            ..Profile::default()
        };
        Resolver {
            held: &self.held,
            extras: &self.steps.extras,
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
        profile
            .hits
            .sort_unstable_by_key(|hit| (hit.site, hit.event, hit.exact, hit.mode.map(Mode::name)));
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
        profile
    }

    /// Bounds the memory of an endless stream: a table with more than `limit` entries forgets its
    /// coldest, down to half of that. Binaries that no entry is left in are let go.
    pub fn trim(&mut self, limit: usize, symbolizer: &Symbolizer) {
        let mut trimmed = forget_coldest(&mut self.hits, limit);
        let steps = self.steps.table.entries();
        if steps.len() > limit {
            let keep = hottest(steps.iter().map(|it| it.count).collect(), limit / 2);
            self.steps.retain(keep);
            trimmed = true;
        }
        if let Some(stacks) = &mut self.stacks
            && stacks.values().map(Stacks::len).sum::<usize>() > limit
        {
            let each = limit / stacks.len();
            stacks.retain(|_, stacks| {
                forget_coldest(stacks, each);
                !stacks.is_empty()
            });
            trimmed = true;
        }
        if trimmed {
            let mut held = Held::default();
            for Counted { step, .. } in self.steps.table.entries() {
                held.hold(&step.ends().map(|end| self.held.site(end)), symbolizer);
            }
            self.hits
                .keys()
                .for_each(|hit| held.hold(&[hit.0], symbolizer));
            let stacks = self
                .stacks
                .iter()
                .flatten()
                .flat_map(|(_, stacks)| stacks.keys());
            stacks.for_each(|frames| held.hold(frames, symbolizer));
            self.held = held;
        }
    }

    fn add_sample(&mut self, sample: &Sample, symbolizer: &Symbolizer) {
        let event = self.totals.event_index(&sample.event);
        let weight = Weight {
            samples: 1,
            period: sample.period.unwrap_or(1),
        };
        self.totals.events[event].weight += weight;
        self.totals.with_call_stack += u64::from(!sample.call_chain.is_empty());
        self.totals.filtered_stacks += u64::from(sample.event.stack == StackKind::Filtered);
        if sample.event.stack == StackKind::CallStack {
            self.totals.call_stack_mode += 1;
        } else {
            self.steps
                .add(sample, symbolizer, &mut self.totals, &mut self.held);
            if self.wanted_hits == WantedHits::UntilABranch
                && sample.branches.iter().any(|it| !it.flags.is_wrong_path())
            {
                (self.wanted_hits, self.hits) = (WantedHits::NoMore, HashMap::default());
            }
        }
        if self.wanted_hits != WantedHits::NoMore {
            self.add_hit(sample, event, weight, symbolizer);
        }
    }

    fn add_hit(&mut self, sample: &Sample, event: usize, weight: Weight, symbolizer: &Symbolizer) {
        let space = symbolizer.space(sample);
        let ip = sample
            .ip
            .map(|ip| Site::new(space.locate_ip(ip), ip, sample.mode));
        if let Some(site) = ip {
            let hit = self.hits.entry((site, event, sample.mode, sample.exact_ip));
            *hit.or_insert_with(|| {
                self.held.hold(&[site], symbolizer);
                Weight::default()
            }) += weight;
        }
        if let Some(stacks) = &mut self.stacks {
            let site = |(_, within)| Site::new(space.locate(within), within, sample.mode);
            let alone = ip.filter(|_| sample.call_chain.is_empty());
            let frames: Rc<[Site]> = space.frames(sample).map(site).chain(alone).collect();
            let comm = sample
                .task
                .and_then(|task| symbolizer.comm(task))
                .map(Rc::from);
            let stack = stacks.entry((comm, event)).or_default().entry(frames);
            *stack.or_insert_with_key(|frames| {
                self.held.hold(frames, symbolizer);
                Weight::default()
            }) += weight;
        }
    }
}

/// Returns whether the table was over the limit.
fn forget_coldest<K>(table: &mut HashMap<K, Weight>, limit: usize) -> bool {
    let is_over = table.len() > limit;
    if is_over {
        let mut keep = hottest(table.values().map(|it| it.samples).collect(), limit / 2);
        table.retain(|_, weight| keep(weight.samples));
    }
    is_over
}

/// A test that the `count` hottest of these pass, which must not be all.
fn hottest(mut heats: Vec<u64>, count: usize) -> impl FnMut(u64) -> bool {
    let (hotter, &mut threshold, _) = heats.select_nth_unstable_by(count, |a, b| b.cmp(a));
    let mut ties_to_keep = hotter.iter().filter(|&&heat| heat == threshold).count();
    move |heat| {
        let keeps_tie = heat == threshold && ties_to_keep > 0;
        ties_to_keep -= usize::from(keeps_tie);
        keeps_tie || heat > threshold
    }
}
