//! The model of an annotated function. The fields of an [`Instruction`] are the keys of its JSON,
//! and what is not known is left out.

use std::cmp::Reverse;
use std::ops::Range;

use anyhow::{Context, Result, ensure};
use serde::{Serialize, Serializer};

use super::{Flow, Function, OwnLines, Sources, flow};
use crate::analysis::report::{End, Target};
use crate::analysis::{Hex, Location};
use crate::datatypes::{Access, DataTypes};
use crate::isa::{Decoded, FlowGraph, disassemble};
use crate::model::{BranchKind, FileOffset, Quantity};
use crate::process::{Place, Symbolizer};
use crate::profile::{Block, Coverage, Profile, Tally};

/// The most code that one listing holds.
const MAX_BYTES: u64 = 1 << 20;

/// A function's instructions and basic blocks, and how control passed between those.
#[derive(Clone, Debug)]
pub(crate) struct Listing {
    /// Where it is.
    pub function: Function,
    /// Its start, described.
    pub name: Location,
    /// In order of address. There is at least one.
    pub instructions: Vec<Instruction>,
    /// In order of address. Each instruction is in one.
    pub blocks: Vec<BasicBlock>,
    /// The ways from block to block.
    pub flows: Vec<Flow>,
    /// The branches that were taken from it, and those of the whole profile.
    pub branches: (u64, u64),
    /// The samples that landed in it, and those of the whole profile.
    pub samples: (u64, u64),
}

/// One instruction, and what the profile knows of it.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Instruction {
    /// Where it is in its binary.
    #[serde(skip)]
    pub place: Place,
    /// That place described, with its source position.
    #[serde(flatten)]
    pub location: Location,
    /// Its encoding, in hex.
    pub bytes: String,
    /// Its assembly.
    pub text: String,
    /// The text of its source line. Untrusted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// The number of its basic block, from 0.
    pub block: usize,
    /// How often it ran between two recorded branches, if the profile has such ranges at all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<u64>,
    /// The samples that landed on it.
    pub samples: u64,
    /// Its count as a share of the highest in the function. Without counts, samples are used.
    pub heat: f64,
    /// The data that it loads or stores.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data: Option<Access>,
    /// What it does, if it is a branch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub branch: Option<BranchFigures>,
}

/// A branch instruction's figures.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct BranchFigures {
    /// Its kind, by the instruction.
    #[serde(serialize_with = "kind_name")]
    pub kind: BranchKind,
    /// Where a direct branch leads.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<End>,
    /// How often it was recorded as taken.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub taken: Option<u64>,
    /// How often a conditional was taken, out of the times that it ran.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub taken_rate: Option<f64>,
    /// How often it was mispredicted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mispredicts: Option<u64>,
    /// The share of mispredictions among the executions whose prediction was recorded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mispredict_rate: Option<f64>,
    /// The cycles of all the runs that it ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cycles: Option<u64>,
    /// Their mean.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mean_cycles: Option<f64>,
    /// The straight runs that it ended, in order of start.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub runs: Vec<Run>,
    /// Where an indirect branch or a return went, most often first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub targets: Vec<Target>,
}

/// A straight run from one branch's target to the next taken branch: what hardware times.
#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Run {
    /// The address of its first instruction.
    pub start: Hex,
    /// How often it ran.
    pub count: u64,
    /// How long it took.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mean_cycles: Option<f64>,
}

/// Instructions that are entered only at the first, and left only at the last.
#[derive(Clone, Debug)]
pub(crate) struct BasicBlock {
    /// Indices into [`Listing::instructions`].
    pub instructions: Range<usize>,
    /// The samples that landed in it.
    pub samples: u64,
}

/// What the listings of this profile lack, if anything.
pub(crate) fn caveat(profile: &Profile) -> Option<&'static str> {
    if profile.edges.is_empty() {
        Some("no branches were recorded, so this shows only where the samples landed")
    } else if profile.totals.filtered_stacks != 0 {
        Some("filtered branch stacks give no block counts or taken rates")
    } else {
        None
    }
}

fn kind_name<S: Serializer>(kind: &BranchKind, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(kind.name())
}

impl Instruction {
    /// The address that objdump shows.
    pub(crate) fn address(&self) -> u64 {
        self.location.vaddr.map_or(self.place.offset.0, |it| it.0)
    }

