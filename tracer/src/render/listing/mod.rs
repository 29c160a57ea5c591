//! Lays an annotated function out as lines, for a terminal, a page or JSON.

mod arrows;
mod sheet;
mod text;

use std::io::{self, Write};

pub use sheet::{Detail, Line, Role, Sheet};

use super::json::write_json_lines;
use crate::analysis::annotate::Listing;

impl Listing {
    /// Writes one line of JSON for each instruction.
    pub fn write_json(&self, out: &mut impl Write) -> io::Result<()> {
        write_json_lines(out, &self.instructions)
    }
}
