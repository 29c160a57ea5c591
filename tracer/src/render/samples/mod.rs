//! Prints samples one by one, as text or JSON Lines.

mod append;
mod forms;
mod json;
mod text;
mod words;

use std::io::{self, Write};

use crate::model::Sample;
use crate::process::Symbolizer;
use forms::Forms;
use words::Words;

/// How much output is gathered for one write.
const BATCH: usize = 60 << 10;

/// How samples are shown.
#[derive(Clone, Copy, Debug, Default)]
pub struct Style {
    /// JSON Lines in place of text.
    pub json: bool,
    /// Colour the text.
    pub colour: bool,
    /// Add source lines and inlined frames.
    pub lines: bool,
}

/// Writes samples to `W`, in batches of whole samples. Call [`Self::flush`] at the end.
pub struct Printer<W> {
    out: W,
    batch: Vec<u8>,
    forms: Forms,
    words: Words,
}

impl<W: Write> Printer<W> {
    /// A printer that has printed nothing.
    pub fn new(out: W, style: Style) -> Self {
        Self {
            out,
            batch: Vec::new(),
            forms: Forms::new(
                style,
                if style.json {
                    json::wording
                } else {
                    text::wording
                },
            ),
            words: Words::new(style.colour),
        }
    }

    /// Prints the sample that `symbolizer` has just observed.
    pub fn print(&mut self, sample: &Sample, symbolizer: &Symbolizer) -> io::Result<()> {
        let accesses = sample.accesses();
        self.forms.trim();
        if self.forms.style.json {
            json::sample(
                &mut self.batch,
                sample,
                accesses,
                symbolizer,
                &mut self.forms,
            )?;
        } else {
            text::sample(
                &mut self.batch,
                sample,
                accesses.unwrap_or_default(),
                symbolizer,
                &mut self.forms,
                &self.words,
            );
        }
        if self.batch.len() >= BATCH {
            self.flush()
        } else {
            Ok(())
        }
    }

    /// Writes out all that has been printed.
    pub fn flush(&mut self) -> io::Result<()> {
        let written = self.out.write_all(&self.batch);
        self.batch.clear();
        written.and_then(|()| self.out.flush())
    }
}
