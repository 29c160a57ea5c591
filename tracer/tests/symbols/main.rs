//! The symbols stage, against running programs and binutils.

#[path = "../recordings/scene.rs"]
mod scene;
#[path = "../support/mod.rs"]
mod support;

mod classifier;
mod files;
mod filters;
mod jit;
mod kernel;
mod printing;
mod processes;
mod script;
mod unwinding;
mod world;
