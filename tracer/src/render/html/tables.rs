//! The tables of one profile. A table that the profile has no data for is left out.

use std::cmp::Reverse;

use super::Page;
use super::builder::{RunBuilder, Time};
use super::functions::Directory;
use super::table::Format::{
    Bytes, Count, Function, Integer, Mean, Position, Rate, Share, Site, Text, Word,
};
use super::table::{Filler, Table, share, some};
use crate::analysis::predictability::{MIN_EXECUTIONS, MIN_SAMPLES};
use crate::analysis::report::{End, Options, Report, Row, Sort, TypeRow, View};
use crate::analysis::sharing;
use crate::analysis::slow_loads::SlowLoads;
use crate::model::Quantity;
use crate::profile::TypeProfile;
use crate::render::figures::{self, Figure, MISPREDICT_RATE, MISPREDICTS, TAKEN, Value};
use crate::render::listing::own_position;

/// A cache line takes a row for each of its accesses, so the page holds fewer of them, unless
/// it has no limit.
const MAX_CACHE_LINES: usize = 500;

pub(super) fn all(run: &mut RunBuilder) -> Vec<Table> {
    let (page, directory) = (run.page, &mut run.directory);
    let tables = [
        Some(functions(page, &run.time, directory)).filter(|it| !it.is_empty()),
        branches(page, directory),
        unpredictable(run),
        loads(run),
        sharing(run),
        targets(page, &mut run.directory),
        pairs(page, &mut run.directory),
        blocks(page, &mut run.directory),
        data_types(run),
    ];
    tables.into_iter().flatten().collect()
}

/// Every function that ran. It is never cut, so that any name can be looked up.
fn functions(page: Page, time: &Time, directory: &Directory) -> Table {
    let mut ranking = Vec::from_iter(directory.entries.iter().map(|it| it.activity).enumerate());
    ranking.retain(|(_, it)| it.ran);
    ranking.sort_by_key(|(_, it)| {
        let asked_for = match page.sort {
            Sort::Count => 0,
            Sort::Total => it.with_callees.period,
            sort => sort.heat(&it.branches),
        };
        Reverse((asked_for, it.own.period, it.branches.count))
    });
    let (mut table, all) = (
        Table::new("functions", "Functions", "functions"),
        page.profile.totals.branches,
    );
    let rows = table.hold(ranking.into_iter(), usize::MAX);
    table
        .fill(&rows)
        .column("Self", Share, |(_, it)| share(it.own.period, time.period))
        .hint(&format!(
            "Its share of the {}, without its callees",
            time.noun
        ))
        .column("With callees", Share, |(_, it)| {
            share(it.with_callees.period, time.period)
        })
        .hint("The share of the call stacks that it is on")
        .column("Samples", Count, |(_, it)| some(it.own.samples))
        .column("Of branches", Share, |(_, it)| {
            share(it.branches.count, all.count)
        })
        .column("Branches", Count, |(_, it)| some(it.branches.count))
        .hint("The recorded branches that were taken from it")
        .column("Mispredicts", Count, |(_, it)| {
            it.branches
                .mispredict_rate()
                .map(|_| it.branches.mispredicted)
        })
        .hint(MISPREDICTS)
        .column("Mispredict rate", Rate, |(_, it)| {
            it.branches.mispredict_rate()
        })
        .hint(MISPREDICT_RATE)
        .column("Of all cycles", Share, |(_, it)| {
            share(it.branches.cycles, all.cycles)
        })
        .column("Function", Function, |&(index, _)| index)
        .column("Binary", Word, |&(index, _)| {
            &directory.entries[index].binary
        });
    table
}

/// The hottest rows of one of `report`'s views, if it has any.
fn ranked(page: Page, view: View, table: &mut Table) -> Option<Vec<Row>> {
    let options = Options {
        view,
        sort: page.sort,
        lines: page.lines,
    };
    let report = Report::new(page.profile, page.symbolizer, options).ok()?;
    Some(table.hold(report.rows(), page.limit)).filter(|rows| !rows.is_empty())
}

