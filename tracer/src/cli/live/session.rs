//! Leads a capture's events through the refiner to their consumer, and counts them.

use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::LiveArgs;
use super::summary::{Summary, why_no_samples};
use crate::capture::Capture;
use crate::model::{Event, EventInfo, Source};
use crate::render::samples::Counts;
use crate::pmu::Plan;
use crate::symbols::{Refiner, Symbolizer};

/// How long a capture stays silent before the user hears why that may be.
const PATIENCE: Duration = Duration::from_secs(3);

/// A capture, from its set-up to its summary. Dropping it ends the capture and the command.
pub struct Live {
    capture: Capture,
    refiner: Refiner,
    limit: u64,
    delivered: Counts,
    /// Samples that came after the limit was reached.
    surplus: u64,
    /// When to remark on having had no sample, until that is done or needless.
    impatient_at: Option<Instant>,
    notices: Vec<String>,
}

impl Live {
    /// Does all the set-up that can fail. `refiner` applies the plan's `software` selection.
    pub fn prepare(args: &LiveArgs, plan: &Plan, refiner: Refiner) -> Result<Self> {
        let remark = args.options().target.remark();
        let capture = Capture::prepare(plan, args.options())?;
        let choice = plan
            .info
            .source
            .zip(plan.reason.as_ref())
            .filter(|_| args.sampling.source().is_none());
        let choice = choice.map(|(source, reason)| match source {
            Source::Hardware => format!("branches come from hardware: {reason}"),
            Source::Lookahead => format!("branches come from look-ahead, because {reason}"),
        });
        Ok(Self {
            capture,
            refiner,
            limit: args.samples.unwrap_or(u64::MAX),
            delivered: Counts::default(),
            surplus: 0,
            // With filters, silence is no surprise.
            impatient_at: plan.filters.is_empty().then(|| Instant::now() + PATIENCE),
            notices: choice.into_iter().chain(remark).collect(),
        })
    }

    /// What the samples will have in common.
    pub fn event(&self) -> &Arc<EventInfo> {
        self.capture.event()
    }

    /// What is known of the traced processes and their binaries.
    pub fn symbolizer(&self) -> &Symbolizer {
        self.refiner.symbolizer()
    }

    /// The counts so far, less the samples that the kernel filtered.
    pub fn counts(&self) -> Counts {
        self.delivered
    }

    /// Starts the command, if there is one.
    pub fn start(&mut self, command: Option<Command>) -> Result<()> {
        self.capture.start(command)
    }

    /// Waits some milliseconds for the next events, and hands them to `consume`. Says whether more
    /// will come.
    pub fn pump(
        &mut self,
        mut consume: impl FnMut(&Event, &Symbolizer) -> Result<()>,
    ) -> Result<bool> {
        let Some(batch) = self.capture.next_batch() else {
            return Ok(false);
        };
        for mut event in batch {
            if self.admit(&mut event) {
                consume(&event, self.refiner.symbolizer())?;
            }
        }
        if let Some(filter) = self.capture.code_filter() {
            filter.publish();
        }
        if self
            .impatient_at
            .take_if(|time| Instant::now() > *time)
            .is_some()
        {
            self.notices
                .push(format!("no samples yet: {}", why_no_samples(self.event())));
        }
        Ok(true)
    }

    fn admit(&mut self, event: &mut Event) -> bool {
        let is_sample = matches!(event, Event::Sample(_));
        if is_sample && self.delivered.samples == self.limit {
            self.surplus += 1;
            return false;
        }
        let stays = self.refiner.refine(event);
        self.delivered.add(event, stays);
        if is_sample {
            self.impatient_at = None;
            if self.delivered.samples == self.limit {
                self.capture.stop();
            }
        } else if let Some(filter) = self.capture.code_filter() {
            filter.observe(event, |mapping| self.refiner.selected_ranges(mapping));
        }
        stays
    }

    /// What the user has yet to be told.
    pub fn take_notices(&mut self) -> Vec<String> {
        self.notices
            .extend(self.refiner.symbolizer().take_notices());
        std::mem::take(&mut self.notices)
    }

    /// Ends the capture and the command, if they have not ended yet.
    pub fn finish(mut self) -> Result<Summary> {
        let (event, mut notices) = (Arc::clone(self.event()), self.take_notices());
        notices.extend(self.refiner.unmatched_names());
        Ok(Summary::new(
            event,
            self.capture.finish()?,
            self.delivered,
            self.surplus,
            notices,
        ))
    }
}
