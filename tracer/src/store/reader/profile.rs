//! Makes a profile of the sums, with the binaries of a symbolizer.

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Result, ensure};
use foldhash::HashSet;

use super::binaries::StoredBinaries;
use super::names::{BinaryName, Sampling, SamplingNumber};
use super::sums::{SampleKey, StoredSite, TOO_MUCH};
use super::weights::Weights;
use super::{StoredCounts, generated};
use crate::binary::{BinaryId, BinaryRef};
use crate::model::{Arch, EventInfo, FileOffset, RuntimeAddr, StackKind};
use crate::process::Symbolizer;
use crate::profile::{Block, Edge, Hit, Profile, SampleGroup, Site, Stack, TraceSum, TrustCounts};
use crate::store::format::values::{self, IMPOSSIBLE};

/// The profile of a selection from stores.
#[non_exhaustive]
pub(crate) struct StoredProfile {
    /// The counts. Each sample has a [`Stack`], if only of one frame.
    pub profile: Profile,
    /// The counts that [`Trust`](crate::analysis::Trust) is made from.
    pub trust_counts: TrustCounts,
    /// From the start of the first window to the end of the last, if the rows say.
    pub span: Option<Range<SystemTime>>,
    /// Hosts sampled at different rates or depths, so the counts of branches are scaled estimates.
    pub is_weighted: bool,
    /// The most that one sample adds to the count of one branch, if the rows say.
    pub most_from_one_sample: Option<f64>,
}

/// What the offsets of one of the rows' binaries count in.
#[derive(Clone, Copy)]
enum Base {
    Binary(BinaryId),
    Bare(fn(RuntimeAddr) -> Site),
}

struct Builder {
    bases: Vec<Base>,
    /// By the number of the sampling.
    events: Vec<Arc<EventInfo>>,
    profile: Profile,
    trust_counts: TrustCounts,
}

impl StoredCounts {
    /// `symbolizer` learns of the binaries, and of where the stores keep their files.
    pub(crate) fn to_profile(&self, symbolizer: &mut Symbolizer) -> Result<StoredProfile> {
        // A merged store can lie within the store that it was made from, and use its binaries.
        let parents = self.stores.iter().filter_map(|store| store.parent());
        for store in self.stores.iter().cloned().chain(parents) {
            symbolizer.add_source(Rc::new(StoredBinaries::new(store)));
        }
        let sums = &self.sums;
        let with_branches = HashSet::from_iter(sums.edges.keys().map(|it| it.sampling));
        let weights = Weights::new(&self.names.samplings, &with_branches);
        let largest_sum = sums.magnitude.counts as f64 * weights.largest;
        ensure!(largest_sum < i64::MAX as f64, TOO_MUCH);

        let mut builder = Builder {
            bases: adopt(&self.names.binaries, symbolizer),
            events: events(&self.names.samplings),
            profile: Profile::default(),
            trust_counts: TrustCounts::default(),
        };
        builder.expect_branches(self, symbolizer);
        let sampled = sums.samples.keys().map(|it| it.sampling);
        builder.list_events(sampled.chain(with_branches));
        for (key, &tally) in &sums.edges {
            let tally = weights.scale(key.sampling, tally);
            if key.is_repeat {
                builder.profile.totals.repeated += tally.count;
            } else {
                builder.profile.totals.branches += tally;
                builder.profile.edges.push(Edge {
                    from: builder.site(key.from),
                    to: builder.site(key.to),
                    kind: key.kind,
                    tally,
                });
            }
        }
        builder.profile.edges.retain(|it| it.tally.count != 0);
        // Where rows disagree on a branch's kind, the order of a hash table must not decide.
        builder.profile.edges.sort_unstable_by_key(|it| it.kind);
        for (key, &tally) in sums.blocks.iter().filter(|it| it.1.count != 0) {
            if let Site::Code(binary, start) = builder.site(key.start) {
                builder.profile.blocks.push(Block {
                    binary,
                    start,
                    end: FileOffset(key.end),
                    tally: weights.scale(key.sampling, tally),
                    counters: Vec::new(),
                });
            }
        }
        for (key, &sum) in sums.samples.iter().filter(|it| it.1.weight.samples != 0) {
            builder.add_samples(key, sum, symbolizer);
        }
        let (totals, windows) = (&mut builder.profile.totals, sums.windows);
        (totals.lost_samples, totals.throttled) = (windows.lost, windows.throttled);
        totals.lost_sideband = windows.lost_records;
        totals.branches.wrong_path += windows.only_wrong_path;
        let impossible = IMPOSSIBLE
            .map(|it| it.1)
            .into_iter()
            .zip(windows.impossible);
        totals.impossible = impossible.filter(|it| it.1 != 0).collect();
        builder.trust_counts.add_lost_records(windows.lost_records);
        for base in &builder.bases {
            if let Base::Binary(id) = *base {
                builder
                    .profile
                    .binaries
                    .insert(id, symbolizer.binary(id).to_ref());
            }
        }
        builder.profile.sort_and_combine();
        Ok(StoredProfile {
            profile: builder.profile,
            trust_counts: builder.trust_counts,
            span: sums.span.clone().map(|it| it.start.into()..it.end.into()),
            is_weighted: weights.largest > 1.0,
            most_from_one_sample: weights.most_from_one_sample,
        })
    }
}