/// Adds the columns of the figures that every view of branches has.
fn add_figures<'a, R>(columns: &mut Filler<'a, R>, view: View, row: fn(&'a R) -> &'a Row) {
    columns
        .column("Share", Share, |it| row(it).share)
        .column("Count", Count, |it| row(it).count)
        .column("Kind", Word, |it| row(it).kind);
    for figure in Figure::of(view) {
        match figure.value {
            Value::Count(of) => columns.column(figure.title, Count, |it| of(row(it))),
            Value::Rate(of) => columns.column(figure.title, Rate, |it| of(row(it))),
            Value::Share(of) => columns.column(figure.title, Share, |it| of(row(it))),
            Value::Mean(of) => columns.column(figure.title, Mean, |it| of(row(it))),
        };
        if let Some(hint) = figure.hint {
            columns.hint(hint);
        }
    }
}

/// Adds the columns that name two instructions.
fn add_ends<'a, R>(
    columns: &mut Filler<'a, R>,
    directory: &mut Directory,
    [first, second]: [&str; 2],
    ends: fn(&'a R) -> [Option<&'a End>; 2],
) {
    columns
        .column(first, Site, |it| Some(directory.link(ends(it)[0]?.site)))
        .column(second, Site, |it| Some(directory.link(ends(it)[1]?.site)))
        .column("Binary", Word, |it| binaries(ends(it)))
        .column("From line", Position, |it| own_position(ends(it)[0]?))
        .column("To line", Position, |it| own_position(ends(it)[1]?));
}

fn binaries(ends: [Option<&End>; 2]) -> Option<String> {
    Some(figures::binaries(ends, "→")?.to_string())
}

fn branches(page: Page, directory: &mut Directory) -> Option<Table> {
    let mut table = Table::new("branches", "Branches", "branches");
    let rows = ranked(page, View::Branch, &mut table)?;
    let mut columns = table.fill(&rows);
    add_figures(&mut columns, View::Branch, |row| row);
    add_ends(&mut columns, directory, ["Source", "Target"], |row| {
        [row.from.as_ref(), row.to.as_ref()]
    });
    Some(table)
}

fn targets(page: Page, directory: &mut Directory) -> Option<Table> {
    let mut table = Table::new("targets", "Indirect targets", "indirect branches");
    let rows = ranked(page, View::Target, &mut table)?;
    let lines = rows
        .iter()
        .flat_map(|row| row.targets.iter().map(move |it| (row, it)));
    let lines = Vec::from_iter(lines);
    let mut columns = table.fill(&lines);
    add_figures(&mut columns, View::Target, |line| line.0);
    columns
        .column("Source", Site, |(row, _)| {
            Some(directory.link(row.from.as_ref()?.site))
        })
        .column("Spread", Rate, |(_, target)| target.share)
        .hint("How often the branch went to this target")
        .column("Target", Site, |(_, target)| directory.link(target.to.site))
        .column("Binary", Word, |(row, target)| {
            binaries([row.from.as_ref(), Some(&target.to)])
        })
        .column("From line", Position, |(row, _)| {
            own_position(row.from.as_ref()?)
        })
        .column("To line", Position, |(_, target)| own_position(&target.to));
    table.grouped_by = Some("Source");
    Some(table)
}

fn pairs(page: Page, directory: &mut Directory) -> Option<Table> {
    // Where no function is known, these rows would only repeat the table of branches.
    directory.entries.iter().find(|it| it.function.is_some())?;
    let mut table = Table::new("pairs", "Function pairs", "pairs");
    let rows = ranked(
        Page {
            lines: false,
            ..page
        },
        View::Function,
        &mut table,
    )?;
    let mut columns = table.fill(&rows);
    add_figures(&mut columns, View::Function, |row| row);
    let mut index = |end: &Option<End>| Some(directory.index(end.as_ref()?.site));
    columns
        .column("Source", Function, |row| index(&row.from))
        .column("Target", Function, |row| index(&row.to))
        .column("Binary", Word, |row| {
            binaries([row.from.as_ref(), row.to.as_ref()])
        });
    Some(table)
}

