//! `tracer::output::export` as it was released.

use std::fmt::Debug;
use std::path::{Path, PathBuf};

use tracer::output::export::{Choice, Counts, Namer, Wanted, choose};
use tracer::profile::Profile;
use tracer::symbols::{Binary, Symbolizer};

fn free_functions() {
    let _: for<'a> fn(&Profile, &'a Symbolizer, Option<&Wanted>) -> anyhow::Result<Choice<'a>> =
        choose;
}

fn choice<'a>() {
    all_fields!(Choice<'a> {
        binary: &'a Binary,
        notice: Option<String>,
    });
    implements!(Choice<'a>: Debug);
}

fn counts<'a>() {
    implements!(Counts<'a>: Debug);
    let _: fn(&Profile) -> anyhow::Result<()> = Counts::ensure_usable;
    let _: fn(&Profile, &Symbolizer, &'a Binary) -> anyhow::Result<Counts<'a>> = Counts::new;
    let _: fn(&Counts<'a>) -> (u64, usize) = Counts::branch_totals;
}

fn namer<'a>() {
    let _: fn(&'a Symbolizer, bool) -> Namer<'a> = Namer::new;
}

fn wanted() {
    some_fields!(Wanted {
        path: PathBuf,
        real_path: PathBuf,
    });
    implements!(Wanted: Debug, Send, Sync);
    let _: fn(&Path) -> anyhow::Result<Wanted> = Wanted::open;
    let _: fn(&Wanted, &Binary) -> bool = Wanted::is;
    let _: fn(&Wanted, &Symbolizer) -> anyhow::Result<()> = Wanted::ensure_mapped;
}
