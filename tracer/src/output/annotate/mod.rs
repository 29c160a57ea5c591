//! One function's code with all that a profile knows of it.
//!
//! A [`Listing`] is the model, and its instructions are the JSON. [`Sheet`] lays a listing out as
//! lines, which the terminal, `top` and the HTML report only have to colour.

mod arrows;
mod disassemble;
mod flow;
mod functions;
mod listing;
mod lookup;
mod sheet;
mod source;
mod text;

pub use flow::{Flow, FlowKind};
pub use functions::{Function, Functions, Ranked, ranking_table};
pub use listing::{Annotator, BasicBlock, BranchFigures, Instruction, Listing, Run, caveat};
pub use lookup::{Candidate, Found, find};
pub use sheet::{Detail, Line, Role, Sheet};
pub use source::Sources;
