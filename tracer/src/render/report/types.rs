//! Lays the report by data type out as a table and sentences.

use crate::analysis::report::{TypeRow, TypeSummary};
use crate::datatypes::Unknown;
use crate::model::Quantity;
use crate::profile::Totals;
use crate::render::number::Percent;
use crate::render::{Column, Table};

impl TypeRow<'_> {
    /// Some rows as a table.
    pub(crate) fn table(rows: &[Self], totals: &Totals) -> Table {
        let mut table = Table::default();
        for row in rows {
            let (access, number) = (row.access, Column::number);
            let event = (totals.events.len() > 1).then_some(row.event);
            table.cell(number("Share"), Some(Percent(row.share, 2)));
            table.cell(number("Reads"), row.traffic.map(|it| it.reads));
            table.cell(number("Writes"), row.traffic.map(|it| it.writes));
            table.cell(
                number("Samples"),
                Some(row.traffic.map_or(row.count, |it| it.samples)),
            );
            table.cell(Column::text("Event"), event);
            table.cell(number("Offset"), Some(format_args!("{:#x}", access.offset)));
            table.cell(number("Size"), Some(access.size));
            table.cell(number("Cache line"), access.cache_line);
            table.cell(Column::name("Type"), Some(&access.type_name));
            table.cell(Column::name("Member"), access.member.as_ref());
            table.cell(Column::aside("Variable"), access.variable.as_ref());
            table.end_row();
        }
        table
    }
}

impl TypeSummary {
    /// The summary in sentences.
    pub(crate) fn lines(&self) -> Vec<String> {
        let Self {
            resolved,
            no_access,
            precise,
            imprecise,
            ..
        } = *self;
        let unknown: u64 = self.unknown.values().sum();
        let mut lines = Vec::new();
        if precise != 0 {
            lines.push(format!(
                "{} charged to the instruction that {}",
                Quantity(precise, "precise sample").with_verb("is", "are"),
                if precise == 1 {
                    "it names"
                } else {
                    "they name"
                }
            ));
        }
        if imprecise != 0 {
            lines.push(format!(
                "{} charged to the instruction that ran before the one {}, since an interrupt \
                 skids past a slow load",
                Quantity(imprecise, "imprecise sample").with_verb("is", "are"),
                if imprecise == 1 {
                    "it names"
                } else {
                    "they name"
                }
            ));
        }
        lines.push(match resolved + unknown {
            0 if self.counts_accesses => "no load or store outside the stack was recorded".into(),
            all if self.counts_accesses => format!(
                "{resolved} of {} {} a type ({}); those of the stack are not recorded",
                Quantity(all, "access"),
                if resolved == 1 { "has" } else { "have" },
                Percent(resolved as f64 / all as f64, 1),
            ),
            0 => "no sample is at a load or store".into(),
            all => format!(
                "{resolved} of {} {} a type ({}); {no_access} more {} at no load or store",
                Quantity(all, "sample"),
                if resolved == 1 { "has" } else { "have" },
                Percent(resolved as f64 / all as f64, 1),
                if no_access == 1 { "is" } else { "are" }
            ),
        });
        let reason = |(why, count): &(Unknown, u64)| format!("{count} unknown: {}", why.describe());
        lines.extend(self.reasons.iter().map(reason));
        lines
    }
}
