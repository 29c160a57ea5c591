//! Lays samples, reports and listings out as text, JSON, HTML or a live view.

mod figures;
mod fit;
pub mod html;
mod json;
pub mod listing;
mod number;
pub mod pane;
mod report;
pub mod samples;
mod table;
pub mod top;

pub use json::{write_json, write_json_lines};
pub use report::ranking_table;
pub use table::{Column, Role, Table};
