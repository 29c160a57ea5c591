//! What users have stored opens whole: recordings of version 1, and stores of format 1.

mod recording;
mod store;
#[path = "../support/mod.rs"]
mod support;
