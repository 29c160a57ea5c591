//! The tables of what changed between two profiles, with links into each side.

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use serde::Serialize;

use super::builder::RunBuilder;
use super::functions::Entry;
use super::table::Format::{Change, Count, Function, Rate, Sentence, Share, Site, Text, Word};
use super::table::Table;
use crate::analysis::diff::{BranchChange, BranchSide, Diff, FunctionChange, Presence};
use crate::analysis::file_name;
use crate::render::listing::own_position;

const SIGNIFICANT: &str = "The change is both large and beyond noise";

#[derive(Serialize)]
pub(super) struct Changes {
    tables: Vec<Table>,
    notices: Vec<String>,
}

/// It also pairs the functions of the two runs, and asks for the code that changed.
pub(super) fn compare(
    diff: &Diff,
    runs: &mut [RunBuilder; 2],
    notices: &[String],
) -> Result<Changes> {
    let mut changes = Changes {
        tables: vec![functions(&diff.functions()?, runs)],
        notices: notices.into(),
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

/// For each row, the function that it stands for in one run.
fn functions_of(rows: &[FunctionChange], entries: &[Entry]) -> Vec<Option<usize>> {
    // A row stands for the compiler's copies of a function too, such as `parse.isra.0`.
    let mut by_name = HashMap::<Option<&str>, Vec<usize>>::default();
    for (index, entry) in entries.iter().enumerate() {
        let name = entry.name.as_str();
        let stems = name.match_indices('.').map(|(dot, _)| &name[..dot]);
        match entry.function {
            Some(_) => stems
                .chain([name])
                .for_each(|it| by_name.entry(Some(it)).or_default().push(index)),
            None => by_name.entry(None).or_default().push(index),
        }
    }
    let files = HashSet::from_iter(entries.iter().map(|it| it.path.as_deref().map(file_name)));
    let find = |row: &FunctionChange| {
        let named = by_name.get(&row.function.as_deref())?.iter().copied();
        let is_in_same_file = |entry: &Entry| {
            entry.path.as_deref().map(file_name) == row.binary.as_deref().map(file_name)
        };
        // A program can be renamed between the runs, but only a function's name can show that.
        let file = row.binary.as_deref().map(file_name);
        let may_be_renamed = row.function.is_some() && !files.contains(&file);
        let found = named.filter(|&it| may_be_renamed || is_in_same_file(&entries[it]));
        found.max_by_key(|&index| {
            let entry = &entries[index];
            let period = entry.activity.own.period;
            (entry.path == row.binary, is_in_same_file(entry), period)
        })
    };
    rows.iter().map(find).collect()
}

fn functions(all: &[FunctionChange], runs: &mut [RunBuilder; 2]) -> Table {
    let mut table = Table::new("function-changes", "Function changes", "functions");
    let [olds, news] = runs
        .each_ref()
        .map(|it| functions_of(all, &it.directory.entries));
    let rows = all.iter().zip(olds).zip(news);
    let rows = rows.map(|((row, old), new)| (row, [row.old.and(old), row.new.and(new)]));
    let rows = Vec::from_iter(rows);
    rows.iter().for_each(|row| pair(runs, row.1));
    for (side, run) in runs.iter_mut().enumerate() {
        let entries = rows
            .iter()
            .filter_map(|row| run.directory.entries[row.1[side]?].function);
        let starts = Vec::from_iter(entries.map(|it| it.start.into()));
        run.want(starts.into_iter());
    }
    let rows = table.hold(rows.into_iter(), runs[0].page.limit);
    table
        .fill(&rows)
        .column("Old", Share, |(row, _)| Some(row.old?.share))
        .column("New", Share, |(row, _)| Some(row.new?.share))
        .column("Change", Change, |(row, _)| row.difference())
        .hint("The new share of the time less the old one, in percentage points")
        .column("Significant", Word, |(row, _)| {
            row.significant.then_some("yes")
        })
        .hint(SIGNIFICANT)
        .column("Old function", Function, |(_, indices)| indices[0])
        .of_run(0)
        .column("New function", Function, |(_, indices)| indices[1])
        .of_run(1)
        .column("Binary", Word, |(row, _)| {
            row.binary.as_deref().map(file_name)
        })
        .column("Note", Word, |(row, _)| match row.presence? {
            Presence::New => Some("new"),
            Presence::Vanished => Some("vanished"),
        });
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
        .column("Line", Text, |row| {
            own_position(&side(row, 1).or(side(row, 0))?.from)
        })
        .column("Change", Sentence, |row| row.in_words());
    table
}
