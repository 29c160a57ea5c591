//! Applies the user's filters to counts that are added up already, as those of a store are.

use anyhow::{Result, ensure};
use tracer_common::filter::BranchFilter;

use super::{Profile, Site, Tally, Weight};
use crate::model::{Branch, BranchFlags, Mode, RuntimeAddr, Selection};
use crate::process::{Mapped, Symbolizer};
use crate::refine::{FilterTarget, NameFilter};

impl Profile {
    /// Fails, with the reason, if only single samples can tell what `selection` keeps.
    pub(crate) fn check_narrowing(selection: &Selection, target: FilterTarget) -> Result<()> {
        let filter = selection.filter;
        ensure!(
            filter.range_end.0 == 0,
            "it holds offsets in binaries, not runtime addresses: use --dso or --symbol"
        );
        ensure!(
            !selection.needs_hardware(),
            "it holds sums, so it cannot filter by each execution's prediction, cycles or \
             transaction; --sort ranks by mispredicts or cycles"
        );
        ensure!(
            filter.kinds.is_empty() || target != FilterTarget::Samples,
            "it does not say which branches each sample had, so -j cannot choose samples"
        );
        Ok(())
    }

    /// Keeps what `selection` asks for. Branches and samples are filtered each on their own.
    /// Returns a message for each `--dso` or `--symbol` that matched nothing.
    pub(crate) fn narrow(
        &mut self,
        selection: &Selection,
        target: FilterTarget,
        symbolizer: &Symbolizer,
    ) -> Result<Vec<String>> {
        Self::check_narrowing(selection, target)?;
        if selection.is_empty() {
            return Ok(Vec::new());
        }
        let mut judge = Judge {
            filter: selection.filter,
            names: NameFilter::new(&selection.dsos, &selection.symbols),
            symbolizer,
        };
        // Without branches, names can only mean where the samples landed.
        let target = match self.edges.is_empty() {
            true => FilterTarget::Samples,
            false => target,
        };
        let before = self.totals.samples();
        if target != FilterTarget::Samples {
            self.narrow_branches(&mut judge, selection.breaks_ranges());
        }
        if target != FilterTarget::Branches {
            self.narrow_samples(&mut judge, target == FilterTarget::Samples);
        }
        self.filtered += before - self.totals.samples();
        Ok(judge.names.unmatched())
    }

    fn narrow_branches(&mut self, judge: &mut Judge, breaks_ranges: bool) {
        self.edges.retain(|edge| {
            let flags = edge.kind.map(|kind| BranchFlags(0).with_kind(kind));
            judge.keeps(edge.to, flags.unwrap_or(BranchFlags(0)))
                && (judge.is_named(edge.from) || judge.is_named(edge.to))
        });
        self.totals.branches = self.edges.iter().map(|it| it.tally).sum::<Tally>();
        (self.blocks).retain(|it| !breaks_ranges && judge.keeps(it.first().into(), BranchFlags(0)));
        if breaks_ranges {
            self.totals.filtered_stacks = self.totals.samples();
            self.totals.impossible.clear();
        }
    }

    fn narrow_samples(&mut self, judge: &mut Judge, changes_totals: bool) {
        self.hits.retain(|hit| {
            let is_in_kernel = matches!(hit.mode, Some(Mode::Kernel | Mode::GuestKernel));
            judge.keeps_side(is_in_kernel) && judge.is_named(hit.site)
        });
        let hits = &self.hits;
        let is_hit = |site: &Site| hits.binary_search_by_key(site, |hit| hit.site).is_ok();
        self.stacks
            .retain(|it| it.frames.first().is_some_and(is_hit));
        if changes_totals {
            let events = &mut self.totals.events;
            events
                .iter_mut()
                .for_each(|it| it.weight = Weight::default());
            hits.iter()
                .for_each(|hit| events[hit.event].weight += hit.weight);
        }
    }
}

struct Judge<'a> {
    filter: BranchFilter,
    names: NameFilter,
    symbolizer: &'a Symbolizer,
}

impl Judge<'_> {
    fn keeps_side(&self, is_in_kernel: bool) -> bool {
        let other_side = match is_in_kernel {
            true => BranchFilter::USER,
            false => BranchFilter::KERNEL,
        };
        self.filter.conditions & other_side == 0
    }

    /// Whether a branch to `target` passes the filter, but for its names.
    fn keeps(&self, target: Site, flags: BranchFlags) -> bool {
        let to = match target {
            Site::Code(id, _) => {
                RuntimeAddr(u64::from(self.symbolizer.binary(id).is_kernel()) << 63)
            }
            Site::Unmapped(addr) | Site::Guest(addr) | Site::Hypervisor(addr) => addr,
        };
        self.filter.keeps(&Branch {
            from: to,
            to,
            flags,
        })
    }

    fn is_named(&mut self, site: Site) -> bool {
        self.names.is_empty()
            || site.place().is_some_and(|place| {
                let whole = Mapped::whole(self.symbolizer.binary(place.binary).clone());
                self.names.wants(&whole, RuntimeAddr(place.offset.0))
            })
    }
}
