//! The counter values that a sample can carry (`PERF_SAMPLE_READ`).

use super::attr::{AttrFlags, SampleType};
use super::record::Header;
use super::{Decoder, Fields, Malformed};

/// `PERF_FORMAT_*`: what the values come with.
mod format {
    pub(super) const TIMES: u64 = 0b11;
    pub(super) const ID: u64 = 1 << 2;
    pub(super) const GROUP: u64 = 1 << 3;
    pub(super) const LOST: u64 = 1 << 4;
}

/// What one counter stood at.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reading {
    pub id: u64,
    pub value: u64,
}

impl Decoder {
    /// Whether this event's samples carry counter values.
    pub(crate) fn reads_counters(&self) -> bool {
        self.attr.sample_type.contains(SampleType::READ)
    }

    /// Whether each thread has values of its own under one ID.
    pub(crate) fn counts_by_thread(&self) -> bool {
        self.attr.flags.contains(AttrFlags::INHERIT)
    }

    /// The values in a sample of an event that [reads counters](Self::reads_counters).
    pub(crate) fn readings<'a>(
        &self,
        record: &'a [u8],
    ) -> Result<impl DoubleEndedIterator<Item = Reading> + use<'a>, Malformed> {
        use SampleType as S;
        let identity = S::IDENTIFIER | S::TID | S::TIME | S::ID | S::STREAM_ID | S::CPU;
        let before = self.attr.sample_type & (identity | S::IP | S::ADDR | S::PERIOD);
        let fields = &mut Fields(record);
        fields.read::<Header>()?;
        fields.skip_words(before.bits().count_ones().into())?;
        self.read_counters(fields)
    }

    /// Takes the values off `fields`, and gives those that say whose they are.
    pub(super) fn read_counters<'a>(
        &self,
        fields: &mut Fields<'a>,
    ) -> Result<impl DoubleEndedIterator<Item = Reading> + use<'a>, Malformed> {
        let words = |of: u64| u64::from((self.attr.read_format & of).count_ones());
        // A group has its times ahead of all values, and a lone counter between value and ID.
        let (count, between) = match fields.read_if::<u64>(words(format::GROUP) != 0)? {
            Some(count) => fields
                .skip_words(words(format::TIMES))
                .map(|()| (count, 0))?,
            None => (1, words(format::TIMES)),
        };
        let len = 8 * (1 + between + words(format::ID | format::LOST));
        let entries = fields.bytes(count.saturating_mul(len))?;
        let has_id = words(format::ID) != 0;
        Ok(entries.chunks_exact(len as usize).filter_map(move |entry| {
            let mut entry = Fields(entry);
            let value = entry.read().ok()?;
            entry.skip_words(between).ok()?;
            let id = entry.read_if(has_id).ok()??;
            Some(Reading { id, value })
        }))
    }
}
