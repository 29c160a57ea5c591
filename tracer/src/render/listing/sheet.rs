//! Lays a listing out as lines of text whose parts have roles, for any medium to colour.

use foldhash::HashSet;

use super::arrows::{self, Jump};
use crate::analysis::annotate::{FlowKind, Instruction, Listing};
use crate::analysis::predictability::Predictability;
use crate::model::{BranchKind, Printable, Quantity};

/// How many targets of one branch get a line.
const MAX_TARGETS: usize = 8;
/// A stretch that never ran is folded only if it is longer than this.
const MIN_FOLD: usize = 3;
/// Remarks line up after instructions that are no longer than this.
const CODE_WIDTH: usize = 32;
const BARS: [&str; 8] = ["▏", "▎", "▍", "▌", "▋", "▊", "▉", "█"];

/// How much of a function to show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    /// Every instruction.
    All,
    /// The blocks that were seen to run.
    Hot,
}

/// What a part of a line is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// A figure for code that is at least half as hot as the hottest.
    Hot,
    /// A figure for code that is at least a twentieth as hot as the hottest.
    Warm,
    /// Code that ran, and its figures.
    Plain,
    /// What matters less: addresses, and code that was not seen to run.
    Faint,
    /// The margin of arrows.
    Arrow,
    /// A symbol.
    Name,
    /// Source code.
    Source,
    /// A data type and its member.
    Type,
}

/// One line. Its text is safe for a terminal.
#[derive(Clone, Debug)]
pub struct Line {
    /// Its parts, from the left.
    pub spans: Vec<(Role, String)>,
    /// The index of the instruction that the line shows. A line of source or of targets has none.
    pub instruction: Option<usize>,
    /// The basic block that it belongs to, unless it stands for folded code.
    pub block: Option<usize>,
}

/// A listing as lines.
#[derive(Clone, Debug)]
pub struct Sheet {
    /// The headings of the columns.
    pub heading: String,
    /// The lines below them.
    pub lines: Vec<Line>,
}

type Figure<'a> = &'a dyn Fn(&Listing, usize) -> Option<String>;

/// The columns before the code. A count is shown where a block starts, and wherever it changes.
const COLUMNS: [(&str, Figure); 5] = [
    ("Count", &|listing, index| {
        let key = |it: &Instruction| (it.block, it.count);
        let it = &listing.instructions[index];
        let is_news = index == 0 || key(&listing.instructions[index - 1]) != key(it);
        Some(it.count.filter(|&it| is_news && it != 0)?.to_string())
    }),
    ("Samples", &|listing, index| {
        let samples = listing.instructions[index].samples;
        (samples != 0).then(|| percent(samples as f64 / listing.samples.0 as f64))
    }),
    ("Cycles", &|listing, index| {
        let mean = listing.instructions[index].branch.as_ref()?.mean_cycles?;
        Some(format!("{mean:.1}"))
    }),
    ("Taken", &|listing, index| {
        let it = &listing.instructions[index];
        let branch = it.branch.as_ref()?;
        let times = branch
            .taken
            .filter(|&taken| taken != 0 && it.count.is_none());
        let times = times.map(|taken| format!("{taken}×"));
        branch.taken_rate.map(percent).or(times)
    }),
    ("Mispred", &|listing, index| {
        let branch = listing.instructions[index].branch.as_ref()?;
        branch.mispredict_rate.map(percent)
    }),
];

fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

fn printable(role: Role, text: &str) -> (Role, String) {
    (role, Printable(text).to_string())
}

impl Sheet {
    /// Lays a listing out. Columns with no data are left out.
    pub fn new(listing: &Listing, detail: Detail) -> Self {
        Self::with_estimates(listing, &Predictability::default(), detail)
    }

    /// Like [`Self::new`], with a column of estimated miss rates.
    pub fn with_estimates(listing: &Listing, estimates: &Predictability, detail: Detail) -> Self {
        let mut sheet = Self {
            heading: String::new(),
            lines: code_lines(listing, detail),
        };
        sheet.add_margins(listing, estimates);
        sheet
    }

