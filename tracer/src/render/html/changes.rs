//! The tables of what changed between two profiles, with links into each side.

use anyhow::Result;
use serde::Serialize;

use super::builder::RunBuilder;
use super::table::Format::{
    Change, Count, Position, Rate, Seconds, Sentence, Share, SideFunction, Site, Word,
};
use super::table::Table;
use crate::analysis::diff::{BranchChange, BranchSide, Diff, FunctionChange, FunctionSide};
use crate::analysis::file_name;
use crate::render::listing::own_position;

const SIGNIFICANT: &str = "The change is both large and beyond noise";
const GREY_ROWS: &str = "grey rows are no findings: their changes are small, or within noise";

#[derive(Serialize)]
pub(super) struct Changes {
    tables: Vec<Table>,
    notices: Vec<String>,
    /// How the CPU time of the whole changed, in words.
    cpu_time: Option<String>,
}

/// It also pairs the functions of the two runs, and asks for the code that changed.
pub(super) fn compare(
    diff: &Diff,
    runs: &mut [RunBuilder; 2],
    notices: &[String],
) -> Result<Changes> {
    let mut changes = Changes {
        tables: vec![functions(&diff.functions()?, diff.has_call_stacks(), runs)],
        notices: notices.into(),
        cpu_time: diff.cpu_time_in_words(),
    };
    match diff.branches() {
        Ok(rows) => changes.tables.push(branches(&rows, runs)),
        Err(why) => changes.notices.push(why.to_string()),
    }
    Ok(changes)
}

fn pair(runs: &mut [RunBuilder; 2], indices: [Option<usize>; 2]) {
    if let [Some(old), Some(new)] = indices {
        runs[0].directory.entries[old]
            .counterpart
            .get_or_insert(new);
        runs[1].directory.entries[new]
            .counterpart
            .get_or_insert(old);
    }
}

fn functions(all: &[FunctionChange], has_totals: bool, runs: &mut [RunBuilder; 2]) -> Table {
    let mut table = Table::new("function-changes", "Function changes", "functions");
    let site = |row: &FunctionChange, run: usize| [row.old, row.new][run]?.site;
    let mut rows = Vec::new();
    for row in all {
        let indices = [0, 1].map(|run| Some(runs[run].directory.index(site(row, run)?)));
        pair(runs, indices);
        rows.push((row, indices));
    }
    for (number, run) in runs.iter_mut().enumerate() {
        run.want(all.iter().filter_map(|row| site(row, number)));
    }
    let rows = table.hold(rows.into_iter(), runs[0].page.limit);
    let share_hint = match has_totals {
        true => "Its share of the time, with its callees",
        false => "Its share of the time, without its callees",
    };
    let own = |side: Option<FunctionSide>| Some(side.filter(|_| has_totals)?.share);
    table
        .fill(&rows)
        .column("Old", Share, |(row, _)| Some(row.old?.widest_share()))
        .column("New", Share, |(row, _)| Some(row.new?.widest_share()))
        .hint(share_hint)
        .column("Change", Change, |(row, _)| row.difference())
        .hint("The new share of the time less the old one, in percentage points")
        .column("Old self", Rate, |(row, _)| own(row.old))
        .column("New self", Rate, |(row, _)| own(row.new))
        .hint("Its share of the time, without its callees")
        .column("CPU time", Seconds, |(row, _)| row.time_gained())
        .hint("The new CPU time less the old one")
        .column("Significant", Word, |(row, _)| {
            row.significant.then_some("yes")
        })
        .hint(SIGNIFICANT)
        // Its code is shown beside that of the other side, so one link does for both.
        .column("Function", SideFunction, |(_, indices)| {
            [1, 0]
                .into_iter()
                .find_map(|run| Some((run, indices[run]?)))
        })
        .column("Binary", Word, |(row, _)| {
            row.binary.as_deref().map(file_name)
        })
        .column("Note", Sentence, |(row, _)| row.note());
    table.notes.push(GREY_ROWS.into());
    table
}

fn side(row: &BranchChange, side: usize) -> Option<&BranchSide> {
    [&row.old, &row.new][side].as_ref()
}

fn branches(all: &[BranchChange], runs: &mut [RunBuilder; 2]) -> Table {
    let mut table = Table::new("branch-changes", "Branch changes", "branches");
    let site = |row, run| Some(side(row, run)?.from.site);
    for row in all {
        let indices = [0, 1].map(|run| Some(runs[run].directory.index(site(row, run)?)));
        pair(runs, indices);
    }
    for (number, run) in runs.iter_mut().enumerate() {
        run.want(all.iter().filter_map(|row| site(row, number)));
    }
    let rows = table.hold(all.iter(), runs[0].page.limit);
    table
        .fill(&rows)
        .column("Old count", Count, |row| Some(side(row, 0)?.executions))
        .column("New count", Count, |row| Some(side(row, 1)?.executions))
        .column("Shift", Rate, |row| row.shift)
        .hint("The part of its executions that go another way than before")
        .column("Significant", Word, |row| row.significant.then_some("yes"))
        .hint(SIGNIFICANT)
        .column("Old branch", Site, |row| {
            Some(runs[0].directory.link(site(row, 0)?))
        })
        .of_run(0)
        .column("New branch", Site, |row| {
            Some(runs[1].directory.link(site(row, 1)?))
        })
        .of_run(1)
        .column("Line", Position, |row| {
            own_position(&side(row, 1).or(side(row, 0))?.from)
        })
        .column("Change", Sentence, |row| match row.significant {
            true => row.in_words(),
            false => format!("not significant ({})", row.in_words()),
        });
    table.notes.push(GREY_ROWS.into());
    table
}
