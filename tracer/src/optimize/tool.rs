//! Finds and runs LLVM's tools, which distributions install under names such as `llvm-bolt-19`.

use std::ffi::{OsStr, OsString};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};

use super::User;

/// How many of a failed tool's last lines are quoted.
const QUOTED_LINES: usize = 4;
/// A tool that prints this much is ended. On some DWARF, BOLT prints warnings without end.
const MAX_OUTPUT: u64 = 256 << 20;

/// A program of LLVM that is known to start.
#[derive(Clone, Debug)]
pub(crate) struct Tool {
    path: PathBuf,
    version: Option<u32>,
}

impl Tool {
    /// Takes `given`, or else `name` from `PATH`, or else the newest `name-VERSION` there.
    /// `package` is the Debian package that has it.
    pub(super) fn find(
        name: &str,
        package: &str,
        given: Option<&Path>,
        user: &dyn User,
    ) -> Result<Self> {
        let found = given.map(Path::to_owned);
        let found = found.or_else(|| find_on_path(name.as_ref()));
        let Some(path) = found.or_else(|| newest_on_path(name)) else {
            bail!(
                "neither {name} nor {name}-VERSION is on PATH: install it (on Debian and Ubuntu, \
                 apt install {package}), or give its path with --tool"
            );
        };
        let mut tool = Self {
            path,
            version: None,
        };
        let said = tool.run(&["--version".into()], user)?;
        let version = said.split_once("LLVM version ").map(|(_, rest)| rest);
        tool.version = version.and_then(|it| it.split('.').next()?.parse().ok());
        Ok(tool)
    }

    /// Its major version, if it states one.
    pub(crate) fn version(&self) -> Option<u32> {
        self.version
    }

    /// Returns all that the tool printed. A failure quotes the end of that.
    pub(super) fn run(&self, arguments: &[OsString], user: &dyn User) -> Result<String> {
        let name = self.path.display();
        let mut command = user.command(self.path.as_ref());
        let mut run = || {
            let (reader, writer) = io::pipe()?;
            command.args(arguments).stdin(Stdio::null());
            let mut child = command.stdout(writer.try_clone()?).stderr(writer).spawn()?;
            // The command holds the pipe open for as long as it has these.
            command.stdout(Stdio::null()).stderr(Stdio::null());
            let mut said = Vec::new();
            let read = reader.take(MAX_OUTPUT).read_to_end(&mut said);
            if read.is_err() || said.len() as u64 == MAX_OUTPUT {
                child.kill()?;
            }
            io::Result::Ok((child.wait()?, String::from_utf8_lossy(&said).into_owned()))
        };
        let (status, said) = run().with_context(|| format!("cannot run {name}"))?;
        log::info!("{name} {arguments:?}:\n{said}");
        ensure!(
            status.success(),
            "{name} failed ({}): {}",
            status,
            last_words(&said)
        );
        Ok(said)
    }
}

/// The lines that name an error or, if there are none, the last ones.
fn last_words(said: &str) -> String {
    let mut lines = Vec::from_iter(said.lines().map(str::trim).filter(|it| !it.is_empty()));
    let is_error = |line: &&str| line.contains("ERROR") || line.contains("error: ");
    if lines.iter().any(is_error) {
        lines.retain(is_error);
    }
    lines[lines.len().saturating_sub(QUOTED_LINES)..].join("; ")
}

/// The file that a shell would run for `name`.
pub(crate) fn find_on_path(name: &OsStr) -> Option<PathBuf> {
    if name.as_encoded_bytes().contains(&b'/') {
        return Some(name.into());
    }
    let mut candidates = path_folders().into_iter().map(|folder| folder.join(name));
    candidates.find(|path| is_executable(path))
}

fn newest_on_path(name: &str) -> Option<PathBuf> {
    let version = |path: &Path| {
        let suffix = path.file_name()?.to_str()?.strip_prefix(name)?;
        suffix.strip_prefix('-')?.parse::<u32>().ok()
    };
    // Of equal versions the last is taken, so the folders go in reverse.
    let folders = path_folders().into_iter().rev().flat_map(fs::read_dir);
    let files = folders.flatten().flatten().map(|entry| entry.path());
    let versions = files.filter(|path| version(path).is_some() && is_executable(path));
    versions.max_by_key(|path| version(path))
}

fn path_folders() -> Vec<PathBuf> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect()
}

fn is_executable(path: &Path) -> bool {
    let status = path.metadata();
    status.is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
}
