//! Finds the next taken branches of a stopped thread by interpreting its instructions.
