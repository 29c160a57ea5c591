//! One function's code with all that a profile knows of it.
//!
//! A [`Listing`] is the model, and its instructions are the JSON.

mod annotator;
mod callers;
mod choice;
mod flow;
mod functions;
mod inlined;
mod listing;
mod lookup;
mod own_line;
mod source;

pub(crate) use annotator::Annotator;
pub(crate) use callers::{Caller, callers};
pub(crate) use choice::{Choice, Code, Request, choose};
pub(crate) use functions::{Function, Ranked, rank_functions};
pub(crate) use inlined::InlinedCopy;
pub(crate) use listing::{BasicBlock, BranchFigures, Flow, FlowKind, Instruction, Listing, caveat};
pub(crate) use lookup::{Candidate, Found, find};
pub(crate) use own_line::{InlineChain, OwnLines, SourceFrame};
pub(crate) use source::Sources;
