//! Fetches binaries and debug files from debuginfod servers, into the cache that gdb uses too.

mod transfer;

use std::collections::HashSet;
use std::env;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

use crate::binary::notices::Notices;
use crate::model::BuildId;
use transfer::{Failure, Transfer};

const LOCAL_SCHEME: &str = "file://";

static INSTALLED: OnceLock<Debuginfod> = OnceLock::new();

/// Which file of a build is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Artifact {
    Executable,
    DebugInfo,
}

impl Artifact {
    fn name(self) -> &'static str {
        match self {
            Self::Executable => "executable",
            Self::DebugInfo => "debuginfo",
        }
    }
}

/// How far a download has come.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub(crate) struct Download<'a> {
    /// The binary that it is for. Untrusted.
    pub binary: &'a Path,
    /// The bytes so far.
    pub received: u64,
    /// The size that the server gave.
    pub total: Option<u64>,
}

/// The debuginfod servers and their cache. No symbolizer uses either until one is
/// [installed](Self::install).
#[derive(Debug)]
#[non_exhaustive]
pub struct Debuginfod {
    /// The servers' URLs, in the order in which they are asked.
    pub servers: Vec<String>,
    /// The servers that came after `ima:enforcing`. tracer checks no signatures, so it asks none.
    pub(crate) enforcing_servers: Vec<String>,
    /// A file with a header on each line, to send with every request.
    pub headers_file: Option<PathBuf>,
    /// The folder that downloads are kept in.
    pub cache: PathBuf,
    /// How long a server may take over its answer, and over each 100 KiB of a file.
    pub patience: Duration,
    /// How long one download may take.
    pub max_time: Duration,
    /// The largest download, in bytes.
    pub max_size: u64,
    /// The user and group ID that root writes the cache as.
    pub owner: Option<(u32, u32)>,
    /// Called many times a second during a download, and with `None` when it has ended.
    pub(crate) progress: fn(Option<Download>),
    history: Mutex<History>,
}

/// What is not worth asking again.
#[derive(Debug, Default)]
struct History {
    asked: HashSet<(BuildId, Artifact)>,
    unusable_servers: HashSet<String>,
}

impl Debuginfod {
    /// Reads the variables that elfutils does: `DEBUGINFOD_URLS`, `DEBUGINFOD_CACHE_PATH`,
    /// `DEBUGINFOD_HEADERS_FILE`, `DEBUGINFOD_TIMEOUT`, `DEBUGINFOD_MAXTIME` and
    /// `DEBUGINFOD_MAXSIZE`. The default cache is in the folder `home`.
    pub fn from_environment(home: &Path) -> Self {
        let path = |name| {
            env::var_os(name)
                .filter(|it| !it.is_empty())
                .map(PathBuf::from)
        };
        let limit = |name, default| parse_limit(&env::var(name).unwrap_or_default(), default);
        let old_cache = Some(home.join(".debuginfod_client_cache")).filter(|it| it.is_dir());
        let caches = path("XDG_CACHE_HOME").unwrap_or_else(|| home.join(".cache"));
        let (servers, enforcing_servers) =
            parse_servers(&env::var("DEBUGINFOD_URLS").unwrap_or_default());
        Self {
            servers,
            enforcing_servers,
            headers_file: path("DEBUGINFOD_HEADERS_FILE"),
            cache: path("DEBUGINFOD_CACHE_PATH")
                .or(old_cache)
                .unwrap_or_else(|| caches.join("debuginfod_client")),
            patience: Duration::from_secs(limit("DEBUGINFOD_TIMEOUT", 90)),
            max_time: Duration::from_secs(limit("DEBUGINFOD_MAXTIME", 600)),
            max_size: limit("DEBUGINFOD_MAXSIZE", 4 << 30),
            owner: None,
            progress: |_| {},
            history: Mutex::default(),
        }
    }

    /// Makes every symbolizer of this process use these servers. Only the first call counts.
    pub fn install(self) {
        let _ = INSTALLED.set(self);
    }

