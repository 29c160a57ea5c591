//! A function's code beside its counts.
