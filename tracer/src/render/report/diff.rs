//! Lays the changes between two runs out as tables, with each branch's change in words.

use crate::analysis::diff::{BranchChange, BranchSide, Diff, Follows, FunctionChange, Presence};
use crate::analysis::file_name;
use crate::render::fit::brief_name;
use crate::render::listing::own_position;
use crate::render::number::Percent;
use crate::render::{Column, Table};

/// How many targets of an indirect branch are named.
const MAX_TARGETS: usize = 2;

/// How many characters a name in a note gets.
const NOTE_NAME: usize = 40;

/// A mark for a significant row, in a table that has others too.
fn mark(is_significant: bool, all_are: bool) -> Option<&'static str> {
    (is_significant && !all_are).then_some("yes")
}

impl FunctionChange {
    /// Whether it is new or has vanished, and what its change follows from. Untrusted.
    pub(crate) fn note(&self) -> Option<String> {
        let presence = self.presence.map(|it| match it {
            Presence::New => "new".to_owned(),
            Presence::Vanished => "vanished".to_owned(),
        });
        let follows = self.follows.as_ref().map(|it| match it {
            Follows::Callee(name) => format!("in its callee {}", brief_name(name, NOTE_NAME)),
            Follows::Caller(name) => format!("from its caller {}", brief_name(name, NOTE_NAME)),
            Follows::Others if self.only_in_own_code => {
                "its own code takes about as long; others changed".into()
            }
            Follows::Others => "takes about as long; others changed".into(),
        });
        let parts = presence.into_iter().chain(follows);
        parts.reduce(|first, second| format!("{first}, {second}"))
    }

    /// Some rows as a table.
    pub(crate) fn table(rows: &[&Self]) -> Table {
        let (mut table, number) = (Table::default(), Column::number);
        let all_are_significant = rows.iter().all(|row| row.significant);
        for row in rows {
            let sides = [row.old, row.new];
            let has_totals = sides.iter().flatten().any(|it| it.total_share.is_some());
            for (title, side) in ["Old", "New"].into_iter().zip(sides) {
                table.cell(number(title), side.map(|it| Percent(it.widest_share(), 2)));
            }
            table.cell(
                number("Change"),
                Some(format_args!("{:+.2}", 100.0 * row.difference())),
            );
            for (title, side) in ["Old self", "New self"].into_iter().zip(sides) {
                let own = side.filter(|_| has_totals).map(|it| Percent(it.share, 2));
                table.cell(number(title), own);
            }
            table.cell(
                number("CPU time"),
                row.time_gained().map(|it| format!("{it:+.3} s")),
            );
            table.cell(
                Column::text("Significant"),
                mark(row.significant, all_are_significant),
            );
            table.cell(
                Column::name("Function"),
                row.function.as_deref().or(Some("[unknown]")),
            );
            table.cell(
                Column::aside("Binary"),
                row.binary.as_deref().map(file_name),
            );
            table.cell(Column::text("Note"), row.note());
            table.end_row();
        }
        table
    }
}

impl BranchChange {
    /// Some rows as a table.
    pub(crate) fn table(rows: &[&Self]) -> Table {
        let (mut table, number) = (Table::default(), Column::number);
        let all_are_significant = rows.iter().all(|row| row.significant);
        for row in rows {
            let from = row.new.as_ref().or(row.old.as_ref()).map(|it| &it.from);
            let line = from.and_then(own_position);
            table.cell(
                number("Old count"),
                row.old.as_ref().map(|it| it.executions),
            );
            table.cell(
                number("New count"),
                row.new.as_ref().map(|it| it.executions),
            );
            table.cell(
                Column::text("Significant"),
                mark(row.significant, all_are_significant),
            );
            table.cell(Column::name("Branch"), from);
            table.cell(Column::aside("Line"), line);
            table.cell(Column::text("Change"), Some(row.in_words()));
            table.end_row();
        }
        table
    }

    /// The change as a sentence, such as `this loop ran 2 times and now runs 12`. Untrusted.
    pub(crate) fn in_words(&self) -> String {
        let (old, new) = match (&self.old, &self.new) {
            (Some(old), Some(new)) => (old, new),
            (None, _) => return "new: it was not seen to run before".into(),
            (_, None) => return "vanished: it is no longer seen to run".into(),
        };
        match (
            old.iterations.zip(new.iterations),
            old.taken_rate.zip(new.taken_rate),
        ) {
            (Some((old, new)), _) => {
                let (old, new) = (times(old), times(new));
                let noun = if old == "1" { "time" } else { "times" };
                format!("this loop ran {old} {noun} and now runs {new}")
            }
            (_, Some((old, new))) => {
                let remark = if self.inverted {
                    ", with its condition inverted"
                } else {
                    ""
                };
                format!(
                    "was taken {} of the time and now {}{remark}",
                    Percent(old, 1),
                    Percent(new, 1)
                )
            }
            _ => format!("went to {} and now to {}", spread(old), spread(new)),
        }
    }
}

/// A mean number of iterations, with a decimal only where it tells something.
fn times(mean: f64) -> String {
    let decimals = if mean < 10.0 { 10.0 } else { 1.0 };
    ((mean * decimals).round() / decimals).to_string()
}

fn spread(side: &BranchSide) -> String {
    let targets = side.targets.iter().take(MAX_TARGETS);
    Vec::from_iter(targets.map(|it| format!("{} ({})", it.to, Percent(it.share, 1)))).join(", ")
}

impl Diff<'_> {
    /// How the CPU time of the whole changed, which shares cannot show.
    pub(crate) fn cpu_time_in_words(&self) -> Option<String> {
        let [old, new] = self.cpu_time_ns().map(|time| Some(time? as f64 / 1e9));
        let (old, new) = old.zip(new)?;
        let percent = 100.0 * (new / old - 1.0);
        Some(format!(
            "CPU time went from {old:.2} s to {new:.2} s ({percent:+.1}%)"
        ))
    }
}
