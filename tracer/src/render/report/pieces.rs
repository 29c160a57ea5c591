//! Writes a long table a piece at a time, so that its text is never all in memory.

use std::io::{self, Write};
use std::sync::mpsc;
use std::{panic, thread};

use super::columns;
use crate::analysis::report::{Report, Row, Subject, View};
use crate::profile::Tally;
use crate::threads::elsewhere;

/// How many of the hottest rows decide the widths of the columns.
const MEASURED: usize = 1000;
const PIECE: usize = 256;

/// For each of these keys, the row with the highest value gives a column its widest cell.
const FIGURES: [fn(&Tally) -> u64; 8] = [
    |tally| tally.count,
    |tally| tally.predicted + tally.mispredicted,
    |tally| tally.cycles,
    |tally| tally.in_transaction,
    |tally| tally.aborts,
    |tally| tally.speculative,
    |tally| tally.non_speculative,
    |tally| tally.wrong_path,
];

impl Report<'_> {
    /// Writes the [hottest](Self::hottest) rows as a table.
    pub fn write_table(
        &self,
        out: &mut (impl Write + Send),
        limit: usize,
        colour: bool,
    ) -> io::Result<()> {
        let (view, totals) = (self.options.view, &self.profile.totals);
        // For these views, the columns that have data are known only after describing every row.
        if self.options.lines || matches!(view, View::Target | View::Flat) {
            return self.table(self.hottest(limit)).write(out, colour);
        }
        let subjects = &self.subjects[..limit.min(self.subjects.len())];
        let describe = |subject| self.describe(subject);
        let telling = subjects
            .iter()
            .take(MEASURED)
            .chain(self.examples(subjects));
        let mut table = self.table(telling.map(describe));
        table.start_piece();
        table.write(out, colour)?;
        // Laying rows out takes as long as looking up their symbols, so another thread does that.
        let (send, pieces) = mpsc::sync_channel::<Vec<Row>>(2);
        let write = move || {
            pieces.into_iter().try_for_each(|piece| {
                table.start_piece();
                columns::add_rows(&mut table, view, totals, &piece);
                table.write_rows(out, colour)
            })
        };
        thread::scope(|scope| {
            let writing = thread::Builder::new().spawn_scoped(scope, elsewhere(write))?;
            for piece in subjects.chunks(PIECE) {
                let mut rows = Vec::from_iter(piece.iter().map(describe));
                rows.iter_mut()
                    .for_each(|row| row.mark_namesakes(self.symbolizer));
                if send.send(rows).is_err() {
                    break;
                }
            }
            drop(send);
            writing
                .join()
                .unwrap_or_else(|cause| panic::resume_unwind(cause))
        })
    }

    /// Picks a few of `subjects` that together have data in every column that the whole table has.
    fn examples<'s, 'p>(&self, subjects: &'s [Subject<'p>]) -> Vec<&'s Subject<'p>> {
        let mut greatest = [(0, None); FIGURES.len()];
        let mut with_counter = vec![None; self.profile.totals.counters.len()];
        let (mut with_kind, mut with_taken_rate) = (None, None);
        for subject in subjects {
            let tally = subject.tally();
            for (best, figure) in greatest.iter_mut().zip(FIGURES) {
                if figure(&tally) > best.0 {
                    *best = (figure(&tally), Some(subject));
                }
            }
            match subject {
                Subject::Branch(edge, taken_rate) => {
                    let len = edge.kind.map(|kind| kind.name().len());
                    if len > with_kind.map(|(len, _)| len) {
                        with_kind = len.zip(Some(subject));
                    }
                    with_taken_rate = with_taken_rate.or(taken_rate.map(|_| subject));
                }
                Subject::Block(block) => {
                    block
                        .counters
                        .iter()
                        .for_each(|sum| with_counter[sum.counter] = Some(subject));
                }
                _ => {}
            }
        }
        let greatest = greatest.into_iter().map(|(_, subject)| subject);
        let others = [with_kind.map(|(_, subject)| subject), with_taken_rate];
        greatest
            .chain(others)
            .chain(with_counter)
            .flatten()
            .collect()
    }
}
