//! Finds a process's perf map. In a container that is in another `/tmp`, under another PID.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::time::SystemTime;

use procfs::process::{MMPermissions, Process};

use crate::binary::Symbol;
use crate::binary::files::{self, Root};
use crate::binary::find::key::Key;
use crate::binary::find::search::Finder;
use crate::model::{Inode, Mapping, Pid, RuntimeAddr};

/// What a map is called in the build-ID cache.
pub(crate) const SAVED_NAME: &str = "perf.map";
const FOLDER: &str = "/tmp";

/// The map's path, as the process with this ID sees it.
pub(crate) fn path_of(pid: Pid) -> String {
    format!("{FOLDER}/{}", name_of(pid))
}

fn name_of(pid: Pid) -> String {
    format!("perf-{pid}.map")
}

/// Where the names of one process's generated code come from.
#[derive(Clone, Debug)]
pub(crate) enum Source {
    File(MapFile),
    /// The rows of a store have given them. None of them is empty.
    Listed(Arc<[Arc<Symbol>]>),
}

#[derive(Clone, Debug)]
pub(crate) struct MapFile {
    pid: Pid,
    /// Where the process first mapped such code. It tells the process from others with its ID.
    first_address: RuntimeAddr,
    state: State,
}

#[derive(Clone, Debug)]
enum State {
    /// The process was running, and has not been seen to write its map yet.
    Running(Home),
    /// The process has ended. A map older than the capture belongs to an earlier process.
    Ended { capture_start: SystemTime },
    /// The map of a live process is open, and may grow.
    Open(Arc<File>),
    /// The process is from a recording. Its map is read once and closed.
    Recorded,
}

/// Where a process writes its map.
#[derive(Clone, Debug)]
struct Home {
    /// Its own `/tmp`. This outlasts a container, for the map that a JVM writes as it exits.
    folder: Arc<Root>,
    /// The ID that it has in its own namespace.
    inner_pid: Pid,
    owner: u32,
}

impl Home {
    fn of(pid: Pid) -> Option<Self> {
        let status = Process::new(pid.0).ok()?.status().ok()?;
        let inner_pid = status.nstgid.and_then(|ids| ids.last().copied());
        Some(Self {
            folder: Root::of(pid).ok()?.folder(FOLDER.as_ref()).ok()?.into(),
            inner_pid: inner_pid.map_or(pid, Pid),
            owner: status.fuid,
        })
    }

    fn open_map(&self) -> io::Result<File> {
        let file = self.folder.open(name_of(self.inner_pid).as_ref())?;
        match [0, self.owner].contains(&file.metadata()?.uid()) {
            true => Ok(file),
            false => Err(io::Error::other(
                "it belongs to another user than the process",
            )),
        }
    }
}

impl Source {
    /// `mapping` is the process's first one of generated code.
    pub(crate) fn live(mapping: &Mapping, capture_start: SystemTime) -> Self {
        let running = Home::of(mapping.task.pid).map(State::Running);
        Self::new(mapping, running.unwrap_or(State::Ended { capture_start }))
    }

    pub(crate) fn recorded(mapping: &Mapping) -> Self {
        Self::new(mapping, State::Recorded)
    }

    fn new(mapping: &Mapping, state: State) -> Self {
        Self::File(MapFile {
            pid: mapping.task.pid,
            first_address: mapping.range.start,
            state,
        })
    }
}

impl MapFile {
    pub(crate) fn path(&self) -> String {
        path_of(self.pid)
    }

    pub(super) fn is_live(&self) -> bool {
        !matches!(self.state, State::Recorded)
    }

    pub(super) fn is_open(&self) -> bool {
        matches!(self.state, State::Open(_))
    }

    /// What it is saved under. A recording says nothing of the map's file, so the process ID stands
    /// in for an inode number, and a checksum of the first address for a stamp.
    pub(crate) fn key(&self) -> Key {
        let stamp = crc32fast::hash(&self.first_address.0.to_le_bytes()).max(1);
        Key {
            build_id: None,
            digest: None,
            inode: Some(Inode {
                number: self.pid.0.cast_unsigned().into(),
                generation: u64::from(stamp) << 32,
                ..Inode::default()
            }),
        }
    }

    pub(crate) fn open(&mut self, finder: &Finder) -> io::Result<Arc<File>> {
        let file = Arc::new(match &self.state {
            State::Open(file) => return Ok(file.clone()),
            State::Recorded => return self.open_recorded(finder).map(Arc::new),
            State::Running(home) => home.open_map()?,
            State::Ended { capture_start } => {
                let file = files::open_unless_link(self.path().as_ref())?;
                if file.metadata()?.modified()? < *capture_start {
                    return Err(io::Error::other("it is older than the capture"));
                }
                file
            }
        });
        self.state = State::Open(file.clone());
        Ok(file)
    }

    fn open_recorded(&self, finder: &Finder) -> io::Result<File> {
        let path = self.path();
        let mut given = finder.local_paths(path.as_ref()).into_iter();
        if let Some(given) = given.find(|it| *it != path && it.exists()) {
            return files::open(&given);
        }
        let running = self.is_running().then(|| Home::of(self.pid)).flatten();
        let saved = || finder.files_under(Some(self.key()), SAVED_NAME).next();
        let own = running.and_then(|it| it.open_map().ok()).or_else(saved);
        // Anyone can plant a link in /tmp.
        own.map_or_else(|| files::open_unless_link(path.as_ref()), Ok)
    }

    /// Whether the process that has the recorded ID now has code at the recorded address too.
    fn is_running(&self) -> bool {
        let maps = Process::new(self.pid.0).and_then(|it| it.maps());
        maps.into_iter().flatten().any(|it| {
            let (start, end) = it.address;
            it.perms.contains(MMPermissions::EXECUTE)
                && (start..end).contains(&self.first_address.0)
        })
    }
}
