//! Words the part of a line that follows its margins, in the room that they leave.

use unicode_width::UnicodeWidthStr;

use super::layout::percent;
use super::outline::{Fold, Item};
use super::{Layout, Role, chain};
use crate::analysis::annotate::{InlineChain, Listing};
use crate::analysis::report::Target;
use crate::datatypes::Access;
use crate::model::{Printable, Quantity};
use crate::render::fit::{cut_end, cut_start, fit_name};

/// Remarks line up after instructions that are no longer than this.
const CODE_WIDTH: usize = 32;
/// On a sheet of any width, a chain of inlined functions still gets no more columns than this.
const CHAIN_WIDTH: usize = 80;
/// Names and quoted source are not cut to less than this, and a shorter remark is left out.
const LEAST_WIDTH: usize = 12;
const COMMENT: &str = "// ";
const GAP: &str = "  ";

type Spans = Vec<(Role, String)>;

/// Words the items of one sheet, from the top.
pub(super) struct Wording<'a> {
    listing: &'a Listing,
    layout: Layout<'a>,
    /// The outermost and the innermost library function that were last named.
    callees_above: Option<(&'a str, &'a str)>,
}

impl<'a> Wording<'a> {
    pub(super) fn new(listing: &'a Listing, layout: Layout<'a>) -> Self {
        Self {
            listing,
            layout,
            callees_above: None,
        }
    }

    pub(super) fn spans(&mut self, item: Item, room: Option<usize>) -> Spans {
        let room = room.unwrap_or(usize::MAX);
        match item {
            Item::Folded { count, why } => {
                let count = Quantity(count as u64, "instruction");
                let text = match why {
                    Fold::NotRun => format!("… {count} not seen to run"),
                    Fold::OtherCode => format!("… {count} of other code"),
                };
                vec![(Role::Faint, text)]
            }
            Item::Source { index, ran } => {
                self.callees_above = None;
                self.source(index, ran, room)
            }
            Item::Instruction {
                index,
                ran,
                names_line,
            } => {
                let mut spans = self.instruction(index, ran, room);
                self.add_origin(&mut spans, index, names_line, room);
                spans
            }
            Item::Target { target, .. } => self.target(target, room),
            Item::OtherTargets { targets, .. } => {
                let others = Quantity(targets.len() as u64, "more target").to_string();
                let all = targets.iter().map(|it| it.share).sum();
                vec![share(all), (Role::Faint, others)]
            }
        }
    }

    fn chain_room(&self, room: usize) -> usize {
        self.layout.width.map_or(CHAIN_WIDTH, |_| room)
    }

    /// The text comes before the calls that led to it, but leaves room for its file and line.
    fn source(&self, index: usize, ran: bool, room: usize) -> Spans {
        let instruction = &self.listing.instructions[index];
        let Some(chain) = InlineChain::of(&instruction.location) else {
            return Vec::new();
        };
        let text = match chain.is_innermost() {
            true => instruction.source.as_deref(),
            false => self.layout.own_lines.and_then(|lines| lines.get(index)),
        };
        let mut spans = Vec::new();
        if let Some(text) = text.filter(|text| !text.is_empty()) {
            let needed = GAP.len() + COMMENT.len() + chain::file_and_line(chain.own()).width();
            let room = room.saturating_sub(needed).max(LEAST_WIDTH);
            let text = cut_end(&Printable(text).to_string(), room);
            spans.push((if ran { Role::Source } else { Role::Faint }, text + GAP));
        }
        let room = self.chain_room(room.saturating_sub(width(&spans) + COMMENT.len()));
        spans.push((
            Role::Faint,
            COMMENT.to_owned() + &chain::position(&chain, room),
        ));
        spans
    }

