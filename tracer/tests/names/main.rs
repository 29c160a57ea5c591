//! Names for ordinary binaries, however they are packaged, against the tools that can name them.

#[path = "../support/stack_shapes.rs"]
mod stack_shapes;
#[path = "../live/stage.rs"]
#[allow(dead_code, reason = "only its processes are used here")]
mod stage;
#[path = "../support/mod.rs"]
mod support;
#[path = "../symbols/world.rs"]
#[allow(dead_code, reason = "only its mappings and listings are used here")]
mod world;

mod cache;
mod containers;
mod cpp;
mod debuginfod;
mod discarded;
mod go;
mod jitdump;
mod lab;
mod moved_code;
mod packaging;
mod private;
mod short_frames;
mod stacks;
mod twins;
mod whole_stacks;
