//! Whether this process may trace.

use anyhow::{Result, ensure};

const CAP_SYS_ADMIN: u64 = 1 << 21;
const CAP_PERFMON: u64 = 1 << 38;
const CAP_BPF: u64 = 1 << 39;

/// Says which privileges allow tracing, or what is missing and how to get it.
pub(crate) fn check_privileges() -> Result<&'static str> {
    let held = super::snapshot::status_mask("CapEff")?;
    if held & CAP_SYS_ADMIN != 0 {
        return Ok(if nix::unistd::geteuid().is_root() {
            "root"
        } else {
            "CAP_SYS_ADMIN"
        });
    }
    ensure!(
        held & CAP_BPF != 0 && held & CAP_PERFMON != 0,
        "tracing needs root, or CAP_BPF and CAP_PERFMON: run it with sudo"
    );
    Ok("CAP_BPF and CAP_PERFMON")
}
