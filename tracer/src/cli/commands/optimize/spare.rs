//! The copy of a live recording that outlives any failure of `tracer optimize`, even `kill -9`.

use std::path::{Path, PathBuf};

use anyhow::{Error, Result, anyhow};

use crate::abi::attr::Attr;
use crate::cli::args::symbol_options::SymbolOptions;
use crate::cli::invoker::Invoker;
use crate::cli::loading::Loaded;
use crate::cli::notice;
use crate::cli::output::build_id_cache::Saver;
use crate::cli::output::output_file::{self, Change, Content};
use crate::model::Event;
use crate::perfdata::{Host, WriteOptions, Writer};
use crate::process::Symbolizer;
use crate::session::{Observer, OpenSession};

/// A recording beside the output. Dropping it removes the file.
pub(super) struct Spare {
    path: PathBuf,
    owner: Option<Invoker>,
    /// A full disk ends the copy, and not the work.
    writer: Option<Writer>,
    change: Change,
}

impl Spare {
    pub(super) fn start(
        output: &Path,
        attr: Attr,
        session: &OpenSession,
        owner: Option<&Invoker>,
    ) -> Result<Self> {
        let path = output.with_added_extension(format!("{}.data", std::process::id()));
        let (file, change) = output_file::open(&path, Content::Recording, owner)?;
        let options = WriteOptions {
            compress: true,
            host: Host::current(),
        };
        Ok(Self {
            path,
            owner: owner.cloned(),
            writer: Some(Writer::file(
                file,
                attr,
                session.events()[0].clone(),
                options,
            )?),
            change,
        })
    }

    /// Keeps the file, and adds its name to the error. The sampled binaries go to the build ID
    /// cache, since the next step is often to build them anew.
    pub(super) fn keep_after(self, error: Error, loaded: Option<&Loaded>) -> Error {
        // The file is valid even without its end.
        let _ = self.writer.map(Writer::finish);
        self.change.keep();
        let cache = SymbolOptions::default().build_id_cache(self.owner.as_ref());
        let saver = cache.and_then(|cache| Saver::start(cache, self.owner).ok());
        if let Some((mut saver, loaded)) = saver.zip(loaded) {
            let places = loaded
                .profile
                .hits
                .iter()
                .filter_map(|hit| hit.site.place());
            places.for_each(|it| saver.add_binary(loaded.symbolizer.binary(it.binary)));
        }
        anyhow!(
            "{error:#}; the recording is kept as {}",
            self.path.display()
        )
    }

    fn write(&mut self, write: impl FnOnce(&mut Writer) -> Result<(), crate::Error>) {
        if let Some(Err(error)) = self.writer.as_mut().map(write) {
            self.writer = None;
            notice(format_args!(
                "{} ends here: {:#}",
                self.path.display(),
                Error::from(error)
            ));
        }
    }
}

/// Shows each event to an observer, and writes it to the spare recording.
pub(super) struct Tee<'a, O>(pub &'a mut O, pub &'a mut Spare);

impl<O: Observer> Observer for Tee<'_, O> {
    fn observe(&mut self, event: &Event, symbolizer: &Symbolizer) {
        self.0.observe(event, symbolizer);
        self.1.write(|writer| writer.event(event));
    }

    fn end_batch(&mut self, session: &OpenSession) {
        self.0.end_batch(session);
        self.1.write(Writer::flush);
    }
}
