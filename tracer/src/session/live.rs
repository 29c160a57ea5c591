//! A capture as the source of a session.

use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::capture::{Capture, CodeFilter, Options, Outcome, StopHandle, Target, check_privileges};
use crate::model::{Event, EventInfo};
use crate::pmu::{Kernel, Machine, Plan, Request};
use crate::{Error, Notice};

/// How long a capture stays silent before the user hears why that may be.
const PATIENCE: Duration = Duration::from_secs(3);

/// Checks the privileges and the target, and works out how this machine can do what is asked.
pub fn plan(request: &Request, target: &Target) -> Result<Plan, Error> {
    check_privileges().map_err(Error::wrapping(Error::Privileges))?;
    let machine = Machine::detect().map_err(Error::wrapping(Error::Unsupported))?;
    target
        .check(&machine)
        .map_err(Error::wrapping(Error::Target))?;
    Plan::new(request, &machine, &Kernel).map_err(Error::wrapping(Error::Unsupported))
}

#[derive(Debug)]
pub(super) struct Settings {
    pub plan: Plan,
    pub options: Options,
    pub command: Option<Command>,
}

/// A capture that is ready or running. Dropping it ends the capture and the command.
pub(super) struct Live {
    capture: Capture,
    command: Option<Command>,
    has_started: bool,
    /// When to remark on having had no sample, until that is done or needless.
    impatient_at: Option<Instant>,
}

impl Live {
    pub(super) fn open(
        settings: Settings,
        stop: StopHandle,
        notices: &mut Vec<Notice>,
    ) -> Result<Self, Error> {
        let Settings {
            plan,
            options,
            command,
        } = settings;
        let remark = options.target.remark();
        let capture = Capture::prepare(&plan, options, stop);
        let capture = capture.map_err(Error::wrapping(Error::Capture))?;
        notices.extend(plan.caveats(&Kernel).into_iter().map(Notice::Caveat));
        if let (Some(source), Some(reason)) = (plan.info.source, plan.reason) {
            notices.push(Notice::SourceChosen { source, reason });
        }
        notices.extend(remark.map(Notice::Target));
        Ok(Self {
            capture,
            command,
            has_started: false,
            // With filters, silence is no surprise.
            impatient_at: plan.filters.is_empty().then(|| Instant::now() + PATIENCE),
        })
    }

    pub(super) fn event(&self) -> &Arc<EventInfo> {
        self.capture.event()
    }

    pub(super) fn start(&mut self) -> Result<(), Error> {
        if std::mem::replace(&mut self.has_started, true) {
            return Ok(());
        }
        let started = self.capture.start(self.command.take());
        started.map_err(Error::wrapping(Error::Command))
    }

    /// Waits some milliseconds for the next events. The batch can be empty.
    pub(super) fn next_batch(&mut self) -> Result<Option<Vec<Event>>, Error> {
        self.start()?;
        Ok(self.capture.next_batch())
    }

    pub(super) fn code_filter(&mut self) -> Option<&mut CodeFilter> {
        self.capture.code_filter()
    }

    pub(super) fn take_notices(&self) -> impl Iterator<Item = Notice> {
        let limitations = self.capture.take_limitations();
        limitations.into_iter().map(Notice::Capture)
    }

    /// Gives a notice once, if the capture has had no sample for too long.
    pub(super) fn remark_on_silence(&mut self) -> Option<Notice> {
        self.impatient_at.take_if(|time| Instant::now() > *time)?;
        Some(Notice::NoSamplesYet(Arc::clone(self.event())))
    }

    pub(super) fn finish(self) -> Result<Outcome, Error> {
        let outcome = self.capture.finish();
        outcome.map_err(Error::wrapping(Error::Capture))
    }
}
