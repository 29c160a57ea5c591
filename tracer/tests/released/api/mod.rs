//! Uses every item that the `tracer` crate exported in its first release, so that a change which
//! would break a user's program fails to compile here. There is a file for each module, and in it a
//! function for each type. The list was derived from that release's rustdoc JSON, and never changes.
//!
//! A signature is pinned by a function pointer. Where a pointer cannot express it (a `const fn`, or
//! one with generics), a function with the released signature forwards to it.

#![allow(dead_code, reason = "these functions only have to compile")]
#![allow(
    clippy::extra_unused_lifetimes,
    clippy::needless_lifetimes,
    clippy::too_many_arguments,
    clippy::type_complexity,
    reason = "the signatures are written out as they were released"
)]

#[macro_use]
mod checks;

mod abi;
mod abi_attr;
mod abi_names;
mod abi_record;
mod abi_record_kind;
mod capture;
mod cli;
mod model;
mod output_annotate;
mod output_export;
mod output_export_autofdo;
mod output_export_bolt;
mod output_export_folded;
mod output_export_pprof;
mod output_html;
mod output_pane;
mod output_report;
mod output_samples;
mod output_top;
mod perfdata;
mod pmu;
mod pmu_vdso;
mod profile;
mod symbols;
mod symbols_types;
