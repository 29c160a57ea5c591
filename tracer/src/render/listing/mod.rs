//! Lays an annotated function out as lines, for a terminal, a page or JSON.

mod arrows;
mod chain;
mod json;
mod layout;
mod outline;
mod sheet;
mod text;
mod wording;

pub(super) use chain::{file_and_line, own_position, source_cell};
pub(crate) use layout::{Detail, Layout, Line, Role};
pub(crate) use sheet::Sheet;
