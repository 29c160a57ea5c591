//! How far a profile can be trusted: how much of the time its branches explain, which hot functions
//! have too few branches, and what was lost. `docs/json.md` lists the JSON's keys.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::num::NonZeroU64;

use foldhash::{HashMap, HashSet};
use serde::{Serialize, Serializer};

use super::StackNamer;
use super::cut_stacks::CutStacks;
use crate::model::{CUT_NAME, Quantity, StackKind, StopReason, Unit};
use crate::process::Symbolizer;
use crate::profile::{Measure, Series, Site, TraceEnding, TraceSum, TrustCounts, Weight};

/// A function is named if its early traces stand for at least this share of the profile,
const MIN_SHARE_OF_PROFILE: f64 = 0.01;
/// and for at least this share of the function,
const MIN_SHARE_OF_FUNCTION: f64 = 0.25;
/// and if there are enough of them to rule out chance.
const MIN_EARLY_TRACES: u64 = 5;
/// The text names this many functions. The JSON has all.
const MAX_FUNCTIONS_IN_TEXT: usize = 3;
/// Longer names are cut in the text, so that one C++ name does not fill the screen.
const MAX_NAME_CHARS: usize = 60;
/// Two recordings have different rates if their mean periods differ by more than this factor.
const RATE_TOLERANCE: f64 = 1.25;

/// How far the branches of a capture, or of some recordings, can be trusted. It describes the
/// samples as they were recorded, before any filter of a report. Shares run from 0 to 1.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub(crate) struct Trust {
    /// How the samples divide by whether they have branches. It is unknown if no event records
    /// every taken branch.
    #[serde(flatten)]
    pub shares: Option<BranchShares>,
    /// The hot functions whose look-ahead traces end early, the most affected first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ending_early: Vec<EarlyFunction>,
    /// The call stacks that were cut short, if any were.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cut_stacks: Option<CutStacks>,
    /// The share of the samples that was lost.
    pub lost_share: f64,
    /// How many records of mappings and tasks were lost. The samples in doubt have no names.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lost_records: Option<NonZeroU64>,
    /// Some samples were filtered while they were recorded. They are in none of the shares.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub recorded_with_filters: bool,
    /// Branches of recordings with different sampling rates were added up.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub rates_differ: bool,
    /// A store's hosts sampled at different rates or depths. Their counts of branches were scaled to
    /// one rate, and so are estimates.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub rates_weighted: bool,
}

/// The share of a profile that has branches, and where the rest is. The four add up to 1.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub(crate) struct BranchShares {
    /// What these are shares of: `time` if the event is a clock or counts cycles, else `samples`.
    pub shares_of: &'static str,
    /// The share that has branches.
    pub with_branches: f64,
    /// The share in the kernel that has none.
    pub kernel_without_branches: f64,
    /// The share in user code that has none.
    pub user_without_branches: f64,
    /// The share in guests and hypervisors that has none.
    pub guest_without_branches: f64,
}

/// A hot function whose traces end early. It, and the code that runs after it, have fewer branches
/// in the profile than their time would give them.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub(crate) struct EarlyFunction {
    /// The function that the samples landed in. Untrusted.
    pub function: String,
    /// The path of its binary. Untrusted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub binary: Option<String>,
    /// Its share of the profile.
    pub share: f64,
    /// The share of its traces that ended early.
    pub ended_early: f64,
    /// The mean number of branches in all of its traces.
    pub mean_branches: f64,
    /// The most common reason for an early end, if the recording holds reasons.
    #[serde(
        skip_serializing_if = "Option::is_none",
        serialize_with = "reason_name"
    )]
    pub reason: Option<StopReason>,
}

fn reason_name<S: Serializer>(reason: &Option<StopReason>, out: S) -> Result<S::Ok, S::Error> {
    reason.map(StopReason::name).serialize(out)
}

impl Trust {
    /// Judges the counted samples, besides which `lost` samples were dropped. This reads the symbols
    /// of only those binaries in which many traces ended early.
    pub(crate) fn new(counts: &TrustCounts, lost: u64, symbolizer: &Symbolizer) -> Self {
        let all = counts.series();
        let samples: u64 = all.iter().map(|series| series.all.samples).sum();
        let mut trust = Self {
            lost_share: lost as f64 / samples.saturating_add(lost).max(1) as f64,
            lost_records: NonZeroU64::new(counts.lost_records()),
            recorded_with_filters: all.iter().any(|it| it.event.stack == StackKind::Filtered),
            rates_differ: rates_differ(all),
            cut_stacks: CutStacks::new(counts, symbolizer),
            ..Self::default()
        };
        if let Some(whole) = Whole::of(all) {
            trust.shares = Some(whole.branch_shares());
            trust.ending_early = early_functions(counts, &whole, symbolizer);
        }
        trust
    }

