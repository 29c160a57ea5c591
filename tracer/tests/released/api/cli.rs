//! `tracer::cli` as it was released.

use std::process::ExitCode;

use tracer::cli::main;

fn free_functions() {
    let _: fn() -> ExitCode = main;
}