/// A build that has several paths is named by the first of them in the alphabet.
fn adopt(names: &[BinaryName], symbolizer: &mut Symbolizer) -> Vec<Base> {
    let mut bases = vec![Base::Bare(Site::Unmapped); names.len()];
    let mut sorted = Vec::from_iter(names.iter().zip(&mut bases));
    sorted.sort_unstable_by_key(|it| it.0);
    let (mut functions, files): (Vec<_>, Vec<_>) =
        sorted.into_iter().partition(|it| it.0.function.is_some());
    for same in functions.chunk_by_mut(|a, b| (&a.0.path, &a.0.id) == (&b.0.path, &b.0.id)) {
        let path = same[0].0.path.as_deref().unwrap_or_default();
        let own = Vec::from_iter(same.iter().filter_map(|it| it.0.function.as_ref()));
        for (binary, (_, base)) in generated::adopt(path, &own, symbolizer)
            .into_iter()
            .zip(same)
        {
            **base = Base::Binary(binary);
        }
    }
    for (BinaryName { path, id, .. }, base) in files {
        *base = match path.as_deref().or(id.as_deref()) {
            None => Base::Bare(Site::Unmapped),
            Some(values::GUEST) => Base::Bare(Site::Guest),
            Some(values::HYPERVISOR) => Base::Bare(Site::Hypervisor),
            Some(path) => Base::Binary(symbolizer.adopt(&BinaryRef::stored(path, id.as_deref()))),
        };
    }
    bases
}

/// Samplings that differ only in a rate that is weighted for share one event.
fn events(samplings: &[Sampling]) -> Vec<Arc<EventInfo>> {
    let mut shared = foldhash::HashMap::default();
    let event = |it: &Sampling| {
        let key = (it.event.clone(), it.source, it.stack, it.counts_events);
        let new = || {
            Arc::new(EventInfo {
                name: it.event.to_string(),
                arch: Arch::Unknown,
                source: it.source,
                stack: it.stack_kind(),
                counters: None,
            })
        };
        shared.entry(key).or_insert_with(new).clone()
    };
    samplings.iter().map(event).collect()
}

impl Builder {
    fn site(&self, (binary, offset): StoredSite) -> Site {
        match self.bases[binary.0 as usize] {
            Base::Binary(id) => Site::Code(id, FileOffset(offset)),
            Base::Bare(site) => site(RuntimeAddr(offset)),
        }
    }

    /// Rows without a digest may be of other code than the file that is stored under their ID.
    fn expect_branches(&self, counts: &StoredCounts, symbolizer: &Symbolizer) {
        let mut branches = foldhash::HashMap::<_, Vec<_>>::default();
        for (key, _) in counts.sums.edges.iter().filter(|it| it.1.aborts == 0) {
            if let Site::Code(binary, from) = self.site(key.from)
                && key.from.0 == key.to.0
                && symbolizer.binary(binary).lacks_digest()
            {
                let target = FileOffset(key.to.1);
                branches.entry(binary).or_default().push([from, target]);
            }
        }
        for (binary, branches) in branches {
            symbolizer.binary(binary).expect_branches(branches);
        }
    }

    /// Gives the profile its events, in an order that does not depend on the order of reading.
    fn list_events(&mut self, samplings: impl Iterator<Item = SamplingNumber>) {
        let samplings = HashSet::from_iter(samplings);
        let mut events = Vec::from_iter(samplings.iter().map(|it| &self.events[it.0 as usize]));
        events.sort_by_key(|it| (&it.name, it.source.map(|source| source.name())));
        for event in events {
            self.profile.totals.event_index(event);
        }
    }

    fn add_samples(&mut self, key: &SampleKey, sum: TraceSum, symbolizer: &Symbolizer) {
        let (info, weight) = (&self.events[key.sampling.0 as usize], sum.weight);
        let site = key.site.map(|site| self.site(site));
        let only_frame = site.filter(|_| key.frames.is_empty());
        let frames = key.frames.iter().map(|&site| self.site(site));
        let mut frames = Vec::from_iter(frames.chain(only_frame));
        if !key.frames.is_empty() {
            // Older agents followed frame pointers, and did not mark where those failed.
            let is_broken = match frames[..] {
                [Site::Code(binary, offset)] => !symbolizer.binary(binary).is_at_entry(offset),
                [Site::Code(..), .., Site::Unmapped(_)] => true,
                _ => false,
            };
            if is_broken && frames.last() != Some(&Site::CUT) {
                frames.push(Site::CUT);
            }
            self.trust_counts.add_stacks(&frames, weight.samples);
        }
        let totals = &mut self.profile.totals;
        let event = totals.event_index(info);
        let all_if = |condition: bool| weight.samples * u64::from(condition);
        totals.events[event].weight += weight;
        totals.with_call_stack += all_if(!key.frames.is_empty());
        totals.filtered_stacks += all_if(info.stack == StackKind::Filtered);
        totals.call_stack_mode += all_if(info.stack == StackKind::CallStack);
        self.profile.hits.extend(site.map(|site| Hit {
            site,
            event,
            mode: key.mode,
            exact: key.is_exact,
            weight,
        }));
        self.profile.stacks.push(Stack {
            comm: key.thread.as_deref().map(Arc::from),
            event,
            frames: frames.into(),
            weight,
        });
        self.trust_counts.add_group(&SampleGroup {
            event: info,
            site,
            mode: key.mode,
            has_branches: key.has_branches,
            stop: key.stop,
            sum,
        });
    }
}
