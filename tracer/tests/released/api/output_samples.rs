//! `tracer::output::samples` as it was released.

use std::fmt::{Debug, Display};
use std::io;

use serde::Serialize;
use tracer::model::{Event, FileOffset, Sample};
use tracer::output::samples::{Counts, Hex, Inlined, Location, Printer, Style, write_json};
use tracer::symbols::{Binary, Place, Symbolizer};

fn free_functions() {
    fn call_write_json<W: io::Write + ?Sized>(
        out: &mut W,
        value: &(impl Serialize + ?Sized),
    ) -> io::Result<()> {
        write_json(out, value)
    }
}

fn counts() {
    all_fields!(Counts {
        seen: u64,
        filtered: u64,
        samples: u64,
        branches: u64,
        lost: u64,
        throttled: u64,
    });
    implements!(Counts: Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Display, Send, Sync);
    let _: fn(&mut Counts, &Event, bool) = Counts::add;
}

fn hex() {
    let _: fn(u64) -> Hex = Hex;
    implements!(Hex: Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Send, Sync);
}

fn inlined() {
    all_fields!(Inlined {
        sym: Option<String>,
        call_file: Option<String>,
        call_line: Option<u32>,
    });
    implements!(Inlined: Clone, Debug, PartialEq, Eq, Serialize, Send, Sync);
}

fn location() {
    all_fields!(Location {
        dso: String,
        file_offset: Option<Hex>,
        vaddr: Option<Hex>,
        sym: Option<String>,
        off: Option<u64>,
        file: Option<String>,
        line: Option<u32>,
        inlined: Vec<Inlined>,
    });
    implements!(Location: Clone, Debug, Default, PartialEq, Eq, Serialize, Display, Send, Sync);
    let _: fn(&Symbolizer, Place, bool) -> Location = Location::of;
    let _: fn(&Binary, FileOffset, FileOffset, bool) -> Location = Location::within;
    let _: fn(&Location) -> &str = Location::short_dso;
    let _: fn(&Location) -> Option<String> = Location::source;
}

fn printer() {
    implements!(Printer<Vec<u8>>: Send);
    implements!(Printer<Vec<u8>>: Sync);
    fn new<W: io::Write>(out: W, style: Style) -> Printer<W> {
        Printer::new(out, style)
    }
    fn print<W: io::Write>(
        this: &mut Printer<W>,
        sample: &Sample,
        symbolizer: &Symbolizer,
    ) -> io::Result<()> {
        Printer::print(this, sample, symbolizer)
    }
    fn flush<W: io::Write>(this: &mut Printer<W>) -> io::Result<()> {
        Printer::flush(this)
    }
}

fn style() {
    all_fields!(Style {
        json: bool,
        colour: bool,
        lines: bool,
    });
    implements!(Style: Clone, Copy, Debug, Default, Send, Sync);
}
