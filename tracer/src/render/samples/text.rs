//! One sample as text: a heading, then a line for each branch, frame and few registers.
//!
//! ```text
//! div 41/42 [001] 81.234567890 cycles user  main+0x34 (div)
//!   ret       compute_flag+0x1f (div)  -> main+0x2b (div)     predicted        3 cycles
//!   call      main+0x26 (div)          -> compute_flag (div)  mispredicted    21 cycles
//! ```

use std::borrow::Cow;

use anstyle::{AnsiColor, Style};
use unicode_width::UnicodeWidthStr;

use super::forms::{Form, Forms, Fragment, Wording};
use super::namer::{Named, Shown};
use super::output::{Cursor, Output, hex_len, put};
use super::words::{FAINT, KIND_WIDTH, Words, painted};
use crate::analysis::Location;
use crate::model::{Arch, BranchCounters, CUT, CUT_NAME, Printable, Registers, StackKind};

const HEADING: Style = Style::new().bold();
const SOURCE: Style = AnsiColor::Blue.on_default();

/// One very long name does not push all other lines of its sample out to its width.
const MAX_COLUMN: u32 = 72;
/// Columns widen in steps, so that they mostly stay put from one sample to the next.
const COLUMN_STEP: u32 = 8;
const REGISTERS_A_LINE: usize = 4;
/// The most bytes in `+0x` and a number, and in what separates an address from the next thing.
const MOST_NUMBER: usize = 24;

pub(super) fn sample(out: &mut Output, named: &Named, forms: &Forms, words: &Words) {
    let (sample, colour) = (named.sample, words.colour);
    heading(out, named, colour);
    match named.ip {
        Some(ip) => {
            put!(out, " ");
            end_with_address(out, ip, forms);
        }
        None => out.append(1, |out| out.end_line()),
    }
    let heading_end = out.len;

    // In call-stack mode the entries are the call stack, which is shown as such.
    if sample.event.stack != StackKind::CallStack || sample.call_chain.is_empty() {
        branches(out, named, forms, words);
    }
    for (access, &ip) in sample
        .accesses()
        .unwrap_or_default()
        .iter()
        .zip(named.accesses)
    {
        let (kind, size, addr) = (access.kind.name(), access.size, access.addr.0);
        let access = format!("  {kind:<KIND_WIDTH$}  {size:2} bytes at {addr:#x} by ");
        put!(out, *painted(colour, FAINT, &access));
        end_with_address(out, ip, forms);
    }
    for (depth, &frame) in named.frames.iter().enumerate() {
        put!(
            out,
            *painted(colour, FAINT, &format!("  #{depth:<KIND_WIDTH$} "))
        );
        match frame.addr {
            CUT => put!(out, CUT_NAME, "\n"),
            _ => end_with_address(out, frame, forms),
        }
    }
    for (label, set) in [("regs", &sample.regs), ("user", &sample.user_regs)] {
        if let Some(set) = set {
            registers(out, label, set, sample.event.arch, colour);
        }
    }
    if out.len > heading_end {
        put!(out, "\n");
    }
}

fn heading(out: &mut Output, &Named { sample, comm, .. }: &Named, colour: bool) {
    const SECOND: u64 = 1_000_000_000;
    if let Some(task) = sample.task {
        let comm = printable(comm.unwrap_or("?"));
        put!(out, *painted(colour, HEADING, &comm), " ");
        out.number(task.pid.0, 0);
        put!(out, "/");
        out.number(task.tid.0, 0);
        put!(out, " ");
    }
    if let Some(cpu) = sample.cpu {
        put!(out, "[");
        out.number(cpu, 3);
        put!(out, "] ");
    }
    if let Some(time) = sample.time {
        out.number(time.0 / SECOND, 0);
        put!(out, ".");
        out.number(time.0 % SECOND, 9);
        put!(out, " ");
    }
    put!(out, *printable(&sample.event.name), " ");
    if let Some(mode) = sample.mode {
        put!(out, mode.name(), " ");
    }
}

fn printable(text: &str) -> Cow<'_, str> {
    match Printable(text).is_plain_ascii() {
        true => text.into(),
        false => Printable(text).to_string().into(),
    }
}

