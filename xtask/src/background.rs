//! A process that is ended with the task that started it, however that ends.

use std::fs;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};

pub struct Background(pub Child);

impl Background {
    pub fn start(command: impl Into<Command>) -> Result<Self> {
        let mut command = command.into();
        Ok(Self(
            command
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()?,
        ))
    }

    /// A size from its `/proc/PID/status`, such as `RssAnon`.
    pub fn mebibytes(&self, field: &str) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0.id()))?;
        let mut lines = status.lines();
        let size = lines.find_map(|it| {
            it.strip_prefix(field)?
                .strip_prefix(':')?
                .strip_suffix("kB")
        });
        let kib: f64 = size.context("a process has ended early")?.trim().parse()?;
        Ok(kib / 1024.0)
    }

    /// Open descriptors, and resident memory less the files that the kernel pages in and out.
    pub fn footprint(&self) -> Result<String> {
        let descriptors = fs::read_dir(format!("/proc/{}/fd", self.0.id()))?.count();
        Ok(format!(
            "{:.1} MiB, {descriptors} open",
            self.mebibytes("RssAnon")?
        ))
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
