//! Profiles in the formats of optimizers and other profilers.
