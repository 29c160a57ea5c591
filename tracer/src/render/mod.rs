//! Lays samples, reports and listings out as text, JSON, HTML or a live view.

mod figures;
mod fit;
pub(crate) mod html;
mod json;
pub(crate) mod listing;
mod number;
pub(crate) mod pane;
mod report;
pub mod samples;
mod table;
pub(crate) mod top;

pub(crate) use json::{write_json, write_json_lines};
pub(crate) use report::{CallLines, ranking_table};
pub(crate) use table::{Column, Role, Table};
