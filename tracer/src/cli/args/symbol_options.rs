//! The flags that say where binaries are and how much to tell of an address.

use std::io;
use std::path::PathBuf;

use anyhow::ensure;

use crate::binary::Search;
use crate::cli::invoker::{Invoker, home_of};
use crate::render::samples::Style;

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Symbols")]
pub(crate) struct SymbolOptions {
    /// Show source lines and inlined frames
    #[arg(long, visible_alias = "inline")]
    pub lines: bool,
    /// Look for binaries and debug files in DIR: by recorded path, by name or by build ID
    #[arg(long, value_name = "DIR")]
    symfs: Option<PathBuf>,
    /// perf's build-ID cache [default: $PERF_BUILDID_DIR or ~/.debug]
    #[arg(long, value_name = "DIR")]
    buildid_dir: Option<PathBuf>,
}

/// The value of `PERF_BUILDID_DIR` that stands for no cache, as it does in perf's settings.
const NO_CACHE: &str = "/dev/null";

impl SymbolOptions {
    pub(crate) fn search(&self) -> anyhow::Result<Search> {
        require_folder("--buildid-dir", &self.buildid_dir)?;
        self.search_while_saving()
    }

    /// Like [`Self::search`], for a command that creates the cache if it is missing.
    pub(crate) fn search_while_saving(&self) -> anyhow::Result<Search> {
        require_folder("--symfs", &self.symfs)?;
        let cache = self.build_id_cache(Invoker::from_sudo().as_ref());
        // `sudo perf record` and `--keep-root` fill root's own cache.
        let own_cache = self
            .build_id_cache(None)
            .filter(|it| Some(it) != cache.as_ref());
        Ok(Search {
            symfs: self.symfs.clone(),
            build_id_cache: cache,
            files: Vec::from_iter(own_cache),
        })
    }

    /// The cache that was named, or else the one in the home folder of `owner`.
    pub(crate) fn build_id_cache(&self, owner: Option<&Invoker>) -> Option<PathBuf> {
        let from_environment = std::env::var_os("PERF_BUILDID_DIR").filter(|it| !it.is_empty());
        let named = self
            .buildid_dir
            .clone()
            .or(from_environment.map(PathBuf::from));
        let cache = named.or_else(|| Some(home_of(owner)?.join(".debug")));
        cache.filter(|it| it.as_os_str() != NO_CACHE)
    }

    /// How to print to stdout.
    pub(crate) fn style(&self, json: bool) -> Style {
        let colour = anstream::AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never;
        Style {
            json,
            colour,
            lines: self.lines,
        }
    }
}

fn require_folder(flag: &str, folder: &Option<PathBuf>) -> anyhow::Result<()> {
    if let Some(folder) = folder {
        ensure!(
            folder.is_dir(),
            "{flag} {}: no such folder",
            folder.display()
        );
    }
    Ok(())
}
