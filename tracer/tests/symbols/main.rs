//! The symbols stage, against running programs and binutils.

#[path = "../recordings/scene.rs"]
mod scene;
#[path = "../live/stage.rs"]
#[allow(dead_code, reason = "only its processes are used here")]
mod stage;
#[path = "../support/mod.rs"]
mod support;

mod files;
mod hard_targets;
mod jit;
mod kernel;
mod live;
mod printing;
mod references;
mod script;
mod site;
mod unwinding;
mod world;