fn blocks(page: Page, directory: &mut Directory) -> Option<Table> {
    let mut table = Table::new("blocks", "Blocks", "blocks");
    let rows = ranked(page, View::Block, &mut table)?;
    let mut columns = table.fill(&rows);
    add_figures(&mut columns, View::Block, |row| row);
    for name in &page.profile.totals.counters {
        columns
            .column(name, Mean, |row| Some(row.counters.get(name)?.mean))
            .hint("The mean count for one run of the block")
            .column(&format!("{name} full"), Count, |row| {
                some(row.counters.get(name)?.saturated)
            })
            .hint("The runs in which the counter was full, which make the mean a lower bound");
    }
    add_ends(&mut columns, directory, ["Start", "End"], |row| {
        [row.start.as_ref(), row.end.as_ref()]
    });
    Some(table)
}

fn unpredictable(run: &mut RunBuilder) -> Option<Table> {
    if !run.counts.paths.has_paths() {
        return None;
    }
    let mut table = Table::new("unpredictable", "Unpredictable", "branches");
    let all = run.estimates.rows(run.page.symbolizer, run.page.lines);
    let rows = table.hold(all, run.page.limit);
    run.want(rows.iter().map(|row| row.from.site));
    table
        .fill(&rows)
        .column("Share", Share, |row| row.share)
        .hint("Its share of all estimated misses, corrected for sampling by time")
        .column("Estimated misses", Count, |row| {
            row.estimate.estimated_misses
        })
        .column("Estimated rate", Rate, |row| {
            row.estimate.estimated_miss_rate
        })
        .hint("The estimated misses, out of the executions")
        .column("Executions", Count, |row| row.estimate.executions)
        .column("Taken", Rate, |row| row.estimate.taken_rate)
        .hint(TAKEN)
        .column("Measured mispredicts", Count, |row| {
            row.estimate.mispredicts
        })
        .hint(MISPREDICTS)
        .column("Kind", Word, |row| row.estimate.kind)
        .column("Branch", Site, |row| run.directory.link(row.from.site))
        .column("Binary", Word, |row| row.from.binary())
        .column("Line", Position, |row| own_position(&row.from));
    table.notes.push(
        "the misses are an estimate from the path before each branch, not a measurement".into(),
    );
    table
        .notes
        .extend(some(run.estimates.left_out).map(|count| {
            format!(
                "{} ran too seldom for an estimate, which needs {MIN_EXECUTIONS} executions in \
             {MIN_SAMPLES} samples",
                Quantity(count, "more branch")
            )
        }));
    if run.counts.paths.is_full() {
        let note = "there were too many distinct branches, so some are left out";
        table.notes.push(note.into());
    }
    Some(table)
}

fn loads(run: &mut RunBuilder) -> Option<Table> {
    some(run.counts.accesses.samples())?;
    let mut table = Table::new("loads", "Slow loads", "loads");
    let loads = match SlowLoads::new(&run.counts.accesses) {
        Ok(loads) => loads,
        Err(why) => {
            table.notes.push(why.into());
            return (run.counts.accesses.times.unfit_traces != 0).then_some(table);
        }
    };
    let rows = table.hold(loads.rows(run.page.symbolizer), run.page.limit);
    run.want(rows.iter().map(|row| row.ip.site));
    table
        .fill(&rows)
        .column("Estimated time", Share, |row| row.figures.share)
        .hint("The share of the time that the program waits for this load")
        .column("Latency (ns)", Mean, |row| row.figures.latency_ns)
        .hint("The mean time above that of a hit in the first cache")
        .column("Missed", Rate, |row| row.figures.miss_rate)
        .hint("The timed loads that missed the last cache")
        .column("Timed", Count, |row| row.figures.loads)
        .hint("A load is timed when it is the first of its trace to touch a cache line")
        .column("Pattern", Word, |row| row.figures.pattern)
        .column("Load", Site, |row| run.directory.link(row.ip.site))
        .column("Binary", Word, |row| row.ip.binary())
        .column("Line", Position, |row| own_position(&row.ip))
        .column("Data", Text, |row| Some(row.data.as_ref()?.to_string()));
    table.notes = loads.notes();
    Some(table)
}

