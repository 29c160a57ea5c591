//! `--html` of `tracer report` and `tracer diff`: writes the page.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::analysis::diff::Diff;
use crate::analysis::report::Sort;
use crate::cli::args::source_options::SourceOptions;
use crate::cli::invoker::OwnerArgs;
use crate::cli::loading::Loaded;
use crate::cli::notice;
use crate::cli::output::output_file;
use crate::model::Event;
use crate::process::Symbolizer;
use crate::render::html::{Page, SampleCounts};
use crate::session::Observer;

/// How many rows a table gets unless `--limit` says otherwise.
const PAGE_ROWS: usize = 20_000;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "HTML")]
pub(crate) struct HtmlArgs {
    /// Write all views, a flame graph and the hot functions' code as one page; - is stdout
    #[arg(long, value_name = "FILE", conflicts_with_all = ["json", "by"])]
    pub html: Option<PathBuf>,
    #[command(flatten)]
    source: SourceOptions,
    #[command(flatten)]
    sudo: OwnerArgs,
}

/// What the rest of the command line says about the page.
pub(crate) struct Request<'a> {
    pub files: &'a [PathBuf],
    pub sort: Sort,
    pub limit: Option<usize>,
    pub lines: bool,
}

impl Observer for SampleCounts {
    const NEEDS_KINDS: bool = true;

    fn observe(&mut self, event: &Event, symbolizer: &Symbolizer) {
        self.paths.add(event, symbolizer);
        self.cache_lines.add(event, symbolizer);
        self.accesses.add(event, symbolizer);
    }
}

impl Request<'_> {
    fn page<'a>(&self, title: &'a str, loaded: &'a Loaded) -> Page<'a> {
        Page {
            title,
            profile: &loaded.profile,
            symbolizer: &loaded.symbolizer,
            summary: &loaded.summary,
            sort: self.sort,
            limit: match self.limit {
                None => PAGE_ROWS,
                Some(0) => usize::MAX,
                Some(limit) => limit,
            },
            lines: self.lines,
        }
    }
}

impl HtmlArgs {
    /// Writes the page of a report. `counts` may be empty.
    pub(crate) fn write(
        &self,
        path: &Path,
        request: Request,
        loaded: &Loaded,
        counts: &SampleCounts,
    ) -> Result<()> {
        let title = title(request.files);
        let page = request.page(&title, loaded);
        self.save(path, &page.render(counts, &mut self.source.annotator()?)?)
    }

    /// Writes the page of a diff. The request's files are the old and the new one.
    pub(crate) fn write_diff(
        &self,
        path: &Path,
        request: Request,
        sides: [&Loaded; 2],
        diff: &Diff,
        notices: &[String],
    ) -> Result<()> {
        let mut titles = [0, 1].map(|side| title(&request.files[side..=side]));
        if titles[0] == titles[1] {
            titles = [0, 1].map(|side| request.files[side].display().to_string());
        }
        let pages = [0, 1].map(|side| request.page(&titles[side], sides[side]));
        let mut annotator = self.source.annotator()?;
        self.save(
            path,
            &Page::render_diff(pages, diff, notices, &mut annotator)?,
        )
    }

    fn save(&self, path: &Path, text: &str) -> Result<()> {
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
