//! Hands out the records of a data section or a pipe in their stored order, unpacked.

use std::io::{Read, Take};

use anyhow::{Result, ensure};

use super::budget::Budget;
use super::format::user_kind;
use super::inflate::Inflater;
use super::source::Source;
use super::window::Window;
use crate::abi::record::Header;

pub(super) struct Records {
    source: Take<Source>,
    budget: Budget,
    stored: Window,
    inflater: Option<Inflater>,
    /// The offset in the file of the next stored record.
    position: u64,
    /// Bytes to pass over before the next record.
    to_skip: u64,
}

impl Records {
    /// Reads up to `len` bytes from `source`, of which `position` bytes have been read already.
    pub(super) fn new(source: Source, budget: Budget, position: u64, len: u64) -> Self {
        Self {
            source: source.take(len),
            budget,
            stored: Window::new(),
            inflater: None,
            position,
            to_skip: 0,
        }
    }

    pub(super) fn position(&self) -> u64 {
        self.position
    }

    /// Passes over the payload that follows some records without counting towards their size.
    pub(super) fn skip(&mut self, len: u64) {
        self.to_skip = len;
    }

    /// Like [`Self::skip`], but returns the first `limit` bytes of the payload, or all that are there.
    pub(super) fn read_payload(&mut self, len: u64, limit: u64) -> Result<Vec<u8>> {
        let (mut payload, wanted) = (Vec::new(), len.min(limit) as usize);
        loop {
            payload.extend(self.stored.take(wanted - payload.len()));
            if payload.len() == wanted || self.read_more()? == 0 {
                break;
            }
        }
        self.position += payload.len() as u64;
        self.skip(len - payload.len() as u64);
        Ok(payload)
    }

    fn read_more(&mut self) -> Result<usize> {
        self.stored.fill(|room| Ok(self.source.read(room)?))
    }

    /// After the last record, whether part of another was left over.
    pub(super) fn ended_early(&self) -> bool {
        let unpacked = self.inflater.as_ref().map(|inflater| &inflater.records);
        self.to_skip != 0
            || self.source.get_ref().is_cut()
            || !self.stored.unread().is_empty()
            || unpacked.is_some_and(|records| !records.unread().is_empty())
    }

    /// Whether there are zeros where the next record should start.
    pub(super) fn is_at_zeros(&self) -> bool {
        self.stored.unread().starts_with(&[0; Header::LEN])
    }

    /// The next whole record, with its header.
    pub(super) fn next(&mut self) -> Result<Option<(Header, &[u8])>> {
        loop {
            let unpacked = self.inflater.as_mut().map(Inflater::has_record);
            if let Some(header) = unpacked.transpose()?.flatten() {
                ensure!(!is_compressed(header), "a compressed record holds another");
                let inflater = self.inflater.as_mut();
                return Ok(inflater.map(|it| (header, it.records.take(header.size.into()))));
            }
            let Some(header) = self.has_stored_record()? else {
                return Ok(None);
            };
            self.position += u64::from(header.size);
            if !is_compressed(header) {
                return Ok(Some((header, self.stored.take(header.size.into()))));
            }
            let inflater = match &mut self.inflater {
                Some(inflater) => inflater,
                none => none.insert(Inflater::new(self.budget.clone())?),
            };
            inflater.feed(self.stored.take(header.size.into()))?;
        }
    }

    fn has_stored_record(&mut self) -> Result<Option<Header>> {
        loop {
            if self.to_skip != 0 {
                let wanted = usize::try_from(self.to_skip).unwrap_or(usize::MAX);
                let skipped = self.stored.take(wanted).len() as u64;
                self.to_skip -= skipped;
                self.position += skipped;
            }
            let header = self.stored.whole_record()?;
            if header.is_some() || self.read_more()? == 0 {
                return Ok(header);
            }
        }
    }
}

fn is_compressed(header: Header) -> bool {
    matches!(header.kind, user_kind::COMPRESSED | user_kind::COMPRESSED2)
}
