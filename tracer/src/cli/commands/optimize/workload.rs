//! The work that a program is optimized for, and which program does it.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};

use crate::optimize::find_on_path;
use crate::session::Filter;

pub(super) enum Workload {
    /// A command or, if that is empty, the running tasks that the filter names.
    Live {
        command: Vec<OsString>,
        filter: Box<Filter>,
    },
    Recordings(Vec<PathBuf>),
}

impl Workload {
    /// The program that does the work, if that is known before any sample is read.
    pub(super) fn program(&self) -> Result<Option<PathBuf>> {
        let Self::Live { command, filter } = self else {
            return Ok(None);
        };
        let Some(name) = command.first() else {
            let ids = filter.pids.iter().map(|it| it.0);
            let id = ids.chain(filter.tids.iter().map(|it| it.0)).next();
            return id.map(program_of).transpose();
        };
        let program = find_on_path(name).filter(|path| path.exists());
        program
            .map(Some)
            .with_context(|| format!("cannot find {}: give its whole path", name.display()))
    }
}

fn program_of(id: i32) -> Result<PathBuf> {
    let link = PathBuf::from(format!("/proc/{id}/exe"));
    let path = link.read_link().map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => anyhow!("there is no process {id}"),
        _ => anyhow!("cannot see the program of process {id}: {error}; run tracer with sudo"),
    })?;
    // Only the link leads to a file that has been replaced, or is in a container.
    Ok(if super::output::is_same_file(&link, &path) {
        path
    } else {
        link
    })
}
