//! Finds the next taken branches of a stopped thread by interpreting its instructions.

mod limits;
mod stop;

pub use limits::{
    DEFAULT_DEPTH, DEFAULT_FREQUENCY, MAX_INSTRUCTIONS_PER_SECOND, instruction_budget,
};
pub use stop::StopReason;
