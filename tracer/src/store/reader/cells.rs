//! Reads the columns that are each table's own.

use std::hash::BuildHasher;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use foldhash::{HashMap, HashSet};

use super::names::{BinaryName, BinaryNumber, GeneratedFunction, SamplingNumber, SharedNames};
use super::sums::{BlockKey, EdgeKey, Row, SampleKey, StoredSite, WindowSums};
use crate::model::{BranchKind, Executions, StopReason};
use crate::profile::{Tally, TraceSum, Weight};
use crate::store::format::decode::Kind::{Integer, Json, Text};
use crate::store::format::decode::{Cell, Kind, Texts};
use crate::store::format::layout::Table;
use crate::store::format::values::{self, IMPOSSIBLE, TALLY};

/// About what a generated function takes once it is a symbol, beside three copies of its name.
const GENERATED_OVERHEAD: usize = 256;

/// In the order that [`CellReader::row`] takes them.
pub(super) fn columns(table: Table) -> Vec<(&'static str, Kind)> {
    let site = |path, id, offset| [(path, Text), (id, Text), (offset, Integer)];
    let tally = TALLY.map(|name| (name, Integer));
    let tally = [&tally[..], &[(values::ESTIMATED, Integer)]].concat();
    let generated = [("jit_functions", Json)];
    match table {
        Table::Branches => [
            &generated[..],
            &site("from_path", "from_build_id", "from_offset"),
            &site("to_path", "to_build_id", "to_offset"),
            &[("kind", Text), ("repeated", Integer)],
            &tally,
        ]
        .concat(),
        Table::Ranges => [
            &generated[..],
            &site("path", "build_id", "start_offset"),
            &[("end_offset", Integer)],
            &tally,
        ]
        .concat(),
        Table::Samples => [
            &generated[..],
            &site("path", "build_id", "file_offset"),
            &["thread", "mode", "stop"].map(|name| (name, Text)),
            &[("frames", Json)],
            &["exact", "has_branches", "count", "total_period", "branches"].map(|it| (it, Integer)),
        ]
        .concat(),
        Table::Windows => {
            let own = [
                "lost",
                "throttled",
                "lost_records",
                "dropped_windows",
                "only_wrong_path",
            ];
            let all = own.into_iter().chain(IMPOSSIBLE.map(|it| it.0));
            all.map(|name| (name, Integer)).collect()
        }
    }
}

/// The columns that no merge may leave out.
pub(super) fn required(table: Table) -> &'static [&'static str] {
    match table {
        Table::Branches => &[
            "from_build_id",
            "from_offset",
            "to_build_id",
            "to_offset",
            "count",
        ],
        Table::Ranges => &["build_id", "start_offset", "end_offset", "count"],
        Table::Samples => &["build_id", "file_offset", "count"],
        Table::Windows => &["samples"],
    }
}

/// It remembers what the texts of one file stand for.
pub(super) struct CellReader<'a> {
    names: &'a SharedNames,
    binaries: HashMap<(Cell, Cell), BinaryNumber>,
    kinds: HashMap<Cell, Option<BranchKind>>,
    /// The functions of the current row's remaining sites, where those are in generated code.
    generated: std::vec::IntoIter<Option<GeneratedFunction>>,
    /// The binaries in JSON, and the hashes of samples, whose memory has been counted.
    counted_binaries: HashSet<BinaryNumber>,
    counted_samples: HashSet<u64>,
}

impl<'a> CellReader<'a> {
    pub(super) fn new(names: &'a SharedNames) -> Self {
        Self {
            names,
            binaries: HashMap::default(),
            kinds: HashMap::default(),
            generated: Default::default(),
            counted_binaries: HashSet::default(),
            counted_samples: HashSet::default(),
        }
    }

