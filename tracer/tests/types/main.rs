//! Data types: how `report` shows what compiled code touches.

#[allow(dead_code, reason = "the library's own tests use the rest")]
mod program;
mod reports;
#[path = "../recordings/scene.rs"]
mod scene;
#[path = "../support/mod.rs"]
mod support;
