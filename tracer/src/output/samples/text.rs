//! One sample as text: a heading, then a line for each branch, frame and few registers.
//!
//! ```text
//! div 41/42 [001] 81.234567890 cycles user  main+0x34 (div)
//!   ret       compute_flag+0x1f (div)  -> main+0x2b (div)     predicted        3 cycles
//!   call      main+0x26 (div)          -> compute_flag (div)  mispredicted    21 cycles
//! ```

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use unicode_width::UnicodeWidthStr;

use super::rendered::{Piece, Rendered};
use super::{Location, put, put_hex, put_number};
use crate::model::{
    Arch, BranchFlags, BranchKind, Printable, Registers, RuntimeAddr, Sample, StackKind,
};
use crate::symbols::{Space, Symbolizer};

const HEADING: Style = Style::new().bold();
const FAINT: Style = Style::new().dimmed();
const SOURCE: Style = AnsiColor::Blue.on_default();
const ALARM: Style = AnsiColor::Red.on_default().bold();

const KIND_WIDTH: usize = 8;
/// One very long name does not push all other lines of its sample out to its width.
const MAX_COLUMN: u32 = 72;
/// Columns widen in steps, so that they mostly stay put from one sample to the next.
const COLUMN_STEP: u32 = 8;
const REGISTERS_A_LINE: usize = 4;

/// A line of output that may have colour.
struct Pen<'a> {
    out: &'a mut Vec<u8>,
    colour: bool,
}

impl Pen<'_> {
    #[inline]
    fn paint(&mut self, style: Style, text: &str) {
        if self.colour {
            put!(self.out, format!("{style}{text}{style:#}"));
        } else {
            put!(self.out, text);
        }
    }

    #[inline]
    fn pad(&mut self, from: usize, to: usize) {
        self.out
            .resize(self.out.len() + to.saturating_sub(from), b' ');
    }

    fn end_line(&mut self) {
        let end = self
            .out
            .iter()
            .rposition(|&byte| byte != b' ')
            .map_or(0, |last| last + 1);
        self.out.truncate(end);
        self.out.push(b'\n');
    }
}

/// Writes an address, and returns its width.
pub fn location(
    out: &mut Vec<u8>,
    addr: RuntimeAddr,
    location: Option<&Location>,
    colour: bool,
) -> usize {
    let start = out.len();
    let location = location.filter(|found| found.sym.is_some() || found.file_offset.is_some());
    let Some(location) = location else {
        put_hex(out, addr.0);
        return out.len() - start;
    };
    let dso = location
        .sym
        .is_some()
        .then(|| format!(" ({})", Printable(location.short_dso())));
    let source = location.source().map(|source| format!(" {source}"));
    let mut pen = Pen { out, colour };
    let mut width = 0;
    for (style, part) in [
        (Style::new(), Some(location.to_string())),
        (FAINT, dso),
        (SOURCE, source),
    ] {
        if let Some(part) = part {
            pen.paint(style, &part);
            width += part.width();
        }
    }
    width
}

pub fn sample(
    out: &mut Vec<u8>,
    sample: &Sample,
    symbolizer: &Symbolizer,
    rendered: &mut Rendered,
) -> io::Result<()> {
    let pen = &mut Pen {
        out,
        colour: rendered.style.colour,
    };
    let space = symbolizer.space(sample);
    heading(pen, sample, symbolizer)?;
    if let Some(ip) = sample.ip {
        let piece = rendered.piece(space.mapping_of_ip(ip), ip, ip);
        put!(pen.out, " ", rendered.bytes(piece));
    }
    pen.end_line();
    let heading_end = pen.out.len();

    // In call-stack mode the entries are the call stack, which is shown as such.
    if sample.event.stack != StackKind::CallStack || sample.call_chain.is_empty() {
        branches(pen, sample, &space, rendered)?;
    }
    for (depth, (addr, inside)) in space.frames(sample).enumerate() {
        let piece = rendered.piece(space.mapping(inside), addr, inside);
        pen.paint(FAINT, &format!("  #{depth:<KIND_WIDTH$} "));
        put!(pen.out, rendered.bytes(piece), "\n");
    }
    for (label, set) in [("regs", &sample.regs), ("user", &sample.user_regs)] {
        if let Some(set) = set {
            registers(pen, label, set, sample.event.arch);
        }
    }
    if pen.out.len() > heading_end {
        put!(pen.out, "\n");
    }
    Ok(())
}

