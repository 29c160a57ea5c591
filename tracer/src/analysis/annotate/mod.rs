//! One function's code with all that a profile knows of it.
//!
//! A [`Listing`] is the model, and its instructions are the JSON. [`Sheet`] lays a listing out as
//! lines, which the terminal, `top` and the HTML report only have to colour.

mod flow;
mod functions;
mod listing;
mod lookup;
mod source;

pub use flow::{Flow, FlowKind};
pub use functions::{Function, Ranked, rank_functions};
pub use listing::{Annotator, BasicBlock, BranchFigures, Instruction, Listing, Run, caveat};
pub use lookup::{Candidate, Found, find};
pub use source::Sources;
