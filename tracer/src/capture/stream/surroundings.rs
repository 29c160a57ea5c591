//! Where to look for the files of a process that ended before its records were read.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::time::Instant;

use super::file_handles::Mounts;
use crate::capture::target::family::Family;
use crate::model::Pid;

/// After a survey, the next one waits this many times as long as that one took.
const PAUSE_FACTOR: u32 = 200;

/// It holds no descriptors, since those would keep a container's file systems busy.
#[derive(Default)]
pub(super) struct Surroundings {
    /// One traced process for each root folder that any has: in effect, for each container.
    pub residents: Vec<Pid>,
    pub mounts: Mounts,
    next_survey: Option<Instant>,
}

impl Surroundings {
    /// Brings it up to date, unless that was done just now.
    pub(super) fn survey(&mut self, family: &Family) -> &Self {
        let start = Instant::now();
        if self.next_survey.is_none_or(|due| due <= start) {
            let mut pids = Vec::from_iter(family.pids());
            // The last one with each root is kept. A low ID is most likely a container's first.
            pids.sort_unstable_by_key(|pid| std::cmp::Reverse(*pid));
            let roots = pids.into_iter().filter_map(|it| Some((root_of(it)?, it)));
            self.residents = HashMap::<_, _>::from_iter(roots).into_values().collect();
            self.mounts = Mounts::list();
            self.next_survey = Some(start + start.elapsed() * PAUSE_FACTOR);
        }
        self
    }
}

/// Processes see the same files if they have one root folder in one mount namespace.
fn root_of(pid: Pid) -> Option<[(u64, u64); 2]> {
    let identity = |name| {
        let found = std::fs::metadata(format!("/proc/{pid}/{name}")).ok()?;
        Some((found.dev(), found.ino()))
    };
    Some([identity("root")?, identity("ns/mnt")?])
}
