//! The symbols stage, against running programs and binutils.

#[path = "../support/mod.rs"]
mod support;

mod classifier;
mod files;
mod filters;
mod jit;
mod kernel;
mod printing;
mod processes;
mod world;
