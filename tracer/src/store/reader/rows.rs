//! Reads the files of one part, and adds their selected rows to the sums.

use anyhow::{Context, Result, anyhow};

use super::Query;
use super::cells::{self, CellReader};
use super::inventory::Part;
use super::names::SharedNames;
use super::overlap::Contents;
use super::selector::{self, Refusal, Selector};
use super::sums::{Row, Sums};
use crate::store::format::decode::Rows;
use crate::store::format::layout::Table;
use crate::store::location::ReadError;

/// Why a part was not added.
pub(super) enum Failure {
    /// Nothing of it was added. This says why, to the user.
    Damaged(String),
    /// No answer can be given.
    Fatal(anyhow::Error),
}

pub(super) struct RowReader<'a> {
    query: &'a Query,
    names: &'a SharedNames,
    contents: &'a Contents<'a>,
    pub sums: Sums,
}

impl<'a> RowReader<'a> {
    pub(super) fn new(query: &'a Query, names: &'a SharedNames, contents: &'a Contents) -> Self {
        let sums = Sums::default();
        Self {
            query,
            names,
            contents,
            sums,
        }
    }

    pub(super) fn add(&mut self, part: &Part) -> Result<(), Failure> {
        let fatal = |path: &str, error: anyhow::Error| {
            Failure::Fatal(error.context(format!("cannot read {}/{path}", part.store)))
        };
        let mut files = Vec::new();
        for (table, path) in &part.files {
            let damaged = |error: anyhow::Error| match error.downcast() {
                Ok(Refusal(error)) => fatal(path, error),
                Err(error) => Failure::Damaged(format!(
                    "passed over {}/{path}{}: {error:#}",
                    part.store,
                    if part.files.len() > 1 {
                        " and its window"
                    } else {
                        ""
                    }
                )),
            };
            let rows = match part.store.get(path) {
                Ok(bytes) => Rows::open(bytes)
                    .context("it is damaged")
                    .map_err(damaged)?,
                Err(ReadError::Other(error)) if part.store.folder().is_none() => {
                    return Err(fatal(path, error));
                }
                Err(error) => return Err(damaged(error.into())),
            };
            for name in cells::required(*table) {
                if !rows.has_column(name) {
                    return Err(damaged(anyhow!("it has no column {name}")));
                }
            }
            // A file that fails halfway must add nothing. So a doubtful one gets a trial run.
            if !rows.is_sure_to_read() || *table == Table::Windows {
                let selected = self.read(&rows, *table, part, |_, _| Ok(()));
                if !selected.map_err(damaged)? && *table == Table::Windows {
                    return Ok(());
                }
            }
            files.push((*table, path, rows));
        }
        for (table, path, rows) in files {
            let added = self.read(&rows, table, part, Sums::add);
            added.map_err(|error| fatal(path, error))?;
        }
        Ok(())
    }

    /// Hands the selected rows to `take`, and returns whether there were any.
    fn read(
        &mut self,
        rows: &Rows,
        table: Table,
        part: &Part,
        take: impl Fn(&mut Sums, Row) -> Result<()>,
    ) -> Result<bool> {
        let own_columns = cells::columns(table);
        let is_counted = |window: &str| self.contents.counts(window);
        let mut selector = Selector::new(
            self.query,
            self.names,
            Some(&is_counted),
            rows,
            table,
            part.date,
        )
        .map_err(|error| anyhow!(Refusal(error)))?;
        let (mut reader, mut has_selected) = (CellReader::new(self.names), false);
        let columns = [&selector::COLUMNS[..], &own_columns].concat();
        rows.for_each(&columns, |cells, texts| {
            let (shared, own) = cells.split_first_chunk().context("a column is missing")?;
            if let Some(sampling) = selector.select(shared, texts, &mut self.sums)? {
                has_selected = true;
                take(&mut self.sums, reader.row(table, sampling, own, texts)?)?;
            }
            Ok(())
        })?;
        Ok(has_selected)
    }
}