    /// The line of an instruction or, if that is folded, of the nearest one before it.
    pub fn line_of(&self, instruction: usize) -> usize {
        let is_before = |line: &Line| line.instruction.is_some_and(|it| it <= instruction);
        self.lines.iter().rposition(is_before).unwrap_or(0)
    }

    /// Puts the heat, the figures, the address and the arrows before each line.
    fn add_margins(&mut self, listing: &Listing, estimates: &Predictability) {
        let miss_rate: Figure = &|listing, index| {
            let estimate = estimates.at(listing.instructions[index].place.into())?;
            Some(percent(estimate.estimated_miss_rate))
        };
        let columns = COLUMNS.into_iter().chain([("Est.miss", miss_rate)]);
        let indices = 0..listing.instructions.len();
        let columns = Vec::from_iter(columns.filter_map(|(title, figure)| {
            let cells = indices.clone().filter_map(|index| figure(listing, index));
            let widest = cells.map(|cell| cell.chars().count()).max()?;
            Some((title, figure, widest.max(title.len()) + 1))
        }));
        let last = &listing.instructions[indices.end - 1];
        let digits = format!("{:x}", last.address()).len().max(4);
        self.heading = " ".into();
        for (title, _, width) in &columns {
            self.heading += &format!("{title:>width$} ");
        }
        self.heading += &format!(" {:>digits$}", "Addr");

        let arrows = arrows::draw(self.jumps(listing), self.lines.len());
        for (line, arrows) in self.lines.iter_mut().zip(arrows) {
            let instruction = line.instruction.map(|index| &listing.instructions[index]);
            // Counts hold for a whole block, so its bar runs on past the source lines.
            let block = line.block.map(|block| &listing.blocks[block]);
            let first = block.map(|it| &listing.instructions[it.instructions.start]);
            let counted = first.filter(|it| it.count.is_some());
            let heat = instruction.or(counted).map_or(0.0, |it| it.heat);
            let mut figures = match (heat * BARS.len() as f64).ceil() as usize {
                0 => " ".to_owned(),
                eighths => BARS[eighths - 1].to_owned(),
            };
            for (_, figure, width) in &columns {
                let cell = line.instruction.and_then(|index| figure(listing, index));
                figures += &format!("{:>width$} ", cell.unwrap_or_default());
            }
            let role = match heat {
                0.5.. => Role::Hot,
                0.05.. => Role::Warm,
                _ => Role::Plain,
            };
            let address = instruction.map_or(String::new(), |it| format!("{:x}", it.address()));
            let margins = [
                (role, figures),
                (Role::Faint, format!(" {address:>digits$} ")),
                (Role::Arrow, arrows + " "),
            ];
            line.spans.splice(..0, margins);
        }
    }

    /// The jumps that have both ends on the sheet.
    fn jumps(&self, listing: &Listing) -> Vec<Jump> {
        let mut line_of = vec![None; listing.instructions.len()];
        for (number, line) in self.lines.iter().enumerate() {
            if let Some(index) = line.instruction {
                line_of[index] = Some(number);
            }
        }
        let taken = listing.flows.iter().filter(|it| it.kind == FlowKind::Taken);
        let jumps = taken.filter_map(|flow| {
            Some(Jump {
                from: line_of[listing.blocks[flow.from].instructions.end - 1]?,
                to: line_of[listing.blocks[flow.to].instructions.start]?,
                count: flow.count.unwrap_or(0),
            })
        });
        jumps.collect()
    }
}

