//! One function's code as basic blocks, each with the ways out of it.

use std::cmp::Reverse;

use serde::Serialize;

use super::builder::RunBuilder;
use super::functions::{Directory, Link};
use super::graph::Graph;
use super::parts;
use super::source::{self, Source};
use super::table::some;
use crate::analysis::Hex;
use crate::analysis::annotate::{FlowKind, Instruction, Listing, OwnLines};
use crate::analysis::slow_loads::SlowLoads;
use crate::model::BranchKind::{Call, CondCall, CondRet, IndCall, Ret};

/// A function of at most this many instructions is held whole. Of a larger one, the page holds only
/// the blocks that ran or that a branch led to,
const MAX_WHOLE: usize = 400;
/// and those of at most this many instructions that a block which ran jumps over.
const MAX_SKIPPED: usize = 8;

#[derive(Serialize)]
pub(super) struct Code {
    /// In order of address.
    blocks: Vec<Block>,
    hottest: usize,
    /// The samples that landed in the function.
    samples: u64,
    /// Every block that ran is in one of these. The hottest comes first.
    graphs: Vec<Graph>,
}

#[derive(Serialize)]
struct Block {
    at: Hex,
    /// How many instructions it has.
    length: usize,
    /// Those instructions, if the page holds them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    lines: Vec<Line>,
    #[serde(skip_serializing_if = "Option::is_none")]
    count: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    samples: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    heat: Option<f32>,
    /// Most often first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    exits: Vec<Exit>,
}

#[derive(Serialize)]
struct Line {
    at: Hex,
    text: String,
    /// Where the source line changes.
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<Source>,
    #[serde(skip_serializing_if = "Option::is_none")]
    samples: Option<u64>,
    /// The kernel's patch of it, or else the data that it loads or stores, as a comment.
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<String>,
    /// The target of a direct branch.
    #[serde(skip_serializing_if = "Option::is_none")]
    to: Option<Link>,
    #[serde(skip_serializing_if = "Option::is_none")]
    taken_rate: Option<f32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    mispredict_rate: Option<f32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    estimated_miss_rate: Option<f32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    mean_cycles: Option<f32>,
    /// The figures of a load, in words.
    #[serde(skip_serializing_if = "Option::is_none")]
    load: Option<String>,
}

/// Where control went from the end of a block, how, and how often if the profile can tell.
#[derive(Serialize)]
struct Exit(Link, Way, Option<u64>);

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
enum Way {
    Jump,
    Fall,
    Call,
    AfterCall,
    Return,
}

impl Code {
    pub(super) fn new(listing: &Listing, own_lines: &OwnLines, run: &mut RunBuilder) -> Self {
        let heats = heats(listing);
        let mut exits = exits(listing, &heats, &mut run.directory);
        let mut is_held = vec![listing.instructions.len() <= MAX_WHOLE; listing.blocks.len()];
        let targets = run.page.profile.edges.iter().filter_map(|it| it.to.place());
        for index in targets.filter_map(|it| listing.index_of(it)).chain([0]) {
            is_held[listing.instructions[index].block] = true;
        }
        let mut sources = source::of_listing(listing, own_lines);
        let blocks = listing.blocks.iter().enumerate().map(|(number, block)| {
            let instructions = &listing.instructions[block.instructions.clone()];
            let is_skipped = number > 0 && heats[number - 1].is_some();
            let is_held = is_held[number]
                || heats[number].is_some()
                || is_skipped && instructions.len() <= MAX_SKIPPED;
            let first = &instructions[0];
            let held = block.instructions.clone().filter(|_| is_held);
            let line = |at: usize| Line::new(&listing.instructions[at], sources[at].take(), run);
            Block {
                lines: held.map(line).collect(),
                at: run.directory.link(first.place.into()).1,
                length: instructions.len(),
                count: first.count.and_then(some),
                samples: some(block.samples),
                heat: heats[number].map(|it| it as f32),
                exits: std::mem::take(&mut exits[number]),
            }
        });
        let parts = parts::split(&heats, &listing.flows).into_iter();
        Self {
            blocks: blocks.collect(),
            hottest: listing.instructions[listing.hottest()].block,
            samples: listing.samples.0,
            graphs: parts.map(|it| Graph::new(&it, &listing.flows)).collect(),
        }
    }