    /// The same in words: at most three lines, which can quote untrusted names.
    pub(crate) fn lines(&self) -> Vec<String> {
        let lost = || format!("{} of the samples were lost", percent(self.lost_share));
        let filtered = match self.shares {
            Some(_) => "that leaves out the recordings that were made with filters",
            None => {
                "the branches were recorded with filters, so the share of the time that they \
                     explain is not known"
            }
        };
        let rates = "the recordings have different rates, so the faster ones weigh more in counts";
        let weighted = "the hosts sampled at different rates, so counts of branches are estimates, \
                        scaled to the highest rate";
        let clauses = [
            self.shares.as_ref().map(BranchShares::describe),
            self.recorded_with_filters.then(|| filtered.into()),
            (self.lost_share > 0.0).then(lost),
            self.rates_differ.then(|| rates.into()),
            self.rates_weighted.then(|| weighted.into()),
        ];
        let first = Vec::from_iter(clauses.into_iter().flatten()).join("; ");
        let first = Some(first).filter(|line| !line.is_empty());
        let cut = self.cut_stacks.as_ref().and_then(|it| {
            let (share, advice) = (percent(it.share), it.advice.as_ref()?);
            Some(format!(
                "{share} of the call stacks end early, as {CUT_NAME}; {advice}"
            ))
        });
        [first, self.early_line(), cut]
            .into_iter()
            .flatten()
            .collect()
    }

    fn early_line(&self) -> Option<String> {
        let shares_of = self.shares.as_ref()?.shares_of;
        let functions = self.ending_early.iter().take(MAX_FUNCTIONS_IN_TEXT);
        let mut items = Vec::from_iter(functions.map(|it| it.describe(shares_of)));
        if let more @ 1.. = self.ending_early.len() - items.len() {
            items.push(format!("and {}", Quantity(more as u64, "more function")));
        }
        let list = (!items.is_empty()).then(|| items.join(", "))?;
        Some(format!(
            "traces end early, so branches are undercounted, in {list}"
        ))
    }
}

impl BranchShares {
    fn describe(&self) -> String {
        let (share, whole) = (percent(self.with_branches), self.shares_of);
        let gaps = [
            (self.kernel_without_branches, "in the kernel"),
            (self.user_without_branches, "in user code"),
            (self.guest_without_branches, "in guests"),
        ];
        // A gap that is too small to have a figure is not worth naming.
        let gaps = gaps.into_iter().filter(|&(share, _)| share >= 0.001);
        let gaps = Vec::from_iter(gaps.map(|(share, at)| format!("{} {at}", percent(share))));
        match gaps.join(" and ") {
            gaps if gaps.is_empty() => format!("branches explain {share} of the {whole}"),
            gaps => format!("branches explain {share} of the {whole}, but not the {gaps}"),
        }
    }
}

impl EarlyFunction {
    fn describe(&self, shares_of: &str) -> String {
        let name = match self.function.char_indices().nth(MAX_NAME_CHARS) {
            Some((end, _)) => format!("{}…", &self.function[..end]),
            None => self.function.clone(),
        };
        format!(
            "{name} ({} of the {shares_of}, {:.1} branches a trace: {})",
            percent(self.share),
            self.mean_branches,
            self.reason
                .map_or("reason not recorded", StopReason::describe)
        )
    }
}

/// A share in percent. Rounding never turns a little into nothing, or nearly all into all.
fn percent(share: f64) -> String {
    match 100.0 * share {
        percent if percent > 0.0 && percent < 0.05 => "under 0.1%".into(),
        percent if (99.95..100.0).contains(&percent) => "over 99.9%".into(),
        percent => format!("{percent:.1}%"),
    }
}

/// Whether the samples of a series hold every taken branch in a row.
fn has_full_stacks(series: &Series) -> bool {
    series.event.source.is_some() && series.event.stack == StackKind::Consecutive
}

/// The samples that shares are taken of.
struct Whole<'a> {
    series: Vec<&'a Series>,
    measure: Measure,
    total: f64,
}

