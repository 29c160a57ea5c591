//! Reads recordings side by side from a tokio program, merges them, and prints the hottest
//! branches: `cargo run --example report -- a.data b.data`

use std::error::Error;

use tracer::analysis::report::{Options, Report};
use tracer::binary::Search;
use tracer::process::Symbolizer;
use tracer::profile::OwnedProfile;
use tracer::session::{Filter, Session};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let mut tasks = tokio::task::JoinSet::new();
    for path in std::env::args_os().skip(1) {
        tasks.spawn(Session::recordings([path], Filter::default()).profile_async());
    }
    let mut merged = OwnedProfile::default();
    while let Some(profiled) = tasks.join_next().await {
        merged.merge(profiled??.profile);
    }

    let mut symbolizer = Symbolizer::new(Search::default());
    let profile = merged.to_profile(&mut symbolizer);
    for row in Report::new(&profile, &symbolizer, Options::default())?.hottest(10) {
        if let (Some(from), Some(to)) = (row.from, row.to) {
            println!("{:8} {from} -> {to}", row.count);
        }
    }
    Ok(())
}
