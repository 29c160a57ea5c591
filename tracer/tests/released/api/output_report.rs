//! `tracer::output::report` as it was released.

use std::collections::BTreeMap;
use std::fmt::{Debug, Display};
use std::io;

use clap::ValueEnum;
use serde::Serialize;
use tracer::output::report::{
    Align, Column, Counter, End, Options, Report, Row, Sort, Summary, Table, Target, TypeRow,
    TypeSummary, View,
};
use tracer::output::samples::{Hex, Location};
use tracer::profile::{Profile, Site, Totals, TypeProfile};
use tracer::symbols::Symbolizer;

fn align() {
    all_variants!(Align { Left, Right });
    implements!(Align: Clone, Copy, Debug, PartialEq, Eq, Send, Sync);
}

fn column<'a>() {
    some_fields!(Column<'a> {
        title: &'a str,
        align: Align,
    });
    implements!(Column<'a>: Clone, Copy, Debug, Send, Sync);
    let _: fn(&'a str) -> Column<'a> = Column::text;
    let _: fn(&'a str) -> Column<'a> = Column::number;
    let _: fn(&'a str) -> Column<'a> = Column::name;
    let _: fn(&'a str) -> Column<'a> = Column::aside;
}

fn counter() {
    all_fields!(Counter {
        total: u64,
        mean: f64,
        saturated: u64,
    });
    implements!(Counter: Clone, Copy, Debug, Serialize, Send, Sync);
}

fn end() {
    all_fields!(End {
        site: Site,
        location: Option<Location>,
        addr: Option<Hex>,
        space: Option<&'static str>,
    });
    implements!(End: Clone, Debug, Serialize, Display, Send, Sync);
    let _: fn(&Symbolizer, Site, bool) -> End = End::of;
    let _: fn(&End) -> &str = End::binary;
}

fn options() {
    all_fields!(Options {
        view: View,
        sort: Sort,
        lines: bool,
    });
    implements!(Options: Clone, Copy, Debug, Default, Send, Sync);
}

fn report<'a>() {
    let _: fn(&'a Profile, &'a Symbolizer, Options) -> anyhow::Result<Report<'a>> = Report::new;
    fn write_table<'a>(
        this: &Report<'a>,
        out: &mut (impl io::Write + Send),
        limit: usize,
        colour: bool,
    ) -> io::Result<()> {
        Report::write_table(this, out, limit, colour)
    }
    fn rows<'s, 'a>(this: &'s Report<'a>) -> impl ExactSizeIterator<Item = Row> + 's {
        Report::rows(this)
    }
    fn hottest<'s, 'a>(this: &'s Report<'a>, limit: usize) -> impl Iterator<Item = Row> + 's {
        Report::hottest(this, limit)
    }
    fn table<'a>(this: &Report<'a>, rows: impl IntoIterator<Item = Row>) -> Table {
        Report::table(this, rows)
    }
    fn write_json<'a>(this: &Report<'a>, out: &mut impl io::Write, limit: usize) -> io::Result<()> {
        Report::write_json(this, out, limit)
    }
}

fn row() {
    all_fields!(Row {
        count: u64,
        share: f64,
        ip: Option<End>,
        from: Option<End>,
        to: Option<End>,
        start: Option<End>,
        end: Option<End>,
        kind: Option<&'static str>,
        event: Option<String>,
        mode: Option<&'static str>,
        mispredicts: Option<u64>,
        mispredict_rate: Option<f64>,
        cycles: Option<u64>,
        mean_cycles: Option<f64>,
        cycles_share: Option<f64>,
        taken_rate: Option<f64>,
        in_tx: Option<u64>,
        aborts: Option<u64>,
        spec: BTreeMap<&'static str, u64>,
        counters: BTreeMap<String, Counter>,
        targets: Vec<Target>,
    });
    implements!(Row: Clone, Debug, Default, Serialize, Send, Sync);
}

fn sort() {
    all_variants!(Sort {
        Count,
        Mispredicts,
        Cycles,
    });
    implements!(Sort: Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Send, Sync);
}

fn summary() {
    implements!(Summary: Clone, Debug, Serialize, Display, Send, Sync);
    let _: fn(&Totals, u64) -> Summary = Summary::new;
    let _: fn(&Summary) -> Option<String> = Summary::dropped_ranges;
}

fn table() {
    implements!(Table: Debug, Default, Send, Sync);
    let _: fn(&mut Table) = Table::end_row;
    let _: fn(&mut Table) = Table::start_piece;
    fn cell(this: &mut Table, column: Column<'_>, value: Option<impl Display>) {
        Table::cell(this, column, value)
    }
    fn columns(this: &Table) -> impl Iterator<Item = Column<'_>> {
        Table::columns(this)
    }
    fn rows(this: &Table) -> impl ExactSizeIterator<Item = Vec<&str>> {
        Table::rows(this)
    }
    fn write(this: &Table, out: &mut impl io::Write, colour: bool) -> io::Result<()> {
        Table::write(this, out, colour)
    }
    fn write_rows(this: &Table, out: &mut impl io::Write, colour: bool) -> io::Result<()> {
        Table::write_rows(this, out, colour)
    }
}

fn target() {
    all_fields!(Target {
        to: End,
        count: u64,
        share: f64,
    });
    implements!(Target: Clone, Debug, Serialize, Send, Sync);
}

fn type_row<'a>() {
    implements!(TypeRow<'a>: Clone, Debug, Serialize, Send, Sync);
    let _: fn(&'a TypeProfile, &'a Totals) -> Vec<TypeRow<'a>> = TypeRow::all;
    let _: fn(&[TypeRow<'a>], &Totals) -> Table = TypeRow::table;
}

fn type_summary() {
    implements!(TypeSummary: Clone, Debug, Serialize, Send, Sync);
    let _: fn(&TypeProfile) -> TypeSummary = TypeSummary::new;
    let _: fn(&TypeSummary) -> Vec<String> = TypeSummary::lines;
}

fn view() {
    all_variants!(View {
        Branch,
        Function,
        Block,
        Target,
        Flat,
    });
    implements!(View: Clone, Copy, Debug, Default, PartialEq, Eq, Send, Sync);
}
