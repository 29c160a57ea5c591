//! The interpreter against things that it shares no code with: QEMU, objdump and single steps.

mod any_code;
mod emulator;
mod instructions;
mod libraries;
#[cfg(target_arch = "aarch64")]
mod programs;
mod traces;

use std::io::Write;

use super::Machine;

fn machine() -> Box<Machine> {
    Box::new(bytemuck::Zeroable::zeroed())
}

/// Whether these programs are all on `PATH`. If not the test is skipped, which CI does not allow.
fn installed(programs: &[&str]) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let is_missing = |name: &&&str| !std::env::split_paths(&path).any(|it| it.join(name).is_file());
    let Some(missing) = programs.iter().find(is_missing) else {
        return true;
    };
    assert!(std::env::var_os("CI").is_none(), "CI must have {missing}");
    let thread = std::thread::current();
    let test = thread.name().unwrap_or("test");
    // `eprintln!` would be captured by the harness.
    writeln!(std::io::stderr(), "SKIPPED {test}: needs {missing}").unwrap();
    false
}
