//! Tells apart files with one build ID, where no digests were recorded: in perf's recordings, and
//! in recordings and stores that name a file by its build ID alone.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use foldhash::HashMap;

use crate::binary::elf::Elf;
use crate::binary::find::search::Finder;
use crate::binary::{Binary, files};
use crate::isa::NearbyBranch;
use crate::model::{BuildId, CodeDigest, FileOffset, Mapping, Mode, Origin};

/// How many recorded branches a file is checked against.
const MAX_WITNESSES: usize = 256;
/// Hardware gets a few addresses wrong, but the file of another build fails far more often.
const MOST_STRAY_PERCENT: usize = 10;
/// Enough for a branch, and for a comparison that is fused with it.
const BRANCH_BYTES: u64 = 32;

/// A branch that was recorded within one binary: its source and its target.
pub(crate) type Witness = [FileOffset; 2];

/// What the files at the recorded paths, and those that the user gave, have shown.
#[derive(Default)]
pub(crate) struct Twins {
    /// The first file that was found with each build ID.
    first_files: HashMap<BuildId, PathBuf>,
    answers: HashMap<(BuildId, PathBuf, Option<SystemTime>), Option<CodeDigest>>,
}

impl Twins {
    /// The mapping with the digest of its file, if it lacks one and other files may have its build
    /// ID. No other file is hashed.
    ///
    /// The file at the recorded path counts only if it has not changed since `end`. A store has no
    /// such time, since its paths are those of other hosts and days.
    pub(crate) fn tell_apart(
        &mut self,
        mapping: &Mapping,
        end: Option<SystemTime>,
        finder: &Finder,
    ) -> Option<Mapping> {
        let is_recorded = matches!(mapping.origin, Origin::Recorded) && mapping.mode == Mode::User;
        let id = mapping
            .build_id
            .filter(|_| is_recorded && mapping.digest.is_none())?;
        let key = (id, mapping.path.clone(), end);
        let known = self.answers.get(&key).copied();
        let digest = known.unwrap_or_else(|| self.examine(id, &mapping.path, end, finder));
        self.answers.insert(key, digest);
        digest.map(|_| Mapping {
            digest,
            ..mapping.clone()
        })
    }

    fn examine(
        &mut self,
        id: BuildId,
        recorded: &Path,
        end: Option<SystemTime>,
        finder: &Finder,
    ) -> Option<CodeDigest> {
        let open = |path: &Path| {
            let elf = Elf::parse(files::open(path).ok()?.into()).ok()?;
            elf.is_build(&id).then_some(elf)
        };
        let given = finder.search.files.iter().cloned();
        let given = given.filter(|it| it.file_name() == recorded.file_name());
        let local = finder.local_paths(recorded).into_iter();
        let is_unchanged = |path: &Path| end.is_some_and(|end| last_change(path) <= Some(end));
        let local = local.filter(|it| it != recorded || is_unchanged(it));
        let (elf, path) = given.chain(local).find_map(|it| Some((open(&it)?, it)))?;
        if elf.has_shared_id() {
            return elf.digest();
        }
        let first = self.first_files.entry(id).or_insert_with(|| path.clone());
        let other = (*first != path).then(|| open(first))??;
        elf.digest().filter(|_| elf.digest() != other.digest())
    }
}

fn last_change(path: &Path) -> Option<SystemTime> {
    let found = path.metadata().ok()?;
    let ctime = Duration::new(found.ctime().try_into().ok()?, found.ctime_nsec() as u32);
    SystemTime::UNIX_EPOCH.checked_add(ctime)
}

#[cfg_attr(not(feature = "store"), expect(dead_code))]
impl Binary {
    /// Whether its file is looked for by build ID alone.
    pub(crate) fn lacks_digest(&self) -> bool {
        self.description.digest.is_none() && self.build_id().is_some()
    }

    /// Has its file refused unless that holds these branches.
    pub(crate) fn expect_branches(&self, mut branches: Vec<Witness>) {
        branches.sort_unstable();
        let step = branches.len().div_ceil(MAX_WITNESSES).max(1);
        (self.witnesses).replace(branches.into_iter().step_by(step).collect());
    }
}

/// Whether too many of the recorded branches cannot have been taken in this file.
pub(crate) fn contradicts(elf: &Elf, witnesses: &[Witness]) -> bool {
    let is_stray = |&[from, to]: &Witness| {
        let Some((from_vaddr, to_vaddr)) = elf.vaddr(from).zip(elf.vaddr(to)) else {
            return true;
        };
        let left = elf.position(from_vaddr).map_or(0, |it| it.1);
        let code = elf.peek(from, BRANCH_BYTES, left).unwrap_or_default();
        let misses =
            |distance: i32| from_vaddr.0.wrapping_add_signed(distance.into()) != to_vaddr.0;
        NearbyBranch::find(elf.arch, &code)
            .is_ok_and(|found| found.is_none_or(|it| it.distance.is_some_and(misses)))
    };
    let strays = witnesses.iter().filter(|it| elf.has_code() && is_stray(it));
    100 * strays.count() > MOST_STRAY_PERCENT * witnesses.len()
}
