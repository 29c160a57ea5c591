//! Words a chain of inlined functions in as many columns as there are, the user's own line first.
//!
//! ```text
//! app.rs:7 in app::score < … < app.rs:19       the own line, and the calls that led to it
//! via Iterator::sum > … > u64::wrapping_add    the library functions that it called
//! ```

use unicode_width::UnicodeWidthStr;

use crate::analysis::annotate::{InlineChain, SourceFrame};
use crate::analysis::file_name;
use crate::analysis::report::End;
use crate::model::Printable;
use crate::render::fit::brief_name;

/// The most columns for one function's name.
const NAME_WIDTH: usize = 40;
/// The most columns for a chain in a table.
const CELL_WIDTH: usize = 100;

/// As `app.rs:7`.
pub(crate) fn file_and_line(frame: SourceFrame) -> String {
    let file = Printable(file_name(frame.file.unwrap_or("?")));
    match frame.line {
        Some(line) => format!("{file}:{line}"),
        None => file.to_string(),
    }
}

/// The file and line of an end's own line.
pub(crate) fn own_position(end: &End) -> Option<String> {
    Some(file_and_line(
        InlineChain::of(end.location.as_ref()?)?.own(),
    ))
}

fn name(function: &str, width: usize) -> String {
    brief_name(&Printable(function).to_string(), width.min(NAME_WIDTH))
}

fn step(frame: SourceFrame) -> String {
    match frame.function {
        Some(function) => format!("{} in {}", file_and_line(frame), name(function, NAME_WIDTH)),
        None => file_and_line(frame),
    }
}

/// Joins the steps. To fit, it leaves out those before the last, but never the first.
fn join(steps: &[String], separator: &str, room: usize) -> Option<String> {
    let whole = steps.join(separator);
    if whole.width() <= room {
        return Some(whole);
    }
    let (last, before) = steps.split_last()?;
    let mut shorter = (1..before.len()).rev().map(|kept| {
        let mut steps = Vec::from_iter(before[..kept].iter().map(String::as_str));
        steps.extend(["…", last]);
        steps.dedup_by(|a, b| a == b && *a == "…");
        steps.join(separator)
    });
    shorter.find(|text| text.width() <= room)
}

/// The own line and the calls that led to it. The file and line are given even if they do not fit.
pub(super) fn position(chain: &InlineChain, room: usize) -> String {
    let own = chain.own();
    let callers = chain.callers().into_iter();
    let callers = callers.map(|caller| caller.map_or("…".to_owned(), step));
    let steps = Vec::from_iter([step(own)].into_iter().chain(callers));
    let fitting = join(&steps, " < ", room).or_else(|| join(&steps[..1], "", room));
    fitting.unwrap_or_else(|| file_and_line(own))
}

/// The library functions that the own line has called, if there are any and there is room.
pub(super) fn callees(chain: &InlineChain, room: usize) -> Option<String> {
    let (first, room) = (chain.callees().next()?, room.checked_sub("via ".len())?);
    let mut steps = Vec::from_iter(chain.callees().map(|it| name(it, NAME_WIDTH)));
    steps.dedup();
    // The function that the user called and the one that does the work say most.
    if steps.len() > 3 {
        steps.splice(1..steps.len() - 1, ["…".to_owned()]);
    }
    let only_first = || Some(name(first, room)).filter(|it| !it.is_empty() && !it.contains('…'));
    Some(format!(
        "via {}",
        join(&steps, " > ", room).or_else(only_first)?
    ))
}

/// The source of an end, for a table.
pub(crate) fn source_cell(end: &End) -> Option<String> {
    let chain = InlineChain::of(end.location.as_ref()?)?;
    let position = position(&chain, CELL_WIDTH);
    match callees(&chain, CELL_WIDTH.saturating_sub(position.width() + 2)) {
        Some(callees) => Some(format!("{position}, {callees}")),
        None => Some(position),
    }
}
