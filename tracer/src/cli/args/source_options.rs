//! The flags that say where the source of annotated code is.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::analysis::annotate::{Annotator, Sources};

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Annotated code")]
pub(crate) struct SourceOptions {
    /// Look for source files in DIR first
    #[arg(long, value_name = "DIR")]
    source_dir: Option<PathBuf>,
    /// Show file names and line numbers, but not the source itself
    #[arg(long, conflicts_with = "source_dir")]
    no_source: bool,
}

impl SourceOptions {
    pub(crate) fn annotator(&self) -> Result<Annotator> {
        if let Some(folder) = &self.source_dir {
            let shown = folder.display();
            ensure!(folder.is_dir(), "--source-dir {shown}: no such folder");
        }
        Ok(Annotator::new(match self.no_source {
            true => Sources::none(),
            false => Sources::new(self.source_dir.clone()),
        }))
    }
}