    /// Whether the profile has any sign that it ran.
    pub(crate) fn ran(&self) -> bool {
        let taken = self.branch.as_ref().and_then(|branch| branch.taken);
        self.samples != 0 || self.count > Some(0) || taken > Some(0)
    }
}

/// Makes listings, and keeps what it had to read for them.
pub(crate) struct Annotator {
    sources: Sources,
    types: DataTypes,
}

impl Annotator {
    /// One that takes source lines from `sources`.
    pub(crate) fn new(sources: Sources) -> Self {
        Self {
            sources,
            types: DataTypes::default(),
        }
    }

    /// Lets go of the data types, which would pile up in a long session.
    pub(crate) fn forget_types(&mut self) {
        self.types = DataTypes::default();
    }

    /// Where it takes source lines from. Unlike an annotator, that can be sent to another thread.
    pub(crate) fn into_sources(self) -> Sources {
        self.sources
    }

    /// Reads the user's own line for each instruction that was inlined from a library.
    pub(crate) fn own_lines(&mut self, listing: &Listing) -> OwnLines {
        OwnLines::read(listing, &mut self.sources)
    }

    /// Disassembles a function and adds the profile's figures.
    pub(crate) fn listing(
        &mut self,
        profile: &Profile,
        symbolizer: &Symbolizer,
        function: Function,
    ) -> Result<Listing> {
        let name = Location::of(symbolizer, function.start, true);
        let (instructions, graph) = Builder::new(profile, symbolizer, function)
            .instructions(&mut self.sources)
            .with_context(|| format!("cannot show the code of {name} in {}", name.dso))?;
        let (branches, samples) = function.activity(profile);
        let mut listing = Listing {
            function,
            name,
            instructions,
            blocks: Vec::new(),
            flows: Vec::new(),
            branches: (branches, profile.totals.branches.count),
            samples: (samples, profile.totals.samples()),
        };
        flow::split_into_blocks(&mut listing, &graph, profile);
        listing.flows = flow::flows(&listing, &graph);
        listing.set_heat();
        let (Function { start, end }, binary) =
            (function, symbolizer.binary(function.start.binary));
        for (offset, access) in self.types.accesses(binary, start.offset..end) {
            if let Some(index) = listing.index_of(Place { offset, ..start }) {
                listing.instructions[index].data = Some(access);
            }
        }
        Ok(listing)
    }
}

impl Listing {
    /// The index of the instruction that holds `place`.
    pub(crate) fn index_of(&self, place: Place) -> Option<usize> {
        let after = self.instructions.partition_point(|it| it.place <= place);
        self.function.contains(place).then(|| after - 1)
    }

    /// The index of the instruction with the most heat, and among those the most samples.
    pub(crate) fn hottest(&self) -> usize {
        let heat = |index: &usize| {
            let it = &self.instructions[*index];
            Reverse((it.heat.to_bits(), it.samples))
        };
        (0..self.instructions.len()).min_by_key(heat).unwrap_or(0)
    }

    /// Its part of the profile in words, as `12.5% of 800 branches, 9.0% of 25 samples`.
    pub(crate) fn shares(&self) -> String {
        let share = |((part, whole), unit): ((u64, u64), &str)| {
            let percent = 100.0 * part as f64 / whole as f64;
            (whole != 0).then(|| format!("{percent:.1}% of {}", Quantity(whole, unit)))
        };
        let parts = [(self.branches, "branch"), (self.samples, "sample")];
        Vec::from_iter(parts.into_iter().filter_map(share)).join(", ")
    }

    fn set_heat(&mut self) {
        let measures: [fn(&Instruction) -> u64; 3] = [
            |it| it.count.unwrap_or(0),
            |it| it.branch.as_ref().and_then(|it| it.taken).unwrap_or(0),
            |it| it.samples,
        ];
        for measure in measures {
            if let Some(most @ 1..) = self.instructions.iter().map(measure).max() {
                for instruction in &mut self.instructions {
                    instruction.heat = measure(instruction) as f64 / most as f64;
                }
                return;
            }
        }
    }
}

struct Builder<'a> {
    profile: &'a Profile,
    symbolizer: &'a Symbolizer,
    function: Function,
    /// The runs that touch the function, in order of end and then start.
    runs: Vec<Block>,
    coverage: Coverage,
}