impl<'a> Whole<'a> {
    /// Takes the events that record branches. An event that was recorded once with branches and once
    /// without is taken both times. Any other event, such as a count of cache misses, is left out.
    fn of(all: &'a [Series]) -> Option<Self> {
        let with_branches = all.iter().filter(|it| has_full_stacks(it));
        let names = HashSet::from_iter(with_branches.map(|it| &it.event.name));
        let is_taken = |it: &&Series| {
            has_full_stacks(it) || it.event.source.is_none() && names.contains(&it.event.name)
        };
        let series = Vec::from_iter(all.iter().filter(is_taken));
        let measure = match Measure::for_events(series.iter().map(|it| &*it.event)) {
            Measure::Period if Unit::of(&series.first()?.event).is_time() => Measure::Period,
            _ => Measure::Samples,
        };
        let total = series.iter().map(|it| measure.of(it.all) as f64).sum();
        (total > 0.0).then_some(Self {
            series,
            measure,
            total,
        })
    }

    fn share(&self, weight: Weight) -> f64 {
        self.measure.of(weight) as f64 / self.total
    }

    fn branch_shares(&self) -> BranchShares {
        let share = |part: fn(&Series) -> Weight| {
            let parts = self.series.iter().map(|it| self.measure.of(part(it)));
            parts.map(|part| part as f64).sum::<f64>() / self.total
        };
        BranchShares {
            shares_of: match self.measure {
                Measure::Period => "time",
                Measure::Samples => "samples",
            },
            with_branches: share(|it| it.with_branches),
            kernel_without_branches: share(|it| it.kernel_without_branches),
            user_without_branches: share(|it| it.user_without_branches),
            guest_without_branches: share(|it| it.guest_without_branches),
        }
    }
}

/// Whether one event has branches in several recordings, at clearly different rates.
fn rates_differ(all: &[Series]) -> bool {
    let mut extremes = HashMap::<&str, (f64, f64)>::default();
    for series in all.iter().filter(|it| it.event.source.is_some()) {
        let mean = series.all.period as f64 / series.all.samples as f64;
        let (least, most) = extremes.entry(&series.event.name).or_insert((mean, mean));
        (*least, *most) = (least.min(mean), most.max(mean));
    }
    let mut extremes = extremes.into_values();
    extremes.any(|(least, most)| most > least * RATE_TOLERANCE)
}

/// The traces that started in one function or binary.
#[derive(Default)]
struct Traces {
    all: TraceSum,
    early: Weight,
    early_by_reason: BTreeMap<StopReason, u64>,
}

impl Traces {
    fn add(&mut self, ending: TraceEnding, sum: TraceSum) {
        self.all += sum;
        if let TraceEnding::Early(reason) = ending {
            self.early += sum.weight;
            if let Some(reason) = reason {
                *self.early_by_reason.entry(reason).or_default() += sum.weight.samples;
            }
        }
    }

    fn has_many_early(&self, whole: &Whole) -> bool {
        self.early.samples >= MIN_EARLY_TRACES && whole.share(self.early) >= MIN_SHARE_OF_PROFILE
    }
}

fn early_functions(
    counts: &TrustCounts,
    whole: &Whole,
    symbolizer: &Symbolizer,
) -> Vec<EarlyFunction> {
    let binary_of = |site: Site| site.place().map(|place| place.binary);
    let mut by_binary = HashMap::<_, Traces>::default();
    for ((site, ending), sum) in counts.traces() {
        let traces = by_binary.entry(binary_of(site)).or_default();
        traces.add(ending, sum);
    }
    // No function of the other binaries can qualify, so their symbols need not be read.
    by_binary.retain(|_, traces| traces.has_many_early(whole));

    let mut namer = StackNamer::new(symbolizer, false);
    let mut by_function = BTreeMap::<_, Traces>::new();
    for ((site, ending), sum) in counts.traces() {
        if by_binary.contains_key(&binary_of(site)) {
            let key = (binary_of(site), namer.function_name(site));
            by_function.entry(key).or_default().add(ending, sum);
        }
    }

    let mut functions = Vec::new();
    for ((binary, name), traces) in by_function {
        let share = whole.share(traces.all.weight);
        let ended_early = whole.share(traces.early) / share;
        if traces.has_many_early(whole) && ended_early >= MIN_SHARE_OF_FUNCTION {
            let reasons = traces.early_by_reason.into_iter();
            let most_common = reasons.min_by_key(|&(_, count)| Reverse(count));
            functions.push(EarlyFunction {
                function: name.to_string(),
                binary: binary.map(|id| symbolizer.binary(id).name().into()),
                share,
                ended_early,
                mean_branches: traces.all.branches as f64 / traces.all.weight.samples as f64,
                reason: most_common.map(|(reason, _)| reason),
            });
        }
    }
    functions.sort_by(|a, b| (b.share * b.ended_early).total_cmp(&(a.share * a.ended_early)));
    functions
}
