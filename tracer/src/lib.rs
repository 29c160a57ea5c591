//! An eBPF branch tracer, as a library. This program prints the ten hottest branches of a command:
//!
//! ```no_run
//! use std::process::Command;
//!
//! use tracer::analysis::report::{self, Report};
//! use tracer::binary::Search;
//! use tracer::capture::Options;
//! use tracer::pmu::{BranchRequest, Request};
//! use tracer::session::{self, Session};
//!
//! fn main() -> Result<(), Box<dyn std::error::Error>> {
//!     let (mut request, mut options) = (Request::default(), Options::default());
//!     request.branches = Some(BranchRequest::default());
//!     options.target.command = true;
//!     let plan = session::plan(&request, &options.target)?;
//!
//!     let mut command = Command::new("gzip");
//!     command.args(["-9", "-k", "big.tar"]);
//!     let mut profile = Session::live(plan, options, Some(command)).profile()?.profile;
//!
//!     let symbolizer = profile.symbolizer(Search::default());
//!     for row in Report::new(&profile, &symbolizer, report::Options::default())?.hottest(10) {
//!         if let (Some(from), Some(to)) = (row.from, row.to) {
//!             println!("{:8} {from} -> {to}", row.count);
//!         }
//!     }
//!     Ok(())
//! }
//! ```
//!
//! Start at [`session`]. A session reads a live capture or recordings, fails with an [`Error`], and
//! tells of smaller troubles in a [`Notice`]. It leaves the process's signals and limits alone.
//!
//! Each module uses only those that are declared before it. `store`, `render` and `cli` need the
//! Cargo features of the same names, which are on by default.

#![warn(unnameable_types, unreachable_pub)]
#![cfg_attr(
    not(feature = "cli"),
    allow(
        dead_code,
        unused_imports,
        reason = "only the commands use some of the stages"
    )
)]

pub mod model;

mod error;

pub use error::Error;

#[cfg(feature = "store")]
mod cache_limit;
mod http;
mod threads;

pub mod abi;

pub mod pmu;

mod build_id;

pub mod capture;
pub mod perfdata;

mod notice;

pub use notice::Notice;

mod isa;

pub mod binary;

pub mod process;

mod datatypes;
mod unwind;

mod refine;

pub mod profile;

#[cfg(feature = "store")]
pub mod store;

pub mod session;

pub mod analysis;

mod export;

mod optimize;

#[cfg(feature = "render")]
pub mod render;

#[cfg(feature = "cli")]
pub mod cli;

#[cfg(any(all(test, feature = "cli"), feature = "fuzz"))]
#[doc(hidden)]
pub mod fuzz;

#[cfg(all(test, feature = "cli"))]
extern crate self as tracer;
#[cfg(all(test, feature = "cli"))]
mod tests;
#[cfg(all(test, feature = "cli"))]
use tests::helpers::*;
