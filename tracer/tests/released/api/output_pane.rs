//! `tracer::output::pane` as it was released.

use std::fmt::Debug;

use tracer::output::annotate::Functions;
use tracer::output::pane::{Order, Pane, Query, Rows, Subject};
use tracer::output::report::{Sort, Table, View};
use tracer::profile::{Profile, Site};
use tracer::symbols::Symbolizer;

fn order() {
    all_variants!(Order {
        By(Sort),
        Name,
    });
    implements!(Order: Clone, Copy, Debug, PartialEq, Eq, Send, Sync);
}

fn pane() {
    all_variants!(Pane {
        Functions,
        Report(View),
    });
    implements!(Pane: Clone, Copy, Debug, PartialEq, Eq, Send, Sync);
    let _: [(Pane, &str); 5] = Pane::ALL;
    let _: fn(Pane) -> bool = Pane::names_instructions;
    let _: fn(Pane, &Profile, &Symbolizer, &mut Functions, Query<'_>) -> anyhow::Result<Rows> =
        Pane::rows;
}

fn query<'a>() {
    all_fields!(Query<'a> {
        order: Order,
        search: &'a str,
        limit: usize,
        lines: bool,
    });
    implements!(Query<'a>: Clone, Copy, Debug, Send, Sync);
}

fn rows() {
    all_fields!(Rows {
        table: Table,
        subjects: Vec<Subject>,
        total: usize,
    });
    implements!(Rows: Debug, Default, Send, Sync);
}

fn subject() {
    all_fields!(Subject {
        ends: [Option<Site>; 2],
        lines: usize,
    });
    implements!(Subject: Clone, Copy, Debug, Send, Sync);
}
