//! What was released keeps working: the Rust API and recordings of commit 134755d, and stores.

mod api;
mod recording;
mod store;
#[path = "../support/mod.rs"]
mod support;
