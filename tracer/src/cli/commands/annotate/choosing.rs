//! Turns what the user typed into one listing, or lists what else they could type.

use std::cmp::Reverse;
use std::io::{self, BufWriter, Write};

use anyhow::{Result, anyhow, bail, ensure};

use crate::analysis::annotate::{
    Annotator, Choice, Code, Found, Function, InlinedCopy, Listing, Request, choose, find,
    rank_functions,
};
use crate::analysis::report::Sort;
use crate::cli::loading::Loaded;
use crate::cli::notice;
use crate::model::Quantity;
use crate::refine::names_binary;
use crate::render::{Column, Table};

/// How many candidates are listed.
const MAX_CANDIDATES: usize = 20;
/// How many functions that did not run are named.
const MAX_IDLE: usize = 3;

/// SYMBOL, `--dso` and `--in`.
pub(super) struct Wanted<'a> {
    pub name: Option<&'a str>,
    pub dso: Option<&'a str>,
    pub host: Option<&'a str>,
}

impl Wanted<'_> {
    /// The listing of the function that the user named, or else of the hottest one. For an inlined
    /// function it is the listing of its host, with the part that is meant.
    pub(super) fn listing(
        &self,
        loaded: &Loaded,
        annotator: &mut Annotator,
    ) -> Result<(Listing, Option<InlinedCopy>)> {
        if let Some(dso) = self.dso {
            let is_mapped = loaded.symbolizer.binaries().any(|it| names_binary(dso, it));
            ensure!(is_mapped, "--dso {dso} matched no mapped file");
        }
        let Some(name) = self.name else {
            ensure!(
                self.host.is_none(),
                "--in needs the name of an inlined function too"
            );
            return Ok((self.hottest_listing(loaded, annotator)?, None));
        };
        let code = self.code(name.trim(), loaded)?;
        let function = code.function.function;
        let mut listing = annotator.listing(&loaded.profile, &loaded.symbolizer, function)?;
        code.inlined.iter().for_each(|copy| listing.narrow_to(copy));
        Ok((listing, code.inlined))
    }

    /// The listing of the function with the most samples, of those whose code is at hand.
    fn hottest_listing(&self, loaded: &Loaded, annotator: &mut Annotator) -> Result<Listing> {
        let (profile, symbolizer) = (&loaded.profile, &loaded.symbolizer);
        let mut ranking = rank_functions(profile, symbolizer, Sort::Count);
        ranking.sort_by_key(|it| Reverse(it.samples));
        let places = ranking.iter().filter_map(|it| it.site.place());
        let places = places.filter(|place| {
            let binary = symbolizer.binary(place.binary);
            self.dso.is_none_or(|dso| names_binary(dso, binary))
        });
        let mut first_failure = None;
        for function in places.filter_map(|place| Function::at(symbolizer, place)) {
            match annotator.listing(profile, symbolizer, function) {
                Ok(listing) => {
                    let name = &listing.name;
                    match first_failure {
                        None => notice(format_args!("showing {name}, the hottest function")),
                        Some(error) => notice(format_args!(
                            "{error:#}; showing {name}, the hottest function whose code is at hand"
                        )),
                    }
                    return Ok(listing);
                }
                Err(error) => first_failure = first_failure.or(Some(error)),
            }
        }
        Err(first_failure.unwrap_or_else(|| anyhow!("no sample or branch is in a known function")))
    }

    /// The code that the user means. If other code could be meant, that is listed.
    fn code(&self, name: &str, loaded: &Loaded) -> Result<Code> {
        ensure!(!name.is_empty(), "the function's name is empty");
        let hosts = self.host.map(|it| self.hosts(it, loaded)).transpose()?;
        let request = Request {
            name,
            dso: self.dso,
            hosts: hosts.as_deref(),
        };
        match choose(&loaded.profile, &loaded.symbolizer, request) {
            Choice::Made {
                code,
                other_copies,
                idle,
            } => {
                tell_of_idle(name, &idle);
                if !other_copies.is_empty() {
                    notice(format_args!(
                        "{name} also ran inlined in {}, which --in chooses:",
                        Quantity(other_copies.len() as u64, "other function")
                    ));
                    list(&other_copies)?;
                }
                Ok(*code)
            }
            Choice::Ambiguous(all) => {
                list(&all)?;
                let (count, address) = (all.len(), &all[0].function.address);
                match all[0].inlined {
                    Some(_) => bail!(
                        "{name} is ambiguous: give more of one of these names, or add --in and \
                         an address, such as {address}"
                    ),
                    None => bail!(
                        "{name} is ambiguous: give the address of one of these {count} \
                         functions, such as {address}"
                    ),
                }
            }
            Choice::Unknown { similar, .. } if !similar.is_empty() => {
                list(&similar)?;
                bail!("no function is called {name}: give one of the names above")
            }
            Choice::Unknown { idle, .. } => match (self.host, idle) {
                (Some(host), _) => bail!("{name} was not inlined in {host}"),
                (None, 0) => bail!(
                    "no function matches {name}; `tracer report` shows those that ran, and an \
                     inlined one can be named only in a binary with debug information"
                ),
                (None, idle) => bail!(
                    "no function that ran matches {name}, only {} that did not; `tracer report` \
                     shows those that ran",
                    Quantity(idle as u64, "function")
                ),
            },
        }
    }

    fn hosts(&self, host: &str, loaded: &Loaded) -> Result<Vec<Function>> {
        match find(&loaded.profile, &loaded.symbolizer, host, self.dso) {
            Found::Exact(all) => Ok(all.iter().map(|it| it.function).collect()),
            Found::Partial(_) => bail!(
                "--in {host} matched no function: give one that was not itself inlined, or leave \
                 out --in to have them listed"
            ),
        }
    }
}

fn tell_of_idle(name: &str, idle: &[Code]) {
    if idle.is_empty() {
        return;
    }
    let named = idle.iter().take(MAX_IDLE);
    let named = named.map(|it| format!("{} at {}", it.name(), it.function.address));
    let more = (idle.len() > MAX_IDLE).then(|| "…".to_owned());
    notice(format_args!(
        "{} functions are called {name}; showing the only one that ran, and not {}",
        idle.len() + 1,
        Vec::from_iter(named.chain(more)).join(", ")
    ));
}

fn list(candidates: &[Code]) -> io::Result<()> {
    let (mut table, some) = (Table::default(), |count| (count != 0).then_some(count));
    for code in candidates.iter().take(MAX_CANDIDATES) {
        let (branches, samples) = code.activity();
        let host = code.inlined.as_ref().map(|_| &code.function.name);
        table.cell(Column::number("Branches"), some(branches));
        table.cell(Column::number("Samples"), some(samples));
        table.cell(Column::text("Address"), Some(&code.function.address));
        table.cell(Column::name("Function"), Some(code.name()));
        table.cell(Column::name("Inlined in"), host);
        table.end_row();
    }
    let mut out = BufWriter::new(io::stderr().lock());
    table.write(&mut out, false)?;
    if let more @ 1.. = candidates.len().saturating_sub(MAX_CANDIDATES) {
        writeln!(out, "and {more} more")?;
    }
    out.flush()
}
