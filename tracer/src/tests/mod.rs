//! Tests that span several stages and need their private items. The tests in `tracer/tests` use
//! only the program and the public API.

mod callers;
mod classifier;
mod filters;
mod predictability;
mod processes;
mod recorded_features;
mod recorded_traces;
mod screen;
mod types_compiled;
mod types_damaged;
mod types_followed;
mod untrusted;
mod unwinding;

/// The helpers of `tracer/tests`. They expect to find each other at the root of the crate.
#[path = "../../tests"]
#[allow(
    dead_code,
    unreachable_pub,
    reason = "the tests outside the crate use more of these"
)]
pub(crate) mod helpers {
    #[path = "recordings/craft.rs"]
    pub mod craft;
    #[path = "views/fixtures.rs"]
    pub mod fixtures;
    #[path = "types/program.rs"]
    pub mod program;
    #[path = "recordings/reading.rs"]
    pub mod reading;
    #[path = "recordings/scene.rs"]
    pub mod scene;
    #[path = "names/short_frames.rs"]
    pub mod short_frames;
    pub mod support;
    #[path = "views/tmux.rs"]
    pub mod tmux;
    #[path = "symbols/world.rs"]
    pub mod world;
}