fn branches(out: &mut Output, &Named { sample, ends, .. }: &Named, forms: &Forms, words: &Words) {
    let ends = Vec::from_iter(
        ends.iter()
            .map(|&[from, to]| [Address::new(from, forms), Address::new(to, forms)]),
    );
    let (mut columns, mut wordings) = ([0; 2], 0);
    for ends in &ends {
        for (column, end) in columns.iter_mut().zip(ends) {
            *column = end.width.min(MAX_COLUMN).max(*column);
            wordings += end.wording.size();
        }
    }
    let columns = columns.map(|width| width.next_multiple_of(COLUMN_STEP));
    let has_kinds = sample.branches.iter().any(|it| it.flags.kind_code() != 0);
    let layout = sample.event.counters.as_ref();
    let counters = layout.map_or_else(Vec::new, |layout| {
        Vec::from_iter(
            sample
                .branch_counters
                .iter()
                .map(|&word| counters(layout, word)),
        )
    });

    let most_a_line = Words::MOST + 2 * MOST_NUMBER + (columns[0] + columns[1]) as usize;
    let most =
        ends.len() * most_a_line + wordings + counters.iter().map(String::len).sum::<usize>();
    out.append(most, |out| {
        for (index, (branch, [from, to])) in sample.branches.iter().zip(&ends).enumerate() {
            put!(out, "  ");
            if has_kinds {
                words.kind(out, branch.flags);
            }
            from.put(out, forms);
            out.spaces(columns[0].saturating_sub(from.width));
            put!(out, " -> ");
            to.put(out, forms);
            if Words::has_flags(branch.flags) || !counters.is_empty() {
                out.spaces(columns[1].saturating_sub(to.width));
                words.flags(out, branch.flags);
            }
            if let Some(counters) = counters.get(index) {
                put!(out, counters);
            }
            out.end_line();
        }
    });
}

fn counters(layout: &BranchCounters, word: u64) -> String {
    let shown = layout.decode(word).map(|(event, value)| {
        let or_more = if value.saturated { '+' } else { ' ' };
        format!("  {}={}{or_more}", Printable(event), value.count)
    });
    shown.collect()
}

fn registers(out: &mut Output, mut label: &str, set: &Registers, arch: Arch, colour: bool) {
    let all: Vec<_> = set.iter(arch).collect();
    let runs = all.chunk_by(|(_, a), (_, b)| a.0.len() == b.0.len());
    for line in runs.flat_map(|run| run.chunks((REGISTERS_A_LINE / run[0].1.0.len().max(1)).max(1)))
    {
        let label = format!("  {:KIND_WIDTH$}", std::mem::take(&mut label));
        put!(out, *painted(colour, FAINT, &label));
        for (register, value) in line {
            put!(
                out,
                format!("  {:<5} {:<18}", register.name, value.to_string())
            );
        }
        out.append(1, |out| out.end_line());
    }
}

/// What stands before and after the number of an address.
pub(super) fn wording(text: &mut Vec<u8>, location: &Location, colour: bool) -> Wording {
    let short_dso = Printable(location.short_dso());
    let (name, dso) = match (&location.sym, location.file_offset) {
        (Some(symbol), _) => (
            Printable(symbol).to_string(),
            Some(format!(" ({short_dso})")),
        ),
        (None, Some(_)) => (short_dso.to_string(), None),
        (None, None) => return Wording::default(),
    };
    let source = location.source().map(|source| format!(" {source}"));
    let mut width = name.width();
    let head = Fragment::of(text, |text| put!(text, name));
    let tail = Fragment::of(text, |text| {
        for (style, part) in [(FAINT, dso), (SOURCE, source)] {
            if let Some(part) = part {
                put!(text, *painted(colour, style, &part));
                width += part.width();
            }
        }
    });
    Wording {
        head,
        tail,
        width: width as u32,
        ..Wording::default()
    }
}

/// An address as text.
struct Address<'a> {
    wording: &'a Wording,
    number: Option<u64>,
    width: u32,
}

impl<'a> Address<'a> {
    #[inline(always)]
    fn new(shown: Shown, forms: &'a Forms) -> Self {
        let form = forms.of(shown);
        let (wording, number) = (&form.wording, number(form, shown));
        let prefix = if wording.width == 0 { "0x" } else { "+0x" };
        let digits = number.map_or(0, |number| prefix.len() as u32 + hex_len(number));
        Self {
            wording,
            number,
            width: wording.width + digits,
        }
    }

    #[inline(always)]
    fn put(&self, out: &mut Cursor, forms: &Forms) {
        forms.put(out, self.wording.head);
        if let Some(number) = self.number {
            if self.wording.width != 0 {
                put!(out, "+");
            }
            put!(out, "0x");
            out.hex(number);
        }
        forms.put(out, self.wording.tail);
    }
}

/// The offset in the symbol, unless it is zero; without a symbol, the most useful number known.
#[inline(always)]
fn number(form: &Form, Shown { addr, place, .. }: Shown) -> Option<u64> {
    match form.symbol_start {
        Some(start) => Some(place.0.wrapping_sub(start)).filter(|&offset| offset != 0),
        None if form.has_file_offset => Some(place.0.wrapping_add(form.vaddr_bias.unwrap_or(0))),
        None => Some(addr.0),
    }
}

fn end_with_address(out: &mut Output, shown: Shown, forms: &Forms) {
    let address = Address::new(shown, forms);
    out.append(MOST_NUMBER + address.wording.size(), |out| {
        address.put(out, forms);
        out.end_line();
    });
}