    fn instruction(&self, index: usize, ran: bool, room: usize) -> Spans {
        let (it, function) = (&self.listing.instructions[index], self.listing.function);
        let role = if ran { Role::Plain } else { Role::Faint };
        let (mnemonic, operands) = it.text.split_once(' ').unwrap_or((&it.text, ""));
        let text = format!("  {mnemonic:6} {operands}");
        let mut spans = vec![(role, text.trim_end().to_owned())];
        if let Some(to) = it.branch.as_ref().and_then(|branch| branch.to.as_ref())
            && let Some(place) = to.site.place()
            && (place == function.start || !function.contains(place))
        {
            let room = room.saturating_sub(width(&spans) + " <>".len());
            let name = fit_name(&to.to_string(), room.max(LEAST_WIDTH));
            spans.push((Role::Name, format!(" <{name}>")));
        }
        if let Some(patched) = &it.patched {
            let text = format!("; patched: runs as {}", Printable(patched));
            add_remark(&mut spans, Role::Type, &text, room);
        } else if let Some(data) = &it.data {
            let text = data_remark(data, room.saturating_sub(width(&spans) + GAP.len()));
            add_remark(&mut spans, Role::Type, &text, room);
        }
        spans
    }

    /// Says which line an instruction is of, and through which library functions, where that changes.
    fn add_origin(&mut self, spans: &mut Spans, index: usize, names_line: bool, room: usize) {
        let Some(chain) = InlineChain::of(&self.listing.instructions[index].location) else {
            return;
        };
        let mut words = Vec::from_iter(names_line.then(|| chain::file_and_line(chain.own())));
        let used = width(spans) + GAP.len() + COMMENT.len();
        let used = used + words.first().map_or(0, |line| line.width() + 1);
        let callees = chain.callees().next().zip(chain.callees().last());
        if std::mem::replace(&mut self.callees_above, callees) != callees || names_line {
            words.extend(chain::callees(
                &chain,
                self.chain_room(room.saturating_sub(used)),
            ));
        }
        if !words.is_empty() {
            let text = COMMENT.to_owned() + &words.join(" ");
            add_remark(spans, Role::Faint, &text, room);
        }
    }

    fn target(&self, target: &Target, room: usize) -> Spans {
        let count = (Role::Faint, format!(" ({})", target.count));
        let mut spans = vec![share(target.share), count];
        let room = room.saturating_sub(width(&spans)).max(LEAST_WIDTH);
        let name = match target
            .to
            .site
            .place()
            .and_then(|it| self.listing.index_of(it))
        {
            Some(index @ 1..) => {
                let address = self.listing.instructions[index].address();
                (Role::Plain, format!("{address:#x}"))
            }
            _ => (Role::Name, fit_name(&target.to.to_string(), room)),
        };
        spans.insert(1, name);
        spans
    }
}

/// The member says more than the type, so it is the type that is shortened.
fn data_remark(data: &Access, room: usize) -> String {
    let [whole, type_name] =
        [&data.to_string(), &data.type_name].map(|it| Printable(it).to_string());
    let member = whole.strip_prefix(&type_name).unwrap_or_default();
    let room = room.saturating_sub("; ".len());
    match room.checked_sub(member.width()) {
        Some(room @ LEAST_WIDTH..) => format!("; {}{member}", fit_name(&type_name, room)),
        _ => format!("; {}", cut_start(&whole, room.max(LEAST_WIDTH))),
    }
}

fn share(share: f64) -> (Role, String) {
    (Role::Plain, format!("    → {:>6} ", percent(share)))
}

fn width(spans: &Spans) -> usize {
    spans.iter().map(|(_, text)| text.width()).sum()
}

/// Lines the remark up with the others, as far as there is room for that.
fn add_remark(spans: &mut Spans, role: Role, text: &str, room: usize) {
    let used = width(spans);
    let room = room.saturating_sub(used + GAP.len());
    if room >= LEAST_WIDTH.min(text.width()) {
        let spare = room.saturating_sub(text.width());
        let padding = " ".repeat(CODE_WIDTH.saturating_sub(used).min(spare));
        spans.push((role, format!("{padding}{GAP}{}", cut_end(text, room))));
    }
}
