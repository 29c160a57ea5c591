//! One binary's part of a profile, which is what every optimizer is given.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};

use crate::binary::{Binary, Segment};
use crate::model::{BranchKind, FileOffset, Quantity, Vaddr};
use crate::process::Symbolizer;
use crate::profile::{Edge, Profile, Site, Tally};

/// One end of a branch. `None` is anywhere outside the binary.
pub(super) type BranchEnd = Option<Vaddr>;

/// The branches, ranges and samples of one binary, by the addresses that it was linked at.
#[derive(Debug)]
pub(crate) struct BinaryCounts<'a> {
    pub(super) binary: &'a Binary,
    pub(super) segments: &'a [Segment],
    /// The taken branches, by source and target.
    pub(super) branches: BTreeMap<(BranchEnd, BranchEnd), Tally>,
    /// How often each fall-through range ran, by its first and last instruction.
    pub(super) ranges: BTreeMap<(Vaddr, Vaddr), u64>,
    /// Where the samples landed.
    pub(super) hits: BTreeMap<Vaddr, u64>,
}

impl<'a> BinaryCounts<'a> {
    /// Fails, with the reason, unless the profile has executed branches and none were filtered out.
    pub(crate) fn ensure_usable(profile: &Profile) -> Result<()> {
        let totals = &profile.totals;
        ensure!(
            totals.filtered_stacks == 0,
            "{} of {} filtered branch stacks, and an optimizer would take the missing \
             branches for never taken; record and export without branch filters (-j u is fine)",
            totals.filtered_stacks,
            Quantity(totals.samples(), "sample").with_verb("has", "have")
        );
        match totals.call_stack_mode {
            _ if !profile.edges.is_empty() => Ok(()),
            0 => bail!(
                "the profile is empty: none of {} has branches; record with `tracer run --lbr`",
                Quantity(totals.samples(), "sample")
            ),
            _ => bail!(
                "the profile is empty: the entries are call stacks, not executed branches; \
                 record with `tracer run --lbr` and without `-j stack`"
            ),
        }
    }

    /// The part of `profile` that lies in `binary`. It is an error if no optimizer could use it.
    pub(crate) fn new(
        profile: &Profile,
        symbolizer: &Symbolizer,
        binary: &'a Binary,
    ) -> Result<Self> {
        let mut counts = Self {
            binary,
            segments: binary.segments()?,
            branches: BTreeMap::new(),
            ranges: BTreeMap::new(),
            hits: BTreeMap::new(),
        };
        let inside = |site: Site| {
            let place = site.place().filter(|it| it.binary == binary.id())?;
            binary.vaddr(place.offset).ok()
        };
        for edge in &profile.edges {
            let ends = (inside(edge.from), inside(edge.to));
            if ends != (None, None) && is_control_flow(edge, symbolizer) {
                *counts.branches.entry(ends).or_default() += edge.tally;
            }
        }
        for block in &profile.blocks {
            if let Some(ends) = inside(block.first().into()).zip(inside(block.last().into())) {
                *counts.ranges.entry(ends).or_default() += block.tally.count;
            }
        }
        for hit in &profile.hits {
            if let Some(vaddr) = inside(hit.site) {
                *counts.hits.entry(vaddr).or_default() += hit.weight.samples;
            }
        }
        ensure!(
            !counts.ranges.is_empty(),
            "the profile of {} is empty: no two branches in a row give a possible range in it",
            binary.name()
        );
        Ok(counts)
    }

    /// How many taken branches there are, and how many distinct ones.
    pub(crate) fn branch_totals(&self) -> (u64, usize) {
        let taken = self.branches.values().map(|tally| tally.count).sum();
        (taken, self.branches.len())
    }

    /// The last instruction of each range that ran, and how often it did. The linker's stubs are
    /// left out, since no optimizer works on them.
    pub(crate) fn weights(&self) -> BTreeMap<FileOffset, u64> {
        let mut weights = BTreeMap::new();
        for (&(_, end), &count) in &self.ranges {
            if let Some(end) = self
                .binary
                .offset(end)
                .ok()
                .filter(|_| !self.binary.is_in_plt(end))
            {
                *weights.entry(end).or_default() += count;
            }
        }
        weights
    }

    /// The start of the function that holds an address.
    pub(super) fn function(&self, vaddr: Vaddr) -> Option<FileOffset> {
        Some(self.binary.function(self.binary.offset(vaddr).ok()?)?.start)
    }
}

/// Whether a branch is an edge of the program's flow graph. An interrupt is not, and nor is a branch
/// into or out of the kernel.
fn is_control_flow(edge: &Edge, symbolizer: &Symbolizer) -> bool {
    use BranchKind::{Call, Cond, IndCall, IndJump, Jump, Ret};
    let in_kernel = |site| match site {
        Site::Code(binary, _) => symbolizer.binary(binary).is_kernel(),
        Site::Unmapped(addr) => addr.in_kernel_half(),
        Site::Guest(_) | Site::Hypervisor(_) => true,
    };
    in_kernel(edge.from) == in_kernel(edge.to)
        && matches!(
            edge.kind,
            None | Some(Cond | Jump | IndJump | Call | IndCall | Ret)
        )
}
