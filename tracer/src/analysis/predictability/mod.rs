//! Estimates how hard each branch is to predict, from how well its outcome follows from the
//! branches before it. `docs/unpredictable.md` has its accuracy and its limits.

mod model;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::report::End;
use crate::model::BranchKind::{self, Cond, CondCall, CondRet, IndCall, IndJump, Irq};
use crate::model::Executions;
use crate::process::Symbolizer;
use crate::profile::{EdgeId, PathCounts, PathEdge, PathNode, Site, Tally};
use model::Model;

/// A branch gets an estimate only if it ran this often,
pub(crate) const MIN_EXECUTIONS: u64 = 50;
/// and in about this many samples, since the executions of one sample are much alike.
pub(crate) const MIN_SAMPLES: u64 = 10;
/// The rarer targets of an indirect branch share one outcome, which always counts as a miss.
const MAX_TARGETS: usize = 128;
/// Only this many branches of one straight run are scored, which bounds the work on any input.
const MAX_BRANCHES_IN_RUN: usize = 256;
/// A gap in a hardware record can make an indirect branch seem to fall through, but no more often
/// than once in this many executions.
const GAP_RARITY: u64 = 20;

/// The estimates for the conditional and indirect branches that ran often enough.
#[derive(Clone, Debug, Default)]
pub(crate) struct Predictability {
    /// In order of site.
    estimates: Vec<Estimate>,
    /// How many more such branches there are, whose evidence is too thin.
    pub left_out: u64,
}

/// How hard one branch instruction is to predict. The fields are the keys of its JSON.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub(crate) struct Estimate {
    /// Where it is.
    #[serde(skip)]
    pub site: Site,
    /// Its kind, if the hardware or the binary gives it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<&'static str>,
    /// How often it ran, taken or not, after another branch of the same sample.
    pub executions: u64,
    /// How often a conditional branch was taken, out of those times.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub taken_rate: Option<f64>,
    /// How many of those times a predictor would have been wrong.
    pub estimated_misses: u64,
    /// That, out of the executions.
    pub estimated_miss_rate: f64,
    /// The mispredictions that hardware counted. It sees only those where the branch was taken.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mispredicts: Option<u64>,
    /// An estimate of all its executions, seen or not.
    #[serde(skip)]
    all_executions: Executions,
}

/// A row of the report: an estimate, with its place described.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub(crate) struct EstimateRow {
    /// The branch instruction.
    pub from: End,
    /// Its figures.
    #[serde(flatten)]
    pub estimate: Estimate,
    /// Its part of the estimated misses of all rows, corrected for sampling by time where the samples
    /// allow that.
    pub share: f64,
}

impl Predictability {
    /// Scores every branch of `counts`.
    pub(crate) fn new(counts: &PathCounts) -> Self {
        let (edges, trees) = (counts.edges(), counts.trees());
        let mut branches = BTreeMap::<Site, BranchSite>::new();
        for (edge, id) in edges.iter().zip(0..).filter(|it| it.0.kind != Some(Irq)) {
            branches.entry(edge.from).or_default().edges.push(id);
        }
        for (last, path) in &trees {
            let start = edges[*last as usize].to;
            let ends = path.next.iter().map(|it| edges[it.0 as usize].from);
            let passed = branches.range_mut(start..=ends.fold(start, Site::max));
            for (_, branch) in passed.take(MAX_BRANCHES_IN_RUN) {
                branch.paths.push(path);
            }
        }
        let mut all = Self::default();
        for (site, branch) in branches {
            let runs = branch.runs(site, edges);
            let Some(choice) = branch.choice(site, &runs, counts) else {
                continue;
            };
            match runs.executions(choice) >= MIN_EXECUTIONS && runs.samples >= MIN_SAMPLES {
                true => all
                    .estimates
                    .push(branch.estimate(site, choice, &runs, counts)),
                false => all.left_out += 1,
            }
        }
        all
    }

    /// The estimate for the branch instruction at `site`.
    pub(crate) fn at(&self, site: Site) -> Option<&Estimate> {
        let index = self.estimates.binary_search_by_key(&site, |it| it.site);
        Some(&self.estimates[index.ok()?])
    }

    /// The rows, with the most estimated misses first, and with source lines if `lines`.
    pub(crate) fn rows(
        &self,
        symbolizer: &Symbolizer,
        lines: bool,
    ) -> impl ExactSizeIterator<Item = EstimateRow> {
        let corrected = self.estimates.iter().map(|it| {
            let executions = it.all_executions.get()?;
            Some(executions * it.estimated_miss_rate)
        });
        let seen = || Vec::from_iter(self.estimates.iter().map(|it| it.estimated_misses as f64));
        let misses = Option::<Vec<_>>::from_iter(corrected).unwrap_or_else(seen);
        let total = misses.iter().sum::<f64>().max(1.0);
        let mut ranking = Vec::from_iter(misses.into_iter().zip(self.estimates.iter().copied()));
        // The bits of a positive float are in the order of its value.
        ranking.sort_by_key(|(misses, it)| Reverse((misses.to_bits(), it.executions)));
        ranking
            .into_iter()
            .map(move |(misses, estimate)| EstimateRow {
                from: End::of(symbolizer, estimate.site, lines),
                share: misses / total,
                estimate,
            })
    }
}

