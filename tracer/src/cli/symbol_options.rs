//! The flags that say where binaries are and how much to tell of an address.

use std::io;
use std::path::PathBuf;

use anyhow::ensure;

use crate::binary::Search;
use crate::render::samples::Style;

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Symbols")]
pub struct SymbolOptions {
    /// Show source lines and inlined frames
    #[arg(long, visible_alias = "inline")]
    pub lines: bool,
    /// Look for binaries in DIR, under their recorded paths or just their names
    #[arg(long, value_name = "DIR")]
    symfs: Option<PathBuf>,
    /// perf's build-ID cache [default: $PERF_BUILDID_DIR or ~/.debug]
    #[arg(long, value_name = "DIR")]
    buildid_dir: Option<PathBuf>,
}

impl SymbolOptions {
    pub fn search(&self) -> anyhow::Result<Search> {
        for (flag, folder) in [
            ("--symfs", &self.symfs),
            ("--buildid-dir", &self.buildid_dir),
        ] {
            if let Some(folder) = folder {
                ensure!(
                    folder.is_dir(),
                    "{flag} {}: no such folder",
                    folder.display()
                );
            }
        }
        let from_environment = || std::env::var_os("PERF_BUILDID_DIR").map(PathBuf::from);
        let in_home = || Some(std::env::home_dir()?.join(".debug"));
        Ok(Search {
            symfs: self.symfs.clone(),
            build_id_cache: self
                .buildid_dir
                .clone()
                .or_else(from_environment)
                .or_else(in_home),
            files: Vec::new(),
        })
    }

    /// How to print to stdout.
    pub fn style(&self, json: bool) -> Style {
        let colour = anstream::AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never;
        Style {
            json,
            colour,
            lines: self.lines,
        }
    }
}
