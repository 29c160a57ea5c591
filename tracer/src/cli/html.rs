//! `tracer report --html`: writes the page.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::invoker::OwnerArgs;
use super::recordings::Loaded;
use super::source_options::SourceOptions;
use super::{notice, output_file};
use crate::analysis::report::Sort;
use crate::render::html::Page;

/// How many rows a table gets unless `--limit` says otherwise.
const PAGE_ROWS: usize = 500;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "HTML")]
pub struct HtmlArgs {
    /// Write all views, a flame graph and the hot functions' code as one page; - is stdout
    #[arg(long, value_name = "FILE", conflicts_with_all = ["json", "by"])]
    pub html: Option<PathBuf>,
    #[command(flatten)]
    source: SourceOptions,
    #[command(flatten)]
    sudo: OwnerArgs,
}

/// What the rest of the command line says about the page.
pub struct Request<'a> {
    pub files: &'a [PathBuf],
    pub sort: Sort,
    pub limit: Option<usize>,
    pub lines: bool,
}

impl HtmlArgs {
    pub fn write(&self, path: &Path, request: Request, loaded: &Loaded) -> Result<()> {
        let page = Page {
            title: &title(request.files),
            profile: &loaded.profile,
            symbolizer: &loaded.symbolizer,
            summary: &loaded.summary,
            sort: request.sort,
            limit: match request.limit {
                None => PAGE_ROWS,
                Some(0) => usize::MAX,
                Some(limit) => limit,
            },
            lines: request.lines,
        };
        let text = page.render(&mut self.source.annotator()?)?;
        let owner = self.sudo.owner();
        output_file::write(path, owner.as_ref(), |out| out.write_all(text.as_bytes()))?;
        if path != Path::new("-") {
            notice(format_args!("wrote {}", path.display()));
        }
        Ok(())
    }
}

fn title(files: &[PathBuf]) -> String {
    let first = files.first().and_then(|path| path.file_name());
    let first = first.unwrap_or_default().display();
    match files.len() {
        ..=1 => first.to_string(),
        count => format!("{first} and {} more", count - 1),
    }
}
