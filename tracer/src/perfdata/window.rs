//! A fixed buffer that cuts a stream of bytes into records.

use anyhow::{Result, ensure};

use crate::abi::record::Header;

/// Several of the largest records, and still little enough to stay in the CPU's cache.
const CAPACITY: usize = 256 << 10;

#[derive(Debug)]
pub(super) struct Window {
    bytes: Box<[u8]>,
    start: usize,
    end: usize,
}

impl Window {
    pub(super) fn new() -> Self {
        Self {
            bytes: vec![0; CAPACITY].into(),
            start: 0,
            end: 0,
        }
    }

    /// What has come in and has not been taken.
    pub(super) fn unread(&self) -> &[u8] {
        &self.bytes[self.start..self.end]
    }

    /// The header of the next record, if all of the record has come in.
    pub(super) fn whole_record(&self) -> Result<Option<Header>> {
        let Some(header) = Header::peek(self.unread()) else {
            return Ok(None);
        };
        let size = usize::from(header.size);
        ensure!(
            size >= Header::LEN,
            "a record claims a length of {size} bytes"
        );
        Ok((size <= self.unread().len()).then_some(header))
    }

    /// Takes up to `len` bytes.
    pub(super) fn take(&mut self, len: usize) -> &[u8] {
        let len = len.min(self.end - self.start);
        self.start += len;
        &self.bytes[self.start - len..self.start]
    }

    /// Lets `source` write to the free room, and passes on how much it wrote.
    pub(super) fn fill(
        &mut self,
        source: impl FnOnce(&mut [u8]) -> Result<usize>,
    ) -> Result<usize> {
        if self.start != 0 {
            self.bytes.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        let len = source(&mut self.bytes[self.end..])?;
        self.end += len;
        Ok(len)
    }
}