    pub(super) fn row(
        &mut self,
        table: Table,
        sampling: SamplingNumber,
        mut cells: &[Cell],
        texts: &Texts,
    ) -> Result<Row> {
        let cells = &mut cells;
        let is = |cell, name: &str| texts.get(cell).is_some_and(|it| **it == *name);
        if table != Table::Windows {
            let [generated] = take(cells);
            let parsed = texts.json(generated).map(serde_json::from_slice::<Vec<_>>);
            let parsed = parsed.transpose().context("jit_functions is malformed")?;
            self.generated = parsed.unwrap_or_default().into_iter();
        }
        Ok(match table {
            Table::Branches => {
                let ends = self.site(cells, texts)?.zip(self.site(cells, texts)?);
                let (from, to) = ends.context("a branch has no offset")?;
                let [kind, repeated] = take(cells);
                let find_kind = || values::branch_kinds().find(|it| is(kind, it.name()));
                let key = EdgeKey {
                    sampling,
                    from,
                    to,
                    kind: *self.kinds.entry(kind).or_insert_with(find_kind),
                    is_repeat: repeated == Some(1),
                };
                Row::Edge(key, tally(cells)?)
            }
            Table::Ranges => {
                let (start, [end]) = (self.site(cells, texts)?, take(cells));
                let ends = start.zip(end.map(i64::cast_unsigned));
                let (start, end) = ends.context("a range has no offset")?;
                ensure!(start.1 <= end, "a range ends before it starts");
                let key = BlockKey {
                    sampling,
                    start,
                    end,
                };
                Row::Block(key, tally(cells)?)
            }
            Table::Samples => {
                let site = self.site(cells, texts)?;
                let [thread, mode, stop, frames, exact, has_branches] = take(cells);
                let [count, period, branches] = take(cells);
                let key = SampleKey {
                    sampling,
                    site,
                    thread: texts.get(thread).cloned(),
                    mode: values::MODES.into_iter().find(|it| is(mode, it.name())),
                    is_exact: exact == Some(1),
                    has_branches: has_branches == Some(1),
                    stop: StopReason::ALL.into_iter().find(|it| is(stop, it.name())),
                    frames: self.frames(frames, texts)?,
                };
                let counted = &mut self.counted_samples;
                if !key.frames.is_empty() && counted.insert(counted.hasher().hash_one(&key)) {
                    texts.stacks.spend(size_of_val(&*key.frames))?;
                }
                let weight = Weight {
                    samples: sum(count)?,
                    period: sum(period.or(count))?,
                };
                let branches = sum(branches)?;
                Row::Sample(key, TraceSum { weight, branches })
            }
            Table::Windows => {
                let mut sums = WindowSums::default();
                for (total, &cell) in sums.all_mut().zip(*cells) {
                    *total = sum(cell)?;
                }
                Row::Window(sums)
            }
        })
    }

    fn site(&mut self, cells: &mut &[Cell], texts: &Texts) -> Result<Option<StoredSite>> {
        let [path, id, offset] = take(cells);
        let offset = offset.map(i64::cast_unsigned);
        let name = |function| BinaryName {
            path: texts.get(path).cloned(),
            id: texts.get(id).cloned(),
            function,
        };
        let binary = match self.next_function(offset)? {
            None => {
                let known = self.binaries.entry((path, id));
                *known.or_insert_with(|| self.names.binary(name(None)))
            }
            function => self.counted_binary(name(function), texts)?,
        };
        Ok(offset.map(|offset| (binary, offset)))
    }

    fn next_function(&mut self, offset: Option<u64>) -> Result<Option<GeneratedFunction>> {
        let function = self.generated.next().flatten();
        let holds_site =
            |it: &GeneratedFunction| offset.is_some_and(|at| (it.start..it.end()).contains(&at));
        ensure!(
            function.as_ref().is_none_or(holds_site),
            "a row's place is outside the function that jit_functions has for it"
        );
        Ok(function)
    }

    /// Numbers a binary that JSON names, and counts its memory against the file.
    fn counted_binary(&mut self, name: BinaryName, texts: &Texts) -> Result<BinaryNumber> {
        let own: usize = name.path.iter().chain(&name.id).map(|it| it.len()).sum();
        let function = name.function.as_ref();
        let size = own + function.map_or(0, |it| GENERATED_OVERHEAD + 3 * it.name.len());
        let binary = self.names.binary(name);
        if self.counted_binaries.insert(binary) {
            texts.names.spend(size)?;
        }
        Ok(binary)
    }

    fn frames(&mut self, cell: Cell, texts: &Texts) -> Result<Box<[StoredSite]>> {
        let Some(json) = texts.json(cell) else {
            return Ok(Box::default());
        };
        let frames: Vec<(Option<String>, Option<String>, u64)> =
            serde_json::from_slice(json).context("a call stack is malformed")?;
        let sites = frames.into_iter().map(|(path, id, offset)| {
            let name = BinaryName {
                path: path.map(Arc::from),
                id: id.map(Arc::from),
                function: self.next_function(Some(offset))?,
            };
            let binary = self.counted_binary(name, texts)?;
            Ok((binary, offset))
        });
        sites.collect()
    }
}

fn take<const N: usize>(cells: &mut &[Cell]) -> [Cell; N] {
    std::array::from_fn(|_| *cells.split_off_first()?)
}

fn tally(cells: &[Cell]) -> Result<Tally> {
    let estimated = cells.get(TALLY.len()).copied().flatten();
    // A double that is too large reads as the largest integer.
    let estimated = estimated.filter(|it| (0..i64::MAX).contains(it));
    let mut tally = Tally {
        estimated: estimated.map_or(Executions::UNKNOWN, |it| Executions::new(it as f64)),
        ..Tally::default()
    };
    for (total, &cell) in values::sums_of(&mut tally).into_iter().zip(cells) {
        *total = sum(cell)?;
    }
    Ok(tally)
}

fn sum(cell: Cell) -> Result<u64> {
    let value = cell.unwrap_or(0);
    // A double that is too large reads as the largest integer.
    ensure!(
        (0..i64::MAX).contains(&value),
        "a sum is negative or too large"
    );
    Ok(value.cast_unsigned())
}