    /// How many instructions the page holds.
    pub(super) fn instructions(&self) -> usize {
        self.blocks.iter().map(|block| block.lines.len()).sum()
    }
}

impl Line {
    fn new(it: &Instruction, source: Option<Source>, run: &mut RunBuilder) -> Self {
        let (branch, short) = (it.branch.as_ref(), |figure: f64| figure as f32);
        let estimate = run.estimates.at(it.place.into());
        let load =
            (SlowLoads::new(&run.counts.accesses).ok()).and_then(|all| all.at(it.place.into()));
        let to = branch.and_then(|it| it.to.as_ref());
        Self {
            at: run.directory.link(it.place.into()).1,
            text: it.text.clone(),
            source,
            samples: some(it.samples),
            data: (it
                .patched
                .as_ref()
                .map(|it| format!("; patched: runs as {it}")))
            .or_else(|| Some(format!("; {}", it.data.as_ref()?))),
            to: to.map(|to| run.directory.link(to.site)),
            taken_rate: branch.and_then(|it| it.taken_rate).map(short),
            mispredict_rate: branch.and_then(|it| it.mispredict_rate).map(short),
            estimated_miss_rate: estimate.map(|it| short(it.estimated_miss_rate)),
            mean_cycles: branch.and_then(|it| it.mean_cycles).map(short),
            load: load.map(|it| it.to_string()),
        }
    }
}

/// For each block, its heat if it ran.
fn heats(listing: &Listing) -> Vec<Option<f64>> {
    let heats = listing.blocks.iter().map(|block| {
        let instructions = listing.instructions[block.instructions.clone()].iter();
        let ran = instructions.filter(|it| it.ran());
        ran.map(|it| it.heat).reduce(f64::max)
    });
    heats.collect()
}

/// For each block, the flows that leave it, and the branches that leave the function.
fn exits(listing: &Listing, heats: &[Option<f64>], directory: &mut Directory) -> Vec<Vec<Exit>> {
    let mut exits = Vec::from_iter(listing.blocks.iter().map(|_| Vec::new()));
    let last = |block: usize| &listing.instructions[listing.blocks[block].instructions.end - 1];
    for flow in &listing.flows {
        if flow.count != Some(0) && heats[flow.from].is_some() {
            let to = &listing.instructions[listing.blocks[flow.to].instructions.start];
            let way = match flow.kind {
                FlowKind::Taken => Way::Jump,
                FlowKind::FallThrough => Way::Fall,
                FlowKind::AfterCall => Way::AfterCall,
            };
            exits[flow.from].push(Exit(directory.link(to.place.into()), way, flow.count));
        }
    }
    for (block, exits) in exits.iter_mut().enumerate() {
        if let Some(branch) = &last(block).branch {
            let way = match branch.kind {
                Call | IndCall | CondCall => Way::Call,
                Ret | CondRet => Way::Return,
                _ => Way::Jump,
            };
            let direct = branch.to.as_ref().zip(branch.taken.and_then(some));
            let indirect = branch.targets.iter().map(|it| (&it.to, it.count));
            for (to, count) in direct.into_iter().chain(indirect) {
                let is_inside = to
                    .site
                    .place()
                    .is_some_and(|it| listing.function.contains(it));
                if !(is_inside && matches!(way, Way::Jump)) {
                    exits.push(Exit(directory.link(to.site), way, Some(count)));
                }
            }
        }
        exits.sort_by_key(|exit| Reverse(exit.2));
    }
    exits
}