impl<'a> Builder<'a> {
    fn new(profile: &'a Profile, symbolizer: &'a Symbolizer, function: Function) -> Self {
        let touches = |run: &&Block| {
            run.binary == function.start.binary
                && run.start < function.end
                && run.end >= function.start.offset
        };
        let mut runs = Vec::from_iter(profile.blocks.iter().filter(touches).cloned());
        runs.sort_by_key(|run| run.end);
        Self {
            profile,
            symbolizer,
            function,
            coverage: Coverage::new(&runs),
            runs,
        }
    }

    fn instructions(
        &self,
        sources: &mut Sources,
    ) -> Result<(Vec<Instruction>, FlowGraph<Decoded>)> {
        let Function { start, end } = self.function;
        let size = end.0.saturating_sub(start.offset.0);
        ensure!(
            size <= MAX_BYTES,
            "its {size} bytes are past the limit of {} MiB",
            MAX_BYTES >> 20
        );
        let binary = self.symbolizer.binary(start.binary);
        let code = binary.code(start.offset..end)?;
        ensure!(!code.is_empty(), "the file holds none of it");
        let entry = binary.vaddr(start.offset)?;
        let all = disassemble(binary.arch()?, &code, entry);
        let all = all.context("only x86 and arm64 code can be disassembled")?;
        let graph = FlowGraph::new(all, entry).context("its addresses wrap around")?;
        let describe = |decoded: &Decoded| {
            let [offset, end] = [decoded.bytes.start, decoded.bytes.end]
                .map(|at| FileOffset(start.offset.0 + at as u64));
            let place = Place { offset, ..start };
            let location = Location::of(self.symbolizer, place, true);
            let position = location.file.as_deref().zip(location.line);
            let source = position.and_then(|(file, line)| sources.line(file, line));
            let bytes = code[decoded.bytes.clone()].iter();
            let hits = self.profile.hits_from(place, end).iter();
            Instruction {
                place,
                source: source.map(str::to_owned),
                location,
                bytes: bytes.map(|byte| format!("{byte:02x}")).collect(),
                block: 0,
                count: (!self.profile.blocks.is_empty()).then(|| self.coverage.executions(place)),
                samples: hits.map(|hit| hit.weight.samples).sum(),
                heat: 0.0,
                data: None,
                branch: self.branch(decoded, place, end),
                text: decoded.text.clone(),
            }
        };
        Ok((graph.instructions.iter().map(describe).collect(), graph))
    }

    fn branch(&self, decoded: &Decoded, place: Place, end: FileOffset) -> Option<BranchFigures> {
        let (kind, binary) = (decoded.kind?, self.symbolizer.binary(place.binary));
        let describe = |site| End::of(self.symbolizer, site, false);
        // An interrupt can arrive at a branch instruction, and must not count as that branch being
        // taken.
        let edges = self.profile.edges_from(place, end).iter();
        let edges = edges.filter(|edge| edge.kind != Some(BranchKind::Irq));
        let tally: Tally = edges.clone().map(|edge| edge.tally).sum();
        let mut targets = Vec::new();
        if decoded.control.target().is_none() {
            targets.extend(edges.map(|edge| Target {
                to: describe(edge.to),
                count: edge.tally.count,
                share: edge.tally.count as f64 / tally.count as f64,
            }));
            targets.sort_by_key(|target| Reverse(target.count));
        }
        let runs = &self.runs[self.runs.partition_point(|run| run.end < place.offset)..];
        let runs = runs.iter().take_while(|run| run.end < end).map(|run| Run {
            start: Hex(binary.vaddr(run.start).map_or(run.start.0, |it| it.0)),
            count: run.tally.count,
            mean_cycles: run.tally.mean_cycles(),
        });
        let to = decoded
            .control
            .target()
            .and_then(|vaddr| binary.offset_seen_from(vaddr, place.offset).ok());
        let is_conditional = kind == BranchKind::Cond;
        Some(BranchFigures {
            kind,
            to: to.map(|offset| describe(Place { offset, ..place }.into())),
            taken: (!self.profile.edges.is_empty()).then_some(tally.count),
            taken_rate: self.coverage.taken_rate(place).filter(|_| is_conditional),
            mispredicts: tally.mispredict_rate().map(|_| tally.mispredicted),
            mispredict_rate: tally.mispredict_rate(),
            cycles: tally.mean_cycles().map(|_| tally.cycles),
            mean_cycles: tally.mean_cycles(),
            runs: runs.collect(),
            targets,
        })
    }
}
