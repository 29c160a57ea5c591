//! Disassembles a function, and adds a profile's figures to its instructions.

use std::cmp::Reverse;

use anyhow::{Context, Result, ensure};

use super::listing::{BranchFigures, Instruction, Listing, Run};
use super::{Function, OwnLines, Sources, flow};
use crate::analysis::report::{End, Target};
use crate::analysis::{Hex, Location};
use crate::datatypes::DataTypes;
use crate::isa::{Decoded, FlowGraph, disassemble};
use crate::model::{BranchKind, FileOffset};
use crate::process::{Place, Symbolizer};
use crate::profile::{Block, Coverage, Profile, Site, Tally};

/// The most code that one listing holds.
const MAX_BYTES: u64 = 1 << 20;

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
                patched: (binary.is_kernel().then(|| self.patch(decoded, place, end))).flatten(),
                branch: self.branch(decoded, place, end),
                text: decoded.text.clone(),
            }
        };
        Ok((graph.instructions.iter().map(describe).collect(), graph))
    }

    /// What ran in the place of an instruction, if the profile shows that to be something else. The
    /// kernel rewrites its own jumps, calls and returns.
    fn patch(&self, decoded: &Decoded, place: Place, end: FileOffset) -> Option<String> {
        let binary = self.symbolizer.binary(place.binary);
        let target = decoded
            .control
            .target()
            .and_then(|it| binary.offset(it).ok());
        let target = target.map(|offset| Site::from(Place { offset, ..place }));
        let edges = self.profile.edges_from(place, end).iter();
        let mut edges = edges.filter(|edge| edge.kind.is_some_and(|it| it != BranchKind::Irq));
        if let Some(other) =
            edges.find(|it| it.kind != decoded.kind || target.is_some_and(|to| to != it.to))
        {
            let (kind, to) = (
                other.kind?.name(),
                End::of(self.symbolizer, other.to, false),
            );
            return Some(match other.kind? {
                BranchKind::Ret | BranchKind::IndCall | BranchKind::IndJump => kind.into(),
                _ => format!("{kind} to {to}"),
            });
        }
        let always_branches = decoded.kind.is_some_and(|it| it != BranchKind::Cond);
        let last = Place {
            offset: FileOffset(end.0 - 1),
            ..place
        };
        (always_branches && self.coverage.executions(last) > self.coverage.times_taken(last))
            .then(|| "no branch".into())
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
