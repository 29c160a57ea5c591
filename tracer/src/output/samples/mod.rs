//! Prints samples one by one, as text or JSON Lines.

mod counts;
mod escape;
mod json;
mod location;
mod rendered;
mod text;

use std::io::{self, Write};

pub use counts::Counts;
pub use escape::write_json;
pub use location::{Hex, Inlined, Location};

use crate::model::Sample;
use crate::symbols::Symbolizer;
use rendered::Rendered;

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
    style: Style,
    batch: Vec<u8>,
    rendered: Rendered,
}

impl<W: Write> Printer<W> {
    /// A printer that has printed nothing.
    pub fn new(out: W, style: Style) -> Self {
        Self {
            out,
            style,
            batch: Vec::new(),
            rendered: Rendered::new(style),
        }
    }

    /// Prints the sample that `symbolizer` has just observed.
    pub fn print(&mut self, sample: &Sample, symbolizer: &Symbolizer) -> io::Result<()> {
        self.rendered.trim();
        if self.style.json {
            json::sample(&mut self.batch, sample, symbolizer, &mut self.rendered)?;
        } else {
            text::sample(&mut self.batch, sample, symbolizer, &mut self.rendered)?;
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

/// Appends all of these, each of which is text or bytes.
macro_rules! put {
    ($out:expr, $($piece:expr),+) => {{
        $($out.extend_from_slice(AsRef::<[u8]>::as_ref(&$piece));)+
    }};
}
use put;

/// Appends `0x` and the digits. Formatting machinery would take most of the time of a whole line.
fn put_hex(out: &mut Vec<u8>, value: u64) {
    let digits: [u8; 16] =
        std::array::from_fn(|n| b"0123456789abcdef"[(value >> (60 - 4 * n)) as usize & 15]);
    put!(
        out,
        "0x",
        digits[(value | 1).leading_zeros() as usize / 4..]
    );
}

fn put_number(out: &mut Vec<u8>, value: impl itoa::Integer) {
    put!(out, itoa::Buffer::new().format(value));
}
