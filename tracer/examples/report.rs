//! Reads recordings or stores side by side from a tokio program, merges them, and prints the
//! hottest branches: `cargo run --example report -- a.data b.data`

use std::error::Error;

use tracer::analysis::report::{Options, Report};
use tracer::binary::Search;
use tracer::profile::Profile;
use tracer::session::{Filter, Session};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let mut tasks = tokio::task::JoinSet::new();
    for path in std::env::args_os().skip(1) {
        tasks.spawn(Session::recordings([path], Filter::default()).profile_async());
    }
    let mut merged = Profile::default();
    while let Some(profiled) = tasks.join_next().await {
        merged.merge(profiled??.profile);
    }

    let symbolizer = merged.symbolizer(Search::default());
    for row in Report::new(&merged, &symbolizer, Options::default())?.hottest(10) {
        if let (Some(from), Some(to)) = (row.from, row.to) {
            println!("{:8} {from} -> {to}", row.count);
        }
    }
    Ok(())
}
