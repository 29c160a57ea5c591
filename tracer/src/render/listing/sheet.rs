//! Lays a listing out as lines of text whose parts have roles, for any medium to colour.

use unicode_width::UnicodeWidthStr;

use super::arrows::{self, Jump, Room};
use super::layout::{Layout, Line, Role, percent};
use super::outline::{self, Item};
use super::wording::Wording;
use crate::analysis::annotate::{FlowKind, Listing};

/// A sheet of fewer columns than this has fewer arrows.
const NARROW: usize = 100;
/// If the margins leave fewer columns than this, source lines run across them.
const LEAST_FOR_SOURCE: usize = 60;
const BARS: [&str; 8] = ["▏", "▎", "▍", "▌", "▋", "▊", "▉", "█"];

/// A listing as lines.
#[derive(Clone, Debug)]
pub(crate) struct Sheet {
    /// The headings of the columns.
    pub heading: String,
    /// The lines below them.
    pub lines: Vec<Line>,
}

/// The cell of the instruction with an index. The flag says that its block or its count differs from
/// that of the instruction above it.
type Figure<'a> = &'a dyn Fn(&Listing, usize, bool) -> Option<String>;

/// The columns before the code. A count is shown where a block starts, and wherever it changes.
const COLUMNS: [(&str, Figure); 5] = [
    ("Count", &|listing, index, starts_run| {
        let count = listing.instructions[index].count;
        Some(count.filter(|&it| starts_run && it != 0)?.to_string())
    }),
    ("Samples", &|listing, index, _| {
        let samples = listing.instructions[index].samples;
        (samples != 0).then(|| percent(samples as f64 / listing.samples.0 as f64))
    }),
    ("Cycles", &|listing, index, _| {
        let mean = listing.instructions[index].branch.as_ref()?.mean_cycles?;
        Some(format!("{mean:.1}"))
    }),
    ("Taken", &|listing, index, _| {
        let it = &listing.instructions[index];
        let branch = it.branch.as_ref()?;
        let times = branch
            .taken
            .filter(|&taken| taken != 0 && it.count.is_none());
        let times = times.map(|taken| format!("{taken}×"));
        branch.taken_rate.map(percent).or(times)
    }),
    ("Mispred", &|listing, index, _| {
        let branch = listing.instructions[index].branch.as_ref()?;
        branch.mispredict_rate.map(percent)
    }),
];

impl Sheet {
    /// Lays a listing out as `layout` says. Columns with no data are left out.
    pub(crate) fn new(listing: &Listing, layout: Layout) -> Self {
        let items = outline::items(listing, layout);
        let mut sheet = Self {
            heading: String::new(),
            lines: items.iter().map(|item| item.empty_line(listing)).collect(),
        };
        sheet.add_margins(listing, layout);
        let mut wording = Wording::new(listing, layout);
        for (line, item) in sheet.lines.iter_mut().zip(items) {
            let room_after = |margins: &[(Role, String)]| {
                let used: usize = margins.iter().map(|(_, text)| text.width()).sum();
                layout.width.map(|width| width.saturating_sub(used))
            };
            let is_cramped = room_after(&line.spans).is_some_and(|it| it < LEAST_FOR_SOURCE);
            if is_cramped && matches!(item, Item::Source { .. } | Item::Folded { .. }) {
                let bar = line.spans[0].1.chars().take(1).chain([' ']);
                line.spans = vec![(line.spans[0].0, bar.collect())];
            }
            let room = room_after(&line.spans);
            line.spans.extend(wording.spans(item, room));
        }
        sheet
    }

    /// The line of an instruction or, if that is folded, of the nearest one before it.
    pub(crate) fn line_of(&self, instruction: usize) -> usize {
        let is_before = |line: &Line| line.instruction.is_some_and(|it| it <= instruction);
        self.lines.iter().rposition(is_before).unwrap_or(0)
    }

    /// Puts the heat, the figures, the address and the arrows before each line.
    fn add_margins(&mut self, listing: &Listing, layout: Layout) {
        let miss_rate: Figure = &|listing, index, _| {
            let estimate = layout
                .estimates?
                .at(listing.instructions[index].place.into())?;
            Some(percent(estimate.estimated_miss_rate))
        };
        let load: Figure =
            &|listing, index, _| Some(layout.load_at(&listing.instructions[index])?.to_string());
        let columns = (COLUMNS.into_iter()).chain([("Est.miss", miss_rate), ("Load", load)]);
        let indices = 0..listing.instructions.len();
        let shown = indices.clone();
        let shown = shown.filter(|&index| layout.shows(&listing.instructions[index]));
        let columns = Vec::from_iter(columns.filter_map(|(title, figure)| {
            let cells = shown
                .clone()
                .filter_map(|index| figure(listing, index, true));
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

        let room = match layout.width {
            Some(..NARROW) => Room::NARROW,
            _ => Room::WIDE,
        };
        let arrows = arrows::draw(self.jumps(listing), self.lines.len(), room);
        let mut previous = None;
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
            let run = instruction.map(|it| (it.block, it.count));
            let starts_run = run != previous;
            if run.is_some() || line.block.is_none() {
                previous = run;
            }
            for (_, figure, width) in &columns {
                let cell = line
                    .instruction
                    .and_then(|it| figure(listing, it, starts_run));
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