fn heading(pen: &mut Pen, sample: &Sample, symbolizer: &Symbolizer) -> io::Result<()> {
    if let Some(task) = sample.task {
        let comm = symbolizer.comm(task).unwrap_or("?");
        pen.paint(HEADING, &Printable(comm).to_string());
        write!(pen.out, " {}/{} ", task.pid, task.tid)?;
    }
    if let Some(cpu) = sample.cpu {
        write!(pen.out, "[{cpu:03}] ")?;
    }
    if let Some(time) = sample.time {
        write!(
            pen.out,
            "{}.{:09} ",
            time.0 / 1_000_000_000,
            time.0 % 1_000_000_000
        )?;
    }
    write!(pen.out, "{} ", Printable(&sample.event.name))?;
    if let Some(mode) = sample.mode {
        put!(pen.out, mode.name(), " ");
    }
    Ok(())
}

fn branches(
    pen: &mut Pen,
    sample: &Sample,
    space: &Space,
    rendered: &mut Rendered,
) -> io::Result<()> {
    let mut piece = |addr| rendered.piece(space.mapping(addr), addr, addr);
    let ends: Vec<[Piece; 2]> = sample
        .branches
        .iter()
        .map(|branch| [piece(branch.from), piece(branch.to)])
        .collect();
    let columns = [0, 1].map(|end| {
        let widths = ends
            .iter()
            .map(|ends| ends[end].width)
            .filter(|&width| width <= MAX_COLUMN);
        widths.max().unwrap_or(0).next_multiple_of(COLUMN_STEP) as usize
    });
    let has_kinds = sample
        .branches
        .iter()
        .any(|branch| branch.flags.kind_code() != 0);

    for (index, (branch, &[from, to])) in sample.branches.iter().zip(&ends).enumerate() {
        put!(pen.out, "  ");
        if has_kinds {
            let kind = branch.flags.kind();
            let name = kind.map_or("?", BranchKind::name);
            pen.paint(kind_style(kind), name);
            pen.pad(name.len(), KIND_WIDTH);
            put!(pen.out, "  ");
        }
        put!(pen.out, rendered.bytes(from));
        pen.pad(from.width as usize, columns[0]);
        put!(pen.out, " -> ", rendered.bytes(to));
        pen.pad(to.width as usize, columns[1]);
        flags(pen, branch.flags);
        if let (Some(layout), Some(&word)) =
            (&sample.event.counters, sample.branch_counters.get(index))
        {
            for (event, value) in layout.decode(word) {
                let or_more = if value.saturated { '+' } else { ' ' };
                write!(pen.out, "  {}={}{or_more}", Printable(event), value.count)?;
            }
        }
        pen.end_line();
    }
    Ok(())
}

fn kind_style(kind: Option<BranchKind>) -> Style {
    use BranchKind::*;
    match kind {
        Some(Cond | Jump | IndJump) => AnsiColor::Cyan.on_default(),
        Some(Call | IndCall | CondCall) => AnsiColor::Green.on_default(),
        Some(Ret | CondRet) => AnsiColor::Yellow.on_default(),
        Some(_) => AnsiColor::Magenta.on_default(),
        None => FAINT,
    }
}

fn flags(pen: &mut Pen, flags: BranchFlags) {
    match flags.mispredicted() {
        Some(true) => pen.paint(ALARM, "  mispredicted"),
        Some(false) => pen.paint(FAINT, "  predicted   "),
        None => {}
    }
    if let Some(cycles) = flags.cycles() {
        pen.pad(cycles.ilog10() as usize, 5);
        put_number(pen.out, cycles);
        put!(pen.out, if cycles == 1 { " cycle " } else { " cycles" });
    }
    if let Some(speculation) = flags.speculation() {
        put!(pen.out, "  ");
        pen.paint(
            if flags.is_wrong_path() { ALARM } else { FAINT },
            speculation.name(),
        );
    }
    if flags.in_transaction() {
        put!(pen.out, "  in_tx");
    }
    if flags.aborted() {
        pen.paint(ALARM, "  abort");
    }
}

fn registers(pen: &mut Pen, mut label: &str, set: &Registers, arch: Arch) {
    let all: Vec<_> = set.iter(arch).collect();
    let runs = all.chunk_by(|(_, a), (_, b)| a.0.len() == b.0.len());
    for line in runs.flat_map(|run| run.chunks((REGISTERS_A_LINE / run[0].1.0.len().max(1)).max(1)))
    {
        pen.paint(
            FAINT,
            &format!("  {:KIND_WIDTH$}", std::mem::take(&mut label)),
        );
        for (register, value) in line {
            put!(
                pen.out,
                format!("  {:<5} {:<18}", register.name, value.to_string())
            );
        }
        pen.end_line();
    }
}
