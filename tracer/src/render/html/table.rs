//! A table as columns of true values. The script formats, sorts and filters them.

use serde::Serialize;
use serde_json::Value;

/// What the values of a column are.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Format {
    Count,
    /// A number that names something, such as a thread, or that counts bytes.
    Integer,
    /// A part of the whole table, from 0 to 1. It is drawn with a bar.
    Share,
    /// A part of the row's own count, from 0 to 1.
    Rate,
    /// A difference between two shares.
    Change,
    /// A difference between two times.
    Seconds,
    Mean,
    /// A short label.
    Word,
    /// Text that can be long.
    Text,
    /// A source file and line, as `div.c:12`.
    Position,
    /// Text that must not be cut.
    Sentence,
    /// The index of a function.
    Function,
    /// In a diff, the number of a side and the index of a function there.
    SideFunction,
    /// A [`Link`](super::functions::Link) to an instruction.
    Site,
    /// The offset and size of some bytes in a cache line.
    Bytes,
}

#[derive(Serialize)]
pub(super) struct Column {
    title: String,
    format: Format,
    /// What the column means.
    #[serde(skip_serializing_if = "Option::is_none")]
    hint: Option<String>,
    /// In a diff, the side whose functions the values refer to.
    #[serde(skip_serializing_if = "Option::is_none")]
    run: Option<usize>,
    values: Vec<Value>,
}

#[derive(Serialize)]
pub(super) struct Table {
    /// Its name in addresses.
    pub id: &'static str,
    title: &'static str,
    /// What the table ranks, such as `branches`, and how many of those the page holds and there are.
    noun: &'static str,
    held: usize,
    total: usize,
    /// The rows that have the same value in this column belong together.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grouped_by: Option<&'static str>,
    pub notes: Vec<String>,
    columns: Vec<Column>,
}

impl Table {
    pub(super) fn new(id: &'static str, title: &'static str, noun: &'static str) -> Self {
        Self {
            id,
            title,
            noun,
            held: 0,
            total: 0,
            grouped_by: None,
            notes: Vec::new(),
            columns: Vec::new(),
        }
    }

    /// Takes the first `limit` of all the things that the table ranks, and notes how many there are.
    pub(super) fn hold<T>(
        &mut self,
        all: impl ExactSizeIterator<Item = T>,
        limit: usize,
    ) -> Vec<T> {
        (self.total, self.held) = (all.len(), all.len().min(limit));
        all.take(limit).collect()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.total == 0
    }

    /// Adds columns that have a value for each of `rows`.
    pub(super) fn fill<'a, R>(&'a mut self, rows: &'a [R]) -> Filler<'a, R> {
        Filler {
            columns: &mut self.columns,
            rows,
            has_added: false,
        }
    }
}

pub(super) struct Filler<'a, R> {
    columns: &'a mut Vec<Column>,
    rows: &'a [R],
    has_added: bool,
}

impl<'a, R> Filler<'a, R> {
    /// Adds a column, unless it has no value at all.
    pub(super) fn column<V: Serialize>(
        &mut self,
        title: &str,
        format: Format,
        value: impl FnMut(&'a R) -> V,
    ) -> &mut Self {
        let to_json = |value| serde_json::to_value(value).unwrap_or_default();
        let values = Vec::from_iter(self.rows.iter().map(value).map(to_json));
        self.has_added = !values.iter().all(Value::is_null);
        if self.has_added {
            self.columns.push(Column {
                title: title.into(),
                format,
                hint: None,
                run: None,
                values,
            });
        }
        self
    }

    /// Explains the last column.
    pub(super) fn hint(&mut self, hint: &str) -> &mut Self {
        self.amend(|column| column.hint = Some(hint.into()))
    }

    /// Says which side of a diff the last column refers to.
    pub(super) fn of_run(&mut self, run: usize) -> &mut Self {
        self.amend(|column| column.run = Some(run))
    }

    fn amend(&mut self, change: impl FnOnce(&mut Column)) -> &mut Self {
        if let Some(column) = self.columns.last_mut().filter(|_| self.has_added) {
            change(column);
        }
        self
    }
}

/// A count, unless it is zero.
pub(super) fn some(count: u64) -> Option<u64> {
    (count != 0).then_some(count)
}

/// `part` out of `whole`, unless it is zero.
pub(super) fn share(part: u64, whole: u64) -> Option<f64> {
    some(part).map(|part| part as f64 / whole as f64)
}
