//! The report by data type, and how much of a profile it accounts for. `docs/data-types.md` lists the
//! JSON's keys.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::columns::Percent;
use super::table::{Column, Table};
use crate::profile::{Totals, TypeProfile, Weight};
use crate::symbols::types::{Access, Unknown};

/// The samples of one event at one member.
#[derive(Clone, Debug, Serialize)]
pub struct TypeRow<'a> {
    #[serde(flatten)]
    access: &'a Access,
    count: u64,
    /// Of all of the event's occurrences, resolved or not.
    share: f64,
    event: &'a str,
}

impl<'a> TypeRow<'a> {
    /// All rows, hottest first.
    pub fn all(profile: &'a TypeProfile, totals: &'a Totals) -> Vec<Self> {
        let row = |((event, access), weight): (&'a (usize, Access), &Weight)| Self {
            access,
            count: weight.samples,
            share: weight.period as f64 / totals.events[*event].weight.period.max(1) as f64,
            event: &totals.events[*event].info.name,
        };
        let mut rows = Vec::from_iter(profile.touched.iter().map(row));
        rows.sort_by(|a, b| b.share.total_cmp(&a.share).then(b.count.cmp(&a.count)));
        rows
    }

    /// Some rows as a table.
    pub fn table(rows: &[Self], totals: &Totals) -> Table {
        let mut table = Table::default();
        for row in rows {
            let (access, number) = (row.access, Column::number);
            let event = (totals.events.len() > 1).then_some(row.event);
            table.cell(number("Share"), Some(Percent(row.share, 2)));
            table.cell(number("Samples"), Some(row.count));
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

/// What became of the samples. `resolved`, `no_access` and all of `unknown` add up to their number.
#[derive(Clone, Debug, Serialize)]
pub struct TypeSummary {
    resolved: u64,
    no_access: u64,
    unknown: BTreeMap<&'static str, u64>,
    precise: u64,
    imprecise: u64,
    /// How imprecise samples were attributed.
    #[serde(skip_serializing_if = "Option::is_none")]
    skid: Option<&'static str>,
    /// Most frequent first.
    #[serde(skip)]
    reasons: Vec<(Unknown, u64)>,
}

impl TypeSummary {
    /// Sums a profile up.
    pub fn new(profile: &TypeProfile) -> Self {
        let mut unknown = profile.unknown.clone();
        let no_access = unknown.remove(&Unknown::NoAccess).unwrap_or(0);
        let mut reasons = Vec::from_iter(unknown);
        reasons.sort_by_key(|&(_, count)| Reverse(count));
        Self {
            resolved: profile.touched.values().map(|it| it.samples).sum(),
            no_access,
            unknown: reasons
                .iter()
                .map(|&(why, count)| (why.name(), count))
                .collect(),
            precise: profile.precise,
            imprecise: profile.imprecise,
            skid: (profile.imprecise != 0).then_some("previous_instruction"),
            reasons,
        }
    }

    /// The same in sentences.
    pub fn lines(&self) -> Vec<String> {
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
                "{precise} precise samples are charged to the instruction that they name"
            ));
        }
        if imprecise != 0 {
            lines.push(format!(
                "{imprecise} imprecise samples are charged to the instruction that ran before the \
                 one they name, since an interrupt skids past a slow load"
            ));
        }
        lines.push(match resolved + unknown {
            0 => "no sample is at a load or store".into(),
            all => format!(
                "{resolved} of {all} samples have a type ({}); {no_access} more are at no load or store",
                Percent(resolved as f64 / all as f64, 1)
            ),
        });
        let reason = |(why, count): &(Unknown, u64)| format!("{count} unknown: {}", why.describe());
        lines.extend(self.reasons.iter().map(reason));
        lines
    }
}