fn code_lines(listing: &Listing, detail: Detail) -> Vec<Line> {
    let blocks = listing.blocks.iter().map(|it| it.instructions.clone());
    let ran =
        Vec::from_iter(blocks.map(|it| listing.instructions[it].iter().any(Instruction::ran)));
    let aside = |block, spans| Line {
        spans,
        block,
        instruction: None,
    };
    let (mut lines, mut start, mut position) = (Vec::new(), 0, None);
    let mut quoted = HashSet::default();
    for stretch in listing
        .instructions
        .chunk_by(|a, b| ran[a.block] == ran[b.block])
    {
        let (ran, first) = (ran[stretch[0].block], start);
        start += stretch.len();
        if detail == Detail::Hot && !ran && stretch.len() > MIN_FOLD {
            let text = format!(
                "… {} not seen to run",
                Quantity(stretch.len() as u64, "instruction")
            );
            lines.push(aside(None, vec![(Role::Faint, text)]));
            position = None;
            continue;
        }
        for (instruction, index) in stretch.iter().zip(first..) {
            let (block, here) = (Some(instruction.block), instruction.location.source());
            let mut spans = instruction_spans(listing, instruction, ran);
            // Optimized code alternates between source lines, so a block quotes each line only
            // once.
            if let Some(here) = here.as_ref().filter(|_| here != position) {
                if quoted.insert((block, here.clone())) {
                    lines.push(aside(block, source_spans(instruction, here, ran)));
                } else {
                    let innermost = here.split(" in ").next().unwrap_or(here);
                    add_remark(&mut spans, Role::Faint, &format!("// {innermost}"));
                }
            }
            position = here;
            lines.push(Line {
                spans,
                instruction: Some(index),
                block,
            });
            let targets = target_spans(listing, instruction).into_iter();
            lines.extend(targets.map(|spans| aside(block, spans)));
        }
    }
    lines
}

fn source_spans(instruction: &Instruction, position: &str, ran: bool) -> Vec<(Role, String)> {
    let role = if ran { Role::Source } else { Role::Faint };
    let text = instruction.source.iter().filter(|text| !text.is_empty());
    let text = text.map(|text| printable(role, &format!("{text}  ")));
    text.chain([(Role::Faint, format!("// {position}"))])
        .collect()
}

fn instruction_spans(listing: &Listing, it: &Instruction, ran: bool) -> Vec<(Role, String)> {
    let role = if ran { Role::Plain } else { Role::Faint };
    let (mnemonic, operands) = it.text.split_once(' ').unwrap_or((&it.text, ""));
    let text = format!("  {mnemonic:6} {operands}");
    let mut spans = vec![(role, text.trim_end().to_owned())];
    if let Some(to) = it.branch.as_ref().and_then(|branch| branch.to.as_ref())
        && let Some(place) = to.site.place()
        && (place == listing.function.start || !listing.function.contains(place))
    {
        spans.push((Role::Name, format!(" <{to}>")));
    }
    if let Some(data) = &it.data {
        add_remark(&mut spans, Role::Type, &format!("; {data}"));
    }
    spans
}

fn add_remark(spans: &mut Vec<(Role, String)>, role: Role, text: &str) {
    let used: usize = spans.iter().map(|span| span.1.len()).sum();
    let padding = " ".repeat(CODE_WIDTH.saturating_sub(used));
    spans.push(printable(role, &format!("{padding}  {text}")));
}

/// A line for each target of an indirect call or jump.
fn target_spans(listing: &Listing, instruction: &Instruction) -> Vec<Vec<(Role, String)>> {
    let indirect = instruction.branch.iter();
    let mut indirect =
        indirect.filter(|it| matches!(it.kind, BranchKind::IndCall | BranchKind::IndJump));
    let targets = indirect.next().map_or(&[][..], |branch| &branch.targets);
    let (shown, rest) = targets.split_at(targets.len().min(MAX_TARGETS));
    let share = |share| (Role::Plain, format!("    → {:>6} ", percent(share)));
    let mut lines = Vec::from_iter(shown.iter().map(|target| {
        let within = target.to.site.place().and_then(|it| listing.index_of(it));
        let name = match within {
            Some(index @ 1..) => (
                Role::Plain,
                format!("{:#x}", listing.instructions[index].address()),
            ),
            _ => (Role::Name, target.to.to_string()),
        };
        let count = (Role::Faint, format!(" ({})", target.count));
        vec![share(target.share), name, count]
    }));
    if !rest.is_empty() {
        let others = (
            Role::Faint,
            Quantity(rest.len() as u64, "more target").to_string(),
        );
        lines.push(vec![share(rest.iter().map(|it| it.share).sum()), others]);
    }
    lines
}
