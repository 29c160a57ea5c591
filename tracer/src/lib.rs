//! An eBPF branch tracer. Each module is a stage, and uses only the stages listed before it.

mod error;
pub mod model;
mod notice;
mod threads;
pub use error::{Cause, Error};
pub use notice::Notice;

pub mod abi;

pub mod pmu;

mod build_id;

pub mod capture;
pub mod perfdata;

pub mod isa;

pub mod binary;

pub mod process;

pub mod datatypes;
mod unwind;

pub mod refine;

pub mod profile;

pub mod session;

pub mod analysis;

pub mod export;

pub mod render;

pub mod cli;

mod released;
pub use released::{output, symbols};