/// What a predictor has to guess of a branch.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Choice {
    Direction,
    Target,
}

/// One branch instruction.
#[derive(Default)]
struct BranchSite<'a> {
    /// The edges that leave it.
    edges: Vec<EdgeId>,
    /// The paths after which control can run straight to it.
    paths: Vec<&'a PathNode>,
}

/// How often control reached a branch.
#[derive(Default)]
struct Runs {
    taken: u64,
    passed: u64,
    /// An estimate of the executions that both stand for.
    estimated: Executions,
    /// A sample counts once for each way in which it ran through the branch.
    samples: u64,
}

impl Runs {
    fn executions(&self, choice: Choice) -> u64 {
        match choice {
            Choice::Direction => self.taken + self.passed,
            Choice::Target => self.taken,
        }
    }
}

/// Whether the branch at `site` was taken, given the next taken branch of a run that starts at or
/// before it. `None` if it did not run.
fn was_taken(site: Site, next: &PathEdge) -> Option<bool> {
    let has_run = next.from > site || next.from == site && next.kind != Some(Irq);
    has_run.then_some(next.from == site)
}

impl BranchSite<'_> {
    fn runs(&self, site: Site, edges: &[PathEdge]) -> Runs {
        let mut runs = Runs::default();
        for (edge, next) in self.paths.iter().flat_map(|path| &path.next) {
            match was_taken(site, &edges[*edge as usize]) {
                Some(true) => runs.taken += next.count,
                Some(false) => runs.passed += next.count,
                None => continue,
            }
            runs.estimated += next.estimated;
            runs.samples += u64::from(next.samples);
        }
        runs
    }

    fn kind(&self, edges: &[PathEdge]) -> Option<BranchKind> {
        self.edges.iter().find_map(|&id| edges[id as usize].kind)
    }

    /// `None` if there is nothing to guess. A branch of unknown kind goes by how it behaved.
    fn choice(&self, site: Site, runs: &Runs, counts: &PathCounts) -> Option<Choice> {
        match self.kind(counts.edges()) {
            Some(Cond | CondCall | CondRet) => Some(Choice::Direction),
            Some(IndCall | IndJump) => Some(Choice::Target),
            Some(_) => None,
            None if self.edges.len() > 1 && runs.passed * GAP_RARITY <= runs.taken => {
                (!counts.behaves_as_return(site)).then_some(Choice::Target)
            }
            None => (runs.passed != 0).then_some(Choice::Direction),
        }
    }

    fn estimate(&self, site: Site, choice: Choice, runs: &Runs, counts: &PathCounts) -> Estimate {
        let edges = counts.edges();
        let edge = |id: EdgeId| &edges[id as usize];
        let scores = match choice {
            Choice::Direction => Model {
                outcomes: 2,
                outcome_before: |next| was_taken(site, edge(next)).map(usize::from),
            }
            .misses(&self.paths),
            Choice::Target => self.target_scores(edges),
        };
        let mut misses: f64 = scores.iter().map(|it| it.misses).sum();
        if let Some(foreseen) = counts
            .foreseen_loop_ends(site)
            .filter(|_| choice == Choice::Direction)
        {
            // A run of another length is missed where it ends, or where the usual one would have.
            misses = misses.min(2.0 * (1.0 - foreseen) * runs.passed as f64);
        }
        let rate = misses / scores.iter().map(|it| it.executions).sum::<f64>();
        let executions = runs.executions(choice);
        let tally: Tally = self.edges.iter().map(|&id| edge(id).tally).sum();
        Estimate {
            site,
            kind: self.kind(edges).map(BranchKind::name),
            executions,
            taken_rate: (choice == Choice::Direction)
                .then(|| runs.taken as f64 / executions as f64),
            estimated_misses: (rate * executions as f64).round() as u64,
            estimated_miss_rate: rate,
            mispredicts: tally.mispredict_rate().map(|_| tally.mispredicted),
            all_executions: runs.estimated,
        }
    }

    fn target_scores(&self, edges: &[PathEdge]) -> Vec<model::Score> {
        let mut ranking = self.edges.clone();
        ranking.sort_by_key(|&id| Reverse(edges[id as usize].tally.count));
        let ranks = (0..).map(|rank: usize| rank.min(MAX_TARGETS));
        let outcomes = foldhash::HashMap::from_iter(ranking.into_iter().zip(ranks));
        let model = Model {
            outcomes: outcomes.len().min(MAX_TARGETS + 1),
            outcome_before: |next| outcomes.get(&next).copied(),
        };
        let mut scores = model.misses(&self.paths);
        if let Some(rare) = scores.get_mut(MAX_TARGETS) {
            rare.misses = rare.executions;
        }
        scores
    }
}
