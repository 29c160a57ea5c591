//! Data types: what compiled code is found to touch, and how `report` shows it.

mod compiled;
mod damaged;
mod followed;
mod program;
mod reports;
#[path = "../recordings/scene.rs"]
mod scene;
#[path = "../support/mod.rs"]
mod support;

const ARM64_GCC: &str = "aarch64-linux-gnu-gcc";