fn sharing(run: &mut RunBuilder) -> Option<Table> {
    let (page, counts) = (run.page, run.counts);
    some(counts.accesses.samples())?;
    let mut table = Table::new("sharing", "Sharing", "cache lines");
    let all = sharing::rows(
        &counts.cache_lines,
        &counts.accesses,
        page.profile,
        page.symbolizer,
    );
    let limit = match page.limit {
        usize::MAX => usize::MAX,
        limit => limit.min(MAX_CACHE_LINES),
    };
    let lines = table.hold(all, limit);
    let rows = lines
        .iter()
        .flat_map(|line| line.accesses.iter().map(move |it| (line, it)));
    let rows = Vec::from_iter(rows);
    run.want(rows.iter().map(|(_, it)| it.ip.site));
    run.want(
        rows.iter()
            .filter_map(|(_, it)| Some(it.caller.as_ref()?.site)),
    );
    let has_several_processes = lines.iter().any(|it| it.pid != lines[0].pid);
    table
        .fill(&rows)
        .column("Share", Share, |(line, _)| line.share)
        .hint("The share of all samples that is at the instructions that use the line")
        .column("Samples", Count, |(line, _)| line.samples)
        .column("Sharing", Word, |(line, _)| format!("{} sharing", line.sharing.name()))
        .hint("In false sharing the threads use different bytes. In true sharing one writes what another uses")
        .column("PID", Integer, |(line, _)| {
            has_several_processes.then_some(line.pid)
        })
        .column("Cache line", Word, |(line, _)| line.line)
        .column("Bytes", Bytes, |(_, it)| [it.offset, it.size])
        .column("TID", Integer, |(_, it)| it.tid)
        .column("Kind", Word, |(_, it)| it.kind)
        .column("Count", Count, |(_, it)| it.count)
        .column("Data", Text, |(_, it)| it.data_name())
        .column("Code", Site, |(_, it)| run.directory.link(it.ip.site))
        .column("Line", Position, |(_, it)| own_position(&it.ip))
        .column("Caller", Site, |(_, it)| {
            Some(run.directory.link(it.caller.as_ref()?.site))
        })
        .hint("For code in a library, the call in your own code that led there")
        .column("Called at", Position, |(_, it)| {
            own_position(it.caller.as_ref()?)
        });
    table.grouped_by = Some("Cache line");
    table.notes.push(
        match lines.is_empty() {
            true => "no cache line was seen in use by several threads at once while one wrote",
            false => "this sees sharing, not cache misses",
        }
        .into(),
    );
    Some(table)
}

/// It counts accesses if any were recorded, and else samples, as `report --by type` does.
fn data_types(run: &RunBuilder) -> Option<Table> {
    let (page, accesses) = (run.page, &run.counts.accesses);
    let (sampled, totals) = (
        TypeProfile::new(page.profile, page.symbolizer),
        &page.profile.totals,
    );
    let traffic = some(accesses.samples()).map(|_| accesses.by_type(page.symbolizer));
    let (all, summary) = TypeRow::with_summary(traffic.as_ref(), &sampled, totals);
    let mut table = Table::new("types", "Data types", "members");
    let rows = table.hold(all.into_iter(), page.limit);
    table
        .fill(&rows)
        .column("Share", Share, |row| row.share)
        .column("Reads", Count, |row| Some(row.traffic?.reads))
        .column("Writes", Count, |row| Some(row.traffic?.writes))
        .column("Samples", Count, |row| {
            row.traffic.map_or(row.count, |it| it.samples)
        })
        .column("Event", Word, |row| {
            (totals.events.len() > 1).then_some(row.event)
        })
        .column("Offset", Integer, |row| row.access.offset)
        .column("Size", Integer, |row| row.access.size)
        .column("Cache line", Integer, |row| row.access.cache_line)
        .column("Type", Text, |row| &row.access.type_name)
        .column("Member", Text, |row| &row.access.member)
        .column("Variable", Text, |row| &row.access.variable);
    table.notes = summary.lines();
    (!table.is_empty()).then_some(table)
}
