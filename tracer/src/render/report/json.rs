//! Writes the rows of a report as JSON Lines.

use std::io::{self, Write};

use serde::Serialize;

use crate::analysis::report::{End, Report, Row, Target};
use crate::process::Symbolizer;
use crate::render::write_json_lines;

/// A row whose ends have been moved out, to gain the keys that tell namesakes apart.
#[derive(Serialize)]
struct MarkedRow {
    #[serde(flatten)]
    figures: Row,
    #[serde(skip_serializing_if = "Option::is_none")]
    ip: Option<MarkedEnd>,
    #[serde(skip_serializing_if = "Option::is_none")]
    from: Option<MarkedEnd>,
    #[serde(skip_serializing_if = "Option::is_none")]
    to: Option<MarkedEnd>,
    #[serde(skip_serializing_if = "Option::is_none")]
    start: Option<MarkedEnd>,
    #[serde(skip_serializing_if = "Option::is_none")]
    end: Option<MarkedEnd>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    targets: Vec<MarkedTarget>,
}

#[derive(Serialize)]
struct MarkedTarget {
    to: MarkedEnd,
    count: u64,
    share: f64,
}

#[derive(Serialize)]
pub(super) struct MarkedEnd {
    #[serde(flatten)]
    end: End,
    #[serde(skip_serializing_if = "Option::is_none")]
    build: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    compilation: Option<u32>,
}

impl MarkedEnd {
    pub(super) fn new(end: End, symbolizer: &Symbolizer) -> Self {
        let place = end.site.place();
        let place = place.map(|it| (symbolizer.binary(it.binary), it.offset));
        Self {
            build: place.and_then(|(binary, _)| binary.build()),
            compilation: place.and_then(|(binary, offset)| binary.compilation(offset)),
            end,
        }
    }
}

impl Report<'_> {
    /// Writes the [hottest](Self::hottest) rows as JSON Lines.
    pub fn write_json(&self, out: &mut impl Write, limit: usize) -> io::Result<()> {
        let (rows, mut binaries) = (self.hottest(limit), self.symbolizer.binaries());
        match binaries.any(|it| it.is_generated() || it.build().is_some()) {
            true => write_json_lines(out, rows.map(|row| MarkedRow::new(row, self.symbolizer))),
            false => write_json_lines(out, rows),
        }
    }
}

impl MarkedRow {
    fn new(mut row: Row, symbolizer: &Symbolizer) -> Self {
        let mark = |end: End| MarkedEnd::new(end, symbolizer);
        let target = |Target { to, count, share }| MarkedTarget {
            to: mark(to),
            count,
            share,
        };
        Self {
            ip: row.ip.take().map(mark),
            from: row.from.take().map(mark),
            to: row.to.take().map(mark),
            start: row.start.take().map(mark),
            end: row.end.take().map(mark),
            targets: row.targets.drain(..).map(target).collect(),
            figures: row,
        }
    }
}
