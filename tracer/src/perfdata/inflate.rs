//! Unpacks compressed records. Together they hold one zstd stream of ordinary records, any of which
//! may begin in one compressed record and end in a later one.

use anyhow::{Context, Result};
use zstd::stream::raw::{DParameter, Decoder, Operation};

use super::budget::{Budget, MAX_ZSTD_WINDOW_LOG};
use super::format::user_kind;
use super::window::Window;
use crate::abi::Fields;
use crate::abi::record::Header;

pub(super) struct Inflater {
    pub records: Window,
    decoder: Decoder<'static>,
    input: Vec<u8>,
    input_used: usize,
    /// zstd may be holding output back, although it has taken all the input.
    may_have_more: bool,
    budget: Budget,
}

impl Inflater {
    pub(super) fn new(budget: Budget) -> Result<Self> {
        let mut decoder = Decoder::new()?;
        decoder.set_parameter(DParameter::WindowLogMax(MAX_ZSTD_WINDOW_LOG))?;
        Ok(Self {
            records: Window::new(),
            decoder,
            input: Vec::new(),
            input_used: 0,
            may_have_more: false,
            budget,
        })
    }

    /// Takes the next compressed record, once [`Self::has_record`] has used up the one before.
    pub(super) fn feed(&mut self, record: &[u8]) -> Result<()> {
        let mut fields = Fields(record);
        let header: Header = fields.read()?;
        let len = fields.read_if(header.kind == user_kind::COMPRESSED2)?;
        let payload = fields.bytes(len.unwrap_or(fields.0.len() as u64))?;
        payload.clone_into(&mut self.input);
        (self.input_used, self.may_have_more) = (0, true);
        Ok(())
    }

    /// Unpacks until a whole record is waiting, and returns its header, or until the input runs out.
    pub(super) fn has_record(&mut self) -> Result<Option<Header>> {
        loop {
            let header = self.records.whole_record()?;
            if header.is_some() || !self.may_have_more {
                return Ok(header);
            }
            let input = &self.input[self.input_used..];
            let mut used = 0;
            let written = self.records.fill(|room| {
                let status = self.decoder.run_on_buffers(input, room);
                let status = status.context("its zstd data cannot be unpacked")?;
                used = status.bytes_read;
                Ok(status.bytes_written)
            })?;
            self.input_used += used;
            self.may_have_more = used + written != 0;
            self.budget.earn(used);
            self.budget.spend(written)?;
        }
    }
}