    pub(crate) fn installed() -> Option<&'static Self> {
        INSTALLED.get()
    }

    /// Where the files of a build are if they have been fetched, or are in a `file://` server.
    pub(crate) fn cached(&self, id: BuildId) -> impl Iterator<Item = PathBuf> {
        let folders = self
            .servers
            .iter()
            .filter_map(|url| url.strip_prefix(LOCAL_SCHEME));
        let folders = folders.map(|folder| Path::new(folder).join("buildid"));
        let builds = folders
            .chain([self.cache.clone()])
            .map(move |it| it.join(id.to_string()));
        builds.flat_map(|build| {
            [Artifact::Executable, Artifact::DebugInfo].map(|it| build.join(it.name()))
        })
    }

    fn path_of(&self, id: BuildId, artifact: Artifact) -> PathBuf {
        self.cache.join(id.to_string()).join(artifact.name())
    }

    /// Asks each server in turn, and returns the file's path in the cache.
    pub(crate) fn fetch(
        &self,
        id: BuildId,
        artifact: Artifact,
        binary: &Path,
        notices: &Notices,
    ) -> Option<PathBuf> {
        let mut history = self.history.lock().unwrap_or_else(PoisonError::into_inner);
        let path = self.path_of(id, artifact);
        for server in &self.enforcing_servers {
            if history.unusable_servers.insert(server.clone()) {
                notices.tell(format!(
                    "skipping the debuginfod server {}: `ima:enforcing` asks for signatures, which \
                     tracer cannot check; fetch files with debuginfod-find, whose cache tracer reads",
                    without_password(server)
                ));
            }
        }
        if self.servers.is_empty() || !history.asked.insert((id, artifact)) {
            return Some(path);
        }
        for server in &self.servers {
            if history.unusable_servers.contains(server) || server.starts_with(LOCAL_SCHEME) {
                continue;
            }
            let base = server.trim_end_matches('/').trim_end_matches("/buildid");
            let transfer = Transfer {
                url: format!("{base}/buildid/{id}/{}", artifact.name()),
                headers_file: self.headers_file.clone(),
                id,
                destination: path.clone(),
                max_size: self.max_size,
                max_time: self.max_time,
                owner: self.owner,
            };
            let outcome = transfer.run(self.patience, |received, total| {
                (self.progress)(Some(Download {
                    binary,
                    received,
                    total,
                }));
            });
            (self.progress)(None);
            let shown = without_password(server);
            match outcome {
                Ok(()) => return Some(path),
                Err(Failure::Absent) => {}
                Err(Failure::File(why)) => notices.tell(format!(
                    "nothing for {} from the debuginfod server {shown}: {why}",
                    binary.display()
                )),
                Err(Failure::Server(why)) => {
                    history.unusable_servers.insert(server.clone());
                    notices.tell(format!("giving up on the debuginfod server {shown}: {why}"));
                }
            }
        }
        None
    }
}

/// As in elfutils, zero or less means no limit.
fn parse_limit(text: &str, default: u64) -> u64 {
    match text.trim().parse::<i128>() {
        Ok(..=0) => u64::MAX,
        Ok(limit) => limit.try_into().unwrap_or(u64::MAX),
        Err(_) => default,
    }
}

/// The servers that may be asked, and those whose files must be signed. A word such as
/// `ima:enforcing` holds for the URLs after it.
fn parse_servers(list: &str) -> (Vec<String>, Vec<String>) {
    let (mut open, mut enforcing, mut is_enforcing) = (Vec::new(), Vec::new(), false);
    for word in list.split([' ', '\t', '\r', '\n', ',']) {
        let servers = if is_enforcing {
            &mut enforcing
        } else {
            &mut open
        };
        match word {
            "ima:enforcing" => is_enforcing = true,
            "ima:ignore" => is_enforcing = false,
            _ if word.is_empty() || word.starts_with("ima:") => {}
            _ if word.contains("://") => servers.push(word.to_owned()),
            _ => servers.push(format!("http://{word}")),
        }
    }
    (open, enforcing)
}

fn without_password(url: &str) -> &str {
    url.rsplit('@').next().unwrap_or(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_of_zero_is_none() {
        let limits = ["", "soon", " 7 ", "0", "-1"].map(|it| parse_limit(it, 90));
        assert_eq!(limits, [90, 90, 7, u64::MAX, u64::MAX]);
    }
}
