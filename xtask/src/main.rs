//! Builds the eBPF object and runs the tests and benchmarks.

fn main() {}
