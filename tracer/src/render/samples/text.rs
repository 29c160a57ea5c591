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

use super::append::{Cursor, append, hex_len, put, put_number};
use super::forms::{Form, Forms, Fragment, Shown, Wording};
use super::words::{FAINT, KIND_WIDTH, Words, painted};
use crate::analysis::Location;
use crate::model::{Arch, BranchCounters, MemoryAccess, Printable, Registers, Sample, StackKind};
use crate::process::{Space, Symbolizer};

const HEADING: Style = Style::new().bold();
const SOURCE: Style = AnsiColor::Blue.on_default();

/// One very long name does not push all other lines of its sample out to its width.
const MAX_COLUMN: u32 = 72;
/// Columns widen in steps, so that they mostly stay put from one sample to the next.
const COLUMN_STEP: u32 = 8;
const REGISTERS_A_LINE: usize = 4;
/// The most bytes in `+0x` and a number, and in what separates an address from the next thing.
const MOST_NUMBER: usize = 24;

pub(super) fn sample(
    out: &mut Vec<u8>,
    sample: &Sample,
    accesses: &[MemoryAccess],
    symbolizer: &Symbolizer,
    forms: &mut Forms,
    words: &Words,
) {
    let (space, colour) = (symbolizer.space(sample), forms.style.colour);
    heading(out, sample, symbolizer, colour);
    match sample.ip {
        Some(ip) => {
            put!(out, " ");
            end_with_address(out, forms.show(space.mapping_of_ip(ip), ip, ip), forms);
        }
        None => append(out, 1, |out| out.end_line()),
    }
    let heading_end = out.len();

    // In call-stack mode the entries are the call stack, which is shown as such.
    if sample.event.stack != StackKind::CallStack || sample.call_chain.is_empty() {
        branches(out, sample, &space, forms, words);
    }
    for &MemoryAccess {
        ip,
        addr,
        size,
        kind,
    } in accesses
    {
        let access = format!(
            "  {:<KIND_WIDTH$}  {size:2} bytes at {:#x} by ",
            kind.name(),
            addr.0
        );
        put!(out, painted(colour, FAINT, &access));
        end_with_address(out, forms.show(space.mapping(ip), ip, ip), forms);
    }
    for (depth, (addr, inside)) in space.frames(sample).enumerate() {
        put!(
            out,
            painted(colour, FAINT, &format!("  #{depth:<KIND_WIDTH$} "))
        );
        end_with_address(out, forms.show(space.mapping(inside), addr, inside), forms);
    }
    for (label, set) in [("regs", &sample.regs), ("user", &sample.user_regs)] {
        if let Some(set) = set {
            registers(out, label, set, sample.event.arch, colour);
        }
    }
    if out.len() > heading_end {
        put!(out, "\n");
    }
}

fn heading(out: &mut Vec<u8>, sample: &Sample, symbolizer: &Symbolizer, colour: bool) {
    const SECOND: u64 = 1_000_000_000;
    if let Some(task) = sample.task {
        let comm = printable(symbolizer.comm(task).unwrap_or("?"));
        match colour {
            true => put!(out, painted(colour, HEADING, &comm), " "),
            false => put!(out, *comm, " "),
        }
        put_number(out, task.pid.0, 0);
        put!(out, "/");
        put_number(out, task.tid.0, 0);
        put!(out, " ");
    }
    if let Some(cpu) = sample.cpu {
        put!(out, "[");
        put_number(out, cpu, 3);
        put!(out, "] ");
    }
    if let Some(time) = sample.time {
        put_number(out, time.0 / SECOND, 0);
        put!(out, ".");
        put_number(out, time.0 % SECOND, 9);
        put!(out, " ");
    }
    put!(out, *printable(&sample.event.name), " ");
    if let Some(mode) = sample.mode {
        put!(out, mode.name(), " ");
    }
}

fn printable(text: &str) -> Cow<'_, str> {
    match text.bytes().all(|byte| byte.is_ascii_graphic()) {
        true => text.into(),
        false => Printable(text).to_string().into(),
    }
}

fn branches(out: &mut Vec<u8>, sample: &Sample, space: &Space, forms: &mut Forms, words: &Words) {
    let ends = forms.show_ends(space, &sample.branches);
    let forms = &*forms;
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
    append(out, most, |out| {
        for (index, (branch, [from, to])) in sample.branches.iter().zip(&ends).enumerate() {
            put!(out, "  ");
            if has_kinds {
                words.kind(out, branch.flags);
            }
            from.put(out, forms);
            out.spaces(columns[0].saturating_sub(from.width) as usize);
            put!(out, " -> ");
            to.put(out, forms);
            if Words::has_flags(branch.flags) || !counters.is_empty() {
                out.spaces(columns[1].saturating_sub(to.width) as usize);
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

fn registers(out: &mut Vec<u8>, mut label: &str, set: &Registers, arch: Arch, colour: bool) {
    let all: Vec<_> = set.iter(arch).collect();
    let runs = all.chunk_by(|(_, a), (_, b)| a.0.len() == b.0.len());
    for line in runs.flat_map(|run| run.chunks((REGISTERS_A_LINE / run[0].1.0.len().max(1)).max(1)))
    {
        let label = format!("  {:KIND_WIDTH$}", std::mem::take(&mut label));
        put!(out, painted(colour, FAINT, &label));
        for (register, value) in line {
            put!(
                out,
                format!("  {:<5} {:<18}", register.name, value.to_string())
            );
        }
        append(out, 1, |out| out.end_line());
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
                put!(text, painted(colour, style, &part));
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

fn end_with_address(out: &mut Vec<u8>, shown: Shown, forms: &Forms) {
    let address = Address::new(shown, forms);
    append(out, MOST_NUMBER + address.wording.size(), |out| {
        address.put(out, forms);
        out.end_line();
    });
}
