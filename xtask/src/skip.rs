//! The rule for a check whose tool cannot be had.

use anyhow::{Result, ensure};

/// Says that a check is skipped and what it needs. In CI that is a failure.
pub fn for_lack_of(what: &str) -> Result<()> {
    ensure!(std::env::var_os("CI").is_none(), "CI must have {what}");
    eprintln!("SKIPPED: needs {what}");
    Ok(())
}
