//! `tracer report --by type`: ranks the members that the sampled loads and stores touch.

use std::io::{self, BufWriter, Write};

use anyhow::{Result, ensure};
use serde::Serialize;

use super::notice;
use super::recordings::Loaded;
use super::report::Args;
use crate::analysis::report::{Sort, Summary, TypeRow, TypeSummary};
use crate::profile::TypeProfile;
use crate::render::write_json;

#[derive(Serialize)]
struct JsonSummary<'a> {
    #[serde(flatten)]
    samples: &'a Summary,
    data_types: TypeSummary,
}

/// Prints the rows and then the summary.
pub fn print(args: &Args, loaded: &Loaded) -> Result<()> {
    ensure!(
        args.sort == Sort::Count,
        "--by type counts samples, which have no mispredicts or cycles to sort by; leave out --sort"
    );
    let totals = &loaded.profile.totals;
    let profile = TypeProfile::new(&loaded.profile, &loaded.symbolizer);
    let rows = TypeRow::all(&profile, totals);
    let shown = &rows[..rows.len().min(args.row_limit())];
    let mut out = BufWriter::new(io::stdout().lock());
    if args.json {
        shown.iter().try_for_each(|row| write_line(&mut out, row))?;
    } else {
        TypeRow::table(shown, totals).write(&mut out, args.symbols.style(false).colour)?;
    }
    out.flush()?;

    loaded.tell_of_binaries();
    args.tell_of_hidden_rows(shown.len(), rows.len());
    let summary = JsonSummary {
        samples: &loaded.summary,
        data_types: TypeSummary::new(&profile),
    };
    summary.data_types.lines().iter().for_each(notice);
    match args.json {
        true => write_line(&mut BufWriter::new(io::stderr()), &summary)?,
        false => {
            loaded.tell_of_trust();
            notice(summary.samples);
        }
    }
    Ok(())
}

fn write_line(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    write_json(out, value)?;
    out.write_all(b"\n")
}
