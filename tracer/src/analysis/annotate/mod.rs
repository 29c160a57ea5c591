//! One function's code with all that a profile knows of it.
//!
//! A [`Listing`] is the model, and its instructions are the JSON.

mod callers;
mod choice;
mod flow;
mod functions;
mod inlined;
mod listing;
mod lookup;
mod own_line;
mod source;

pub use callers::{Caller, callers};
pub use choice::{Choice, Code, Request, choose};
pub use flow::{Flow, FlowKind};
pub use functions::{Function, Ranked, rank_functions};
pub use inlined::InlinedCopy;
pub use listing::{Annotator, BasicBlock, BranchFigures, Instruction, Listing, caveat};
pub use lookup::{Candidate, Found, find};
pub use own_line::{InlineChain, OwnLines, SourceFrame};
pub use source::Sources;
