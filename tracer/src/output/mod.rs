//! Everything that tracer shows or hands to other tools.

pub mod annotate;
pub mod export;
pub mod html;
pub mod pane;
pub mod report;
pub mod samples;
pub mod top;
