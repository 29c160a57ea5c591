//! `tracer completions` and `tracer man`: what clap can write about the command line.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use clap::CommandFactory;

use crate::cli::Cli;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Print a shell's completion script
    #[command(after_help = "Examples:\n  tracer completions bash > /etc/bash_completion.d/tracer")]
    Completions {
        /// The shell
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
    /// Write the man pages, one for each command
    #[command(after_help = "Examples:\n  tracer man ~/.local/share/man/man1")]
    Man {
        /// The folder to put them in
        folder: PathBuf,
    },
}

pub(crate) fn main(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Completions { shell } => {
            // clap_complete panics on a failed write, so it gets memory and not a pipe.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "tracer", &mut script);
            std::io::stdout().write_all(&script)?;
        }
        Command::Man { folder } => write_man_pages(&folder)
            .with_context(|| format!("cannot write the man pages to {}", folder.display()))?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Each page is moved into place, which replaces a link where writing would follow it.
fn write_man_pages(folder: &Path) -> std::io::Result<()> {
    std::fs::create_dir_all(folder)?;
    let drafts = tempfile::tempdir_in(folder)?;
    clap_mangen::generate_to(Cli::command(), drafts.path())?;
    for page in drafts.path().read_dir()? {
        let page = page?;
        std::fs::rename(page.path(), folder.join(page.file_name()))?;
    }
    Ok(())
}
