//! The first release (commit 134755d) keeps working: its Rust API, and its recordings.

mod api;
mod recording;
#[path = "../support/mod.rs"]
mod support;
