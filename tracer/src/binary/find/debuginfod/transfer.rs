//! One download. It runs on a thread of its own, so that the caller can give up at any point.

use std::fs::DirBuilder;
use std::io::{self, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use nix::unistd;
use tempfile::NamedTempFile;
use ureq::http::{HeaderName, HeaderValue};

use crate::binary::files;
use crate::build_id;
use crate::http::{self, AGENT};
use crate::model::BuildId;

/// How often progress is shown while nothing arrives.
const TICK: Duration = Duration::from_millis(100);

/// A download counts as moving each time that this many more bytes have come, as in elfutils.
const STEP: u64 = 100 << 10;

/// The most that is read of a file of headers.
const MAX_HEADERS: u64 = 64 << 10;

/// Why a download gave no file.
pub(super) enum Failure {
    /// The server does not have it.
    Absent,
    /// Something is wrong with this file.
    File(String),
    /// The server would fail for other files too.
    Server(String),
}

enum News {
    /// The bytes so far, and how many there are to be.
    Received(u64, Option<u64>),
    Ended(Result<(), Failure>),
}

pub(super) struct Transfer {
    pub url: String,
    pub headers_file: Option<PathBuf>,
    pub id: BuildId,
    pub destination: PathBuf,
    pub max_size: u64,
    pub max_time: Duration,
    pub owner: Option<(u32, u32)>,
}

impl Transfer {
    /// Waits for the download, unless it does not move for the time of `patience`.
    pub(super) fn run(
        self,
        patience: Duration,
        progress: impl Fn(u64, Option<u64>),
    ) -> Result<(), Failure> {
        let (sender, news) = mpsc::channel();
        let max_time = self.max_time;
        let work = move || drop(sender.send(News::Ended(self.download(&sender))));
        let thread = thread::Builder::new().name("debuginfod".into()).spawn(work);
        thread.map_err(|error| Failure::File(format!("cannot start a thread: {error}")))?;
        let (start, mut last_step, mut sizes) = (Instant::now(), Instant::now(), (0, None));
        loop {
            match news.recv_timeout(TICK) {
                Ok(News::Ended(outcome)) => return outcome,
                Ok(News::Received(received, total)) => {
                    if received / STEP > sizes.0 / STEP {
                        last_step = Instant::now();
                    }
                    sizes = (received, total);
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(Failure::Server("the download broke off".into()));
                }
            }
            progress(sizes.0, sizes.1);
            let (what, limit, variable) = if last_step.elapsed() > patience {
                (
                    "it sent less than 100 KiB in",
                    patience,
                    "DEBUGINFOD_TIMEOUT",
                )
            } else if start.elapsed() > max_time {
                ("a download took more than", max_time, "DEBUGINFOD_MAXTIME")
            } else {
                continue;
            };
            let seconds = limit.as_secs();
            return Err(Failure::Server(format!(
                "{what} {seconds} s; {variable} sets that limit"
            )));
        }
    }

    fn download(&self, news: &Sender<News>) -> Result<(), Failure> {
        if let Some((user, group)) = self.owner {
            // These two change only the calling thread.
            unistd::setfsgid(group.into());
            unistd::setfsuid(user.into());
        }
        // This only ends an abandoned thread. The caller has its own limits, which are shorter.
        let lifetime = self.max_time.min(Duration::from_secs(1 << 20)) + Duration::from_secs(1);
        let mut request = AGENT.get(&self.url);
        for (name, value) in self.headers()? {
            request = request.header(name, value);
        }
        let request = request.config().timeout_global(Some(lifetime));
        let proxy = self
            .url
            .parse()
            .map_or(Ok(None), |url| http::proxy_for(&url));
        let request = request.proxy(proxy.map_err(|it| Failure::Server(it.to_string()))?);
        let body = match request.build().call() {
            Ok(response) => response.into_body(),
            Err(ureq::Error::StatusCode(404)) => return Err(Failure::Absent),
            Err(error @ ureq::Error::StatusCode(_)) => {
                return Err(Failure::File(error.to_string()));
            }
            Err(error) => return Err(Failure::Server(error.to_string())),
        };
        let total = body.content_length();
        self.check_size(total.unwrap_or(0))?;
        let cannot_write = |error: io::Error| {
            Failure::File(format!(
                "cannot write {}: {error}",
                self.destination.display()
            ))
        };
        let mut file = self.temporary_file().map_err(cannot_write)?;
        let (mut body, mut buffer, mut received) = (body.into_reader(), vec![0; 64 << 10], 0);
        while news.send(News::Received(received, total)).is_ok() {
            let count = body.read(&mut buffer);
            let count =
                count.map_err(|it| Failure::File(format!("the download broke off: {it}")))?;
            if count == 0 {
                self.check_build(&file)?;
                return file
                    .persist(&self.destination)
                    .map(drop)
                    .map_err(|it| cannot_write(it.error));
            }
            received += count as u64;
            self.check_size(received)?;
            file.write_all(&buffer[..count]).map_err(cannot_write)?;
        }
        Err(Failure::Absent)
    }

    /// As in elfutils, a line that is not `NAME: VALUE` is passed over.
    fn headers(&self) -> Result<Vec<(HeaderName, HeaderValue)>, Failure> {
        let Some(path) = &self.headers_file else {
            return Ok(Vec::new());
        };
        let text = files::open(path).and_then(|it| io::read_to_string(it.take(MAX_HEADERS)));
        let text = text.map_err(|error| {
            let path = path.display();
            Failure::Server(format!(
                "cannot read DEBUGINFOD_HEADERS_FILE {path}: {error}"
            ))
        })?;
        let header = |line: &str| {
            let (name, value) = line.split_once(':')?;
            Some((name.parse().ok()?, value.trim().parse().ok()?))
        };
        Ok(text.lines().filter_map(header).collect())
    }

    fn temporary_file(&self) -> io::Result<NamedTempFile> {
        let folder = self.destination.parent().unwrap_or(&self.destination);
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(folder)?;
        NamedTempFile::new_in(folder)
    }

    fn check_size(&self, size: u64) -> Result<(), Failure> {
        let limit = self.max_size;
        let why = || format!("the file has over {limit} bytes; DEBUGINFOD_MAXSIZE sets that limit");
        (size <= limit)
            .then_some(())
            .ok_or_else(|| Failure::File(why()))
    }

    fn check_build(&self, file: &NamedTempFile) -> Result<(), Failure> {
        let sent = match build_id::of_file(file.as_file()) {
            Some(id) if id.matches(&self.id) => return Ok(()),
            Some(id) => format!("a file with build ID {id}"),
            None => "a file without a build ID".into(),
        };
        Err(Failure::File(format!(
            "it sent {sent}, and {} was asked for",
            self.id
        )))
    }
}
