//! Turns a recording's records, once they are in time order, into events.

use super::catalog::Catalog;
use super::deferred::DeferredChains;
use super::losses::Losses;
use super::readings::Readings;
use super::trace::Stored;
use crate::abi::Malformed;
use crate::abi::record::{Header, kind};
use crate::model::{CUT, Event, LossCause, Sample};

/// The kernel's walk of a stack gives up at this many frames, unless it is told otherwise.
const PERFS_MOST_FRAMES: usize = 127;

/// The event that is being handed out, and those that are due before the next record.
#[derive(Default)]
pub(super) struct Current {
    /// A sample's buffers are reused for the next sample.
    pub event: Option<Event>,
    /// The samples of a group's members, which follow their leader's.
    readings: Readings,
    deferred: DeferredChains,
    losses: Losses,
    /// How many traces ended for a reason that this release does not have.
    unknown_reasons: u64,
}

impl Current {
    /// Decodes a record of the attr `index`, and returns whether that changed `event`.
    pub(super) fn decode(
        &mut self,
        catalog: &Catalog,
        index: usize,
        record: &[u8],
    ) -> Result<bool, Malformed> {
        let decoder = &catalog.decoders()[index];
        let cookie = match Header::peek(record).ok_or(Malformed)?.kind {
            kind::SAMPLE => self.decode_sample(catalog, index, record)?,
            kind::CALLCHAIN_DEFERRED => {
                self.deferred.add_chain(decoder.user_chain(record)?);
                return Ok(self.advance(catalog));
            }
            _ => {
                let Some(mut event) = decoder.decode(record)? else {
                    return Ok(false);
                };
                if let Event::Mapping(mapping) = &mut event
                    && mapping.build_id.is_none()
                {
                    mapping.build_id = catalog.features.build_id(mapping);
                }
                if let Event::Loss(loss) = &mut event {
                    if !catalog.is_tracers() {
                        if !self.losses.keep_new(loss) {
                            return Ok(false);
                        }
                    } else if loss.cause == LossCause::Records {
                        // tracer writes its lost samples as records of their own.
                        loss.cause = LossCause::Sideband;
                    }
                }
                self.event = Some(event);
                None
            }
        };
        if cookie.is_none() && self.deferred.is_empty() {
            return Ok(true);
        }
        let members = std::iter::from_fn(|| self.readings.pop(catalog));
        let members = members.map(Event::Sample);
        for event in self.event.take().into_iter().chain(members) {
            self.deferred.push(event, cookie);
        }
        Ok(self.advance(catalog))
    }

    /// Moves on to an event that needs no further record, and returns whether there was one.
    pub(super) fn advance(&mut self, catalog: &Catalog) -> bool {
        if self.deferred.is_ready() {
            self.event = self.deferred.pop();
        } else if let Some(sample) = self.readings.pop(catalog) {
            self.event = Some(Event::Sample(sample));
        } else {
            return false;
        }
        true
    }

    /// Like [`Self::advance`], for when no further record will come.
    pub(super) fn drain(&mut self, catalog: &Catalog) -> bool {
        self.deferred.give_up();
        self.advance(catalog)
    }

    /// What was left out of the samples so far. The caller puts the recording's name before
    /// each warning.
    pub(super) fn take_warnings(&mut self) -> Vec<String> {
        let mut warnings = Vec::new();
        if let count @ 1.. = std::mem::take(&mut self.deferred.missing) {
            warnings.push(format!(
                "has {count} samples whose deferred user call chain is missing or came too late; \
                 they have only their kernel frames"
            ));
        }
        if let count @ 1.. = std::mem::take(&mut self.unknown_reasons) {
            warnings.push(format!(
                "has {count} traces that ended for a reason which only a newer tracer knows; \
                 their branches were read all the same"
            ));
        }
        warnings
    }

    /// Returns the sample's cookie, if its user frames were deferred.
    fn decode_sample(
        &mut self,
        catalog: &Catalog,
        index: usize,
        record: &[u8],
    ) -> Result<Option<u64>, Malformed> {
        let decoder = &catalog.decoders()[index];
        let sample = loop {
            match &mut self.event {
                Some(Event::Sample(sample)) => break sample,
                other => *other = Some(Event::Sample(Sample::new(decoder.event().clone()))),
            }
        };
        let unparsed = decoder.decode_sample(record, sample)?;
        if sample.call_chain.len() == PERFS_MOST_FRAMES && !catalog.is_tracers() {
            sample.call_chain.push(CUT);
        }
        if let Some(traces) = catalog.trace_decoder() {
            match traces.decode(unparsed.raw)? {
                Stored::Trace(stored) => sample.trace = Some(stored),
                Stored::UnknownReason => self.unknown_reasons += 1,
                Stored::Nothing => {}
            }
        }
        if decoder.reads_counters() {
            self.readings.take(catalog, index, record, sample)?;
        }
        Ok(unparsed.cookie)
    }
}
