//! Leader sampling (`{a,b}:S`): one event samples, and reads the counters of its whole group.
//!
//! As in perf, each other member that has counted something since the sample before gets a sample of
//! its own, with that much as its period. The branches stay with the leader, so that they count once.

use foldhash::HashMap;

use super::catalog::Catalog;
use crate::abi::Malformed;
use crate::model::{Sample, Tid};

#[derive(Debug, Default)]
pub(super) struct Readings {
    /// Each counter's last value, by its ID and, if each thread has its own, by thread.
    last: HashMap<(u64, Option<Tid>), u64>,
    /// The members' samples that are still to be handed out, the next one last.
    waiting: Vec<(usize, u64)>,
    /// What those are copies of.
    template: Option<Sample>,
}

impl Readings {
    /// Takes the counter values in the record that the decoder `leader` has made `sample` of.
    pub(super) fn take(
        &mut self,
        catalog: &Catalog,
        leader: usize,
        record: &[u8],
        sample: &mut Sample,
    ) -> Result<(), Malformed> {
        let decoder = &catalog.decoders()[leader];
        let thread = sample.task.filter(|_| decoder.counts_by_thread());
        for reading in decoder.readings(record)?.rev() {
            let Some(member) = catalog.event_of(reading.id) else {
                continue;
            };
            let key = (reading.id, thread.map(|task| task.tid));
            let last = self.last.insert(key, reading.value).unwrap_or(0);
            match reading.value.saturating_sub(last) {
                0 => {}
                period if member == leader => sample.period = Some(period),
                period => self.waiting.push((member, period)),
            }
        }
        if !self.waiting.is_empty() {
            let template = self.template.insert(sample.clone());
            template.retain_branches(|_| false);
        }
        Ok(())
    }

    /// The next member's sample.
    pub(super) fn pop(&mut self, catalog: &Catalog) -> Option<Sample> {
        let (member, period) = self.waiting.pop()?;
        Some(Sample {
            event: catalog.decoders()[member].event().clone(),
            period: Some(period),
            ..self.template.clone()?
        })
    }
}
