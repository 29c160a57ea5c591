//! Traces a command, and prints its branches as they come. As root:
//! `cargo run --example live -- gzip -9 -k big.tar`

use std::error::Error;
use std::process::Command;

use tracer::analysis::Location;
use tracer::capture::Options;
use tracer::model::Event;
use tracer::pmu::{BranchRequest, Request};
use tracer::session::{self, Session};

fn main() -> Result<(), Box<dyn Error>> {
    let mut words = std::env::args_os().skip(1);
    let mut command = Command::new(words.next().ok_or("usage: live COMMAND...")?);
    command.args(words);
    let (mut request, mut options) = (Request::default(), Options::default());
    request.branches = Some(BranchRequest::default());
    options.target.command = true;

    let plan = session::plan(&request, &options.target)?;
    let mut session = Session::live(plan, options, Some(command)).open()?;
    while session.pump(|item, symbolizer| {
        if let Event::Sample(sample) = &item.event {
            let space = symbolizer.space(sample);
            let name = |address| Some(Location::of(symbolizer, space.locate(address).ok()?, false));
            for branch in &sample.branches {
                if let (Some(from), Some(to)) = (name(branch.from), name(branch.to)) {
                    println!("{from} -> {to}");
                }
            }
        }
        Ok::<_, tracer::Error>(())
    })? {}
    eprintln!("{}", session.finish()?.counts);
    Ok(())
}
