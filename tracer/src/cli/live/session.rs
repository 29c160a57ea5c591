//! A live session that signals can end.

use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::LiveArgs;
use super::signals::Signals;
use super::summary::Summary;
use crate::Notice;
use crate::analysis::Trust;
use crate::capture::{Ending, StopHandle};
use crate::cli::{limits, notice};
use crate::model::EventInfo;
use crate::pmu::Plan;
use crate::session::{OpenSession, Session};

/// A capture, from its set-up to its summary. Dropping it ends the capture and the command.
pub(crate) struct Live {
    pub session: OpenSession,
    signals: Signals,
    stop: StopHandle,
}

impl LiveArgs {
    /// The session that these flags ask for.
    pub(crate) fn session(&self, plan: &Plan, command: Option<Command>) -> Session {
        Session::live(plan.clone(), self.options(), command).limit(self.samples)
    }

    /// Does all the set-up that can fail, and tells the user what was chosen.
    pub(crate) fn open(&self, session: Session) -> Result<Live> {
        limits::raise_open_files()?;
        let stop = session.stop_handle();
        let signals = Signals::listen(stop.clone())?;
        let mut session = session.open()?;
        let user_chose_source = self.sampling.source().is_some();
        let mut notices = session.take_notices();
        notices.retain(|it| !(user_chose_source && matches!(it, Notice::SourceChosen { .. })));
        notices.iter().for_each(notice);
        Ok(Live {
            session,
            signals,
            stop,
        })
    }
}

impl Live {
    /// What the samples have in common.
    pub(crate) fn event(&self) -> Arc<EventInfo> {
        Arc::clone(&self.session.events()[0])
    }

    /// Starts the command, unless a signal has come during set-up.
    pub(crate) fn start(&mut self) -> Result<()> {
        // The thread that passes signals on to the session may not have run yet.
        if self.signals.has_come() {
            self.stop.interrupt();
        }
        Ok(self.session.start()?)
    }

    /// Ends the capture and the command, if they have not ended yet.
    pub(crate) fn finish(self) -> Result<Summary> {
        let event = self.event();
        let finished = self.session.finish()?;
        let mut outcome = finished.capture.context("the session was not live")?;
        // Ctrl-C reaches the command too, which can die of it before the capture hears of it.
        if self.signals.has_come() && matches!(outcome.ending, Ending::Command(_)) {
            outcome.ending = Ending::Interrupted;
        }
        let lost = finished.counts.lost;
        let trust = Trust::new(&finished.trust_counts, lost, &finished.symbolizer);
        Ok(Summary::new(
            event,
            outcome,
            finished.counts,
            trust,
            finished.notices,
        ))
    }
}
