//! Decides on a row by the columns that all tables have. Neighbouring rows mostly agree in those.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use chrono::{DateTime, NaiveDate};
use foldhash::HashMap;

use super::names::{Sampling, SamplingNumber, SharedNames};
use super::query::{Query, When};
use super::sums::Sums;
use crate::store::format::decode::Kind::{Integer, Text, Time};
use crate::store::format::decode::{Cell, Kind, Rows, Texts};
use crate::store::format::layout::Table;
use crate::store::format::{VERSION, values};

pub(super) const COLUMNS: [(&str, Kind); 14] = [
    ("format", Integer),
    ("window_start", Time),
    ("window_end", Time),
    ("labels", Text),
    ("host", Text),
    ("comm", Text),
    ("cgroup", Text),
    ("counted_in", Text),
    ("event", Text),
    ("source", Text),
    ("stack", Text),
    ("period", Integer),
    ("period_unit", Text),
    ("depth", Integer),
];

type Cells = [Cell; COLUMNS.len()];

/// The cache of answers is emptied at this size.
const MAX_REMEMBERED: usize = 1 << 14;

/// An error that is no fault of the file.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub(super) struct Refusal(pub anyhow::Error);

/// Tells whether the window of some name is among what is added up.
pub(super) type IsCounted<'a> = &'a dyn Fn(&str) -> Result<bool>;

pub(super) struct Selector<'a> {
    query: &'a Query,
    names: &'a SharedNames,
    /// Without it, a row is selected even if another window counts its samples.
    is_counted: Option<IsCounted<'a>>,
    table: Table,
    date: Option<NaiveDate>,
    last: Option<(Cells, Option<SamplingNumber>)>,
    answers: HashMap<Cells, Option<SamplingNumber>>,
}

/// The losses of a window belong to no one process.
fn applies(key: &str, table: Table) -> bool {
    table != Table::Windows || !["comm", "cgroup"].contains(&key)
}

impl<'a> Selector<'a> {
    /// Fails if the query asks about a column that was left out of the file.
    pub(super) fn new(
        query: &'a Query,
        names: &'a SharedNames,
        is_counted: Option<IsCounted<'a>>,
        rows: &Rows,
        table: Table,
        date: Option<NaiveDate>,
    ) -> Result<Self> {
        for (key, _) in query.conditions.iter().filter(|it| applies(&it.0, table)) {
            let column = Query::COLUMN_KEYS.into_iter().find(|it| it == key);
            let column = column.unwrap_or("labels");
            ensure!(
                rows.has_column(column),
                "its rows were merged without the column {column}, so it cannot be selected by {key}"
            );
        }
        Ok(Self {
            query,
            names,
            is_counted,
            table,
            date,
            last: None,
            answers: HashMap::default(),
        })
    }

    /// How the row was sampled, if it is selected.
    pub(super) fn select(
        &mut self,
        cells: &Cells,
        texts: &Texts,
        sums: &mut Sums,
    ) -> Result<Option<SamplingNumber>> {
        if let Some((last, answer)) = &self.last
            && last == cells
        {
            return Ok(*answer);
        }
        if self.answers.len() >= MAX_REMEMBERED {
            self.answers.clear();
        }
        let answer = match self.answers.get(cells) {
            Some(&answer) => answer,
            None => self.decide(cells, texts, sums)?,
        };
        self.answers.insert(*cells, answer);
        self.last = Some((*cells, answer));
        Ok(answer)
    }

    fn decide(
        &self,
        cells: &Cells,
        texts: &Texts,
        sums: &mut Sums,
    ) -> Result<Option<SamplingNumber>> {
        let [
            format,
            start,
            end,
            labels,
            host,
            comm,
            cgroup,
            counted_in,
            sampling @ ..,
        ] = *cells;
        ensure!(
            format.is_none_or(|it| it == VERSION),
            "it has version {} of the format, and this tracer reads version {VERSION}",
            format.unwrap_or_default()
        );
        let text = |cell| texts.get(cell).map(|it| &**it);
        let time = |cell: Cell| DateTime::from_timestamp_micros(cell?);
        let when = match (time(start), self.date) {
            (Some(start), _) => When::Window(start..time(end).unwrap_or(start)),
            (None, date) => date.map_or(When::Unknown, When::Day),
        };
        let labels = text(labels).map(serde_json::from_str::<BTreeMap<String, String>>);
        let labels = labels.transpose().context("its labels are malformed")?;
        let mut is_selected = self.query.selects_time(&when).map_err(Refusal)?;
        let conditions = self.query.conditions.iter();
        for (key, _) in conditions.filter(|it| applies(&it.0, self.table)) {
            let value = match key.as_str() {
                "host" => text(host),
                "comm" => text(comm),
                "cgroup" => text(cgroup),
                _ => labels.as_ref().and_then(|it| Some(it.get(key)?.as_str())),
            };
            value.inspect(|value| sums.seen.add(key, value));
            is_selected &= self.query.selects_value(key, value);
        }
        let sampling = read_sampling(sampling, texts);
        is_selected &= self.query.selects_event(&sampling.event);
        if is_selected && let Some((is_counted, window)) = self.is_counted.zip(text(counted_in)) {
            is_selected = !is_counted(window).map_err(Refusal)?;
        }
        let number = self.names.sampling(sampling);
        if is_selected && let Some(span) = when.span() {
            sums.cover(span);
        }
        Ok(is_selected.then_some(number))
    }
}

fn read_sampling(cells: [Cell; 6], texts: &Texts) -> Sampling {
    let [event, source, stack, period, unit, depth] = cells;
    let is = |cell, name: &str| texts.get(cell).is_some_and(|it| **it == *name);
    let positive = |cell: Cell| u64::try_from(cell?).ok().filter(|it| *it != 0);
    let mut stacks = values::STACK_KINDS.into_iter().map(values::stack_name);
    Sampling {
        event: texts.get(event).cloned().unwrap_or("[unknown]".into()),
        source: values::SOURCES.into_iter().find(|it| is(source, it.name())),
        stack: stacks.position(|name| is(stack, name)).unwrap_or(0),
        period: positive(period),
        counts_events: is(unit, values::EVENTS),
        depth: positive(depth),
    }
}
