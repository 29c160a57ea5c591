//! Finds the one binary that an optimizer's profile is for, and makes sure that it is the right build.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};

use crate::binary::{Binary, Miss, digest_at, identify, without_deleted_mark};
use crate::model::{Branch, BranchFlags, BuildId, CodeDigest, FileOffset, Quantity, RuntimeAddr};
use crate::process::Symbolizer;
use crate::profile::Profile;

/// How many binaries a message names.
const MAX_LISTED: usize = 5;
/// The largest share of the recorded branches that may lack a branch instruction in the file.
/// Hardware gets a few addresses wrong, but the file of another build fails far more often.
const MAX_STRAY_SHARE: f64 = 0.1;

/// The file that the user gave to `--binary`.
#[derive(Debug)]
pub(crate) struct GivenBinary {
    /// The path as given.
    pub path: PathBuf,
    /// The path without links, which is what a mapping shows.
    pub real_path: PathBuf,
    build_id: Option<BuildId>,
    digest: Option<CodeDigest>,
}

impl GivenBinary {
    /// Reads the file's identity.
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let open = || {
            anyhow::Ok(Self {
                build_id: identify(path)?,
                digest: digest_at(path),
                real_path: path.canonicalize()?,
                path: path.to_owned(),
            })
        };
        open().with_context(|| format!("--binary {}", path.display()))
    }

    /// Whether the file is this recorded binary. It must have the same code, and the same build ID
    /// or, if none was recorded, the same name.
    pub(crate) fn is(&self, binary: &Binary) -> bool {
        self.passes_for(binary) && !binary.differs_from(self.digest)
    }

    fn passes_for(&self, binary: &Binary) -> bool {
        match binary.build_id() {
            Some(recorded) => self.build_id.is_some_and(|id| id.matches(&recorded)),
            None => self.has_name_of(binary),
        }
    }

    /// Whether the recorded binary had the file's name, be it the same build or another.
    pub(crate) fn has_name_of(&self, binary: &Binary) -> bool {
        let name = Some(without_deleted_mark(binary.short_name().as_ref()).as_os_str());
        self.path.file_name() == name || self.real_path.file_name() == name
    }

    /// Fails, with the reason, unless the recordings map this file.
    pub(crate) fn ensure_mapped(&self, symbolizer: &Symbolizer) -> Result<()> {
        if symbolizer.binaries().any(|binary| self.is(binary)) {
            return Ok(());
        }
        let (path, own) = (self.path.display(), describe(self.build_id));
        if let Some(twin) = symbolizer.binaries().find(|it| self.passes_for(it)) {
            bail!(
                "{path} is the wrong build: it has other code than the {} that was recorded, though \
                 both have {own}; give the very file that ran, or record again",
                twin.name()
            );
        }
        match symbolizer.binaries().find(|it| self.has_name_of(it)) {
            Some(other) => bail!(
                "{path} is the wrong build: it has {own}, and the {} that was recorded has {}; \
                 give the very file that ran, or record again",
                other.name(),
                describe(other.build_id())
            ),
            None => bail!("{path} is the wrong binary: no recorded process mapped it ({own})"),
        }
    }
}

fn describe(id: Option<BuildId>) -> String {
    id.map_or("no build ID".into(), |id| format!("build ID {id}"))
}

/// The binary to export.
#[derive(Debug)]
pub(crate) struct Choice<'a> {
    /// The binary. Its file was found, and is the build that was recorded.
    pub binary: &'a Binary,
    /// What the user should know about the binaries that were passed over.
    pub notice: Option<String>,
}

/// The given binary or, if there is none, the program or library with the most branches.
pub(crate) fn choose<'a>(
    profile: &Profile,
    symbolizer: &'a Symbolizer,
    given: Option<&GivenBinary>,
) -> Result<Choice<'a>> {
    let mut ranked = rank(profile, symbolizer);
    let all = list(&ranked, profile);
    ensure!(
        !ranked.is_empty(),
        "the profile is empty: no branch is in a known binary, as the recording has no mappings for them"
    );
    match given {
        Some(given) => {
            (given.ensure_mapped(symbolizer))
                .map_err(|error| anyhow!("{error}; the branches are in {all}"))?;
            ranked.retain(|(it, _)| given.is(it) || given.has_name_of(it));
            let is_at_path = |it: &Binary| Path::new(it.name()) == given.real_path;
            ranked.sort_by_key(|(it, _)| {
                Reverse((given.is(it), it.build_id().is_some(), is_at_path(it)))
            });
            ensure!(
                ranked.first().is_some_and(|(it, _)| given.is(it)),
                "the profile of {} is empty: it was mapped, but the branches are in {all}",
                given.path.display()
            );
        }
        None => ranked.retain(|(it, _)| it.name().starts_with('/') && is_user_file(it)),
    }
    let Some((&(binary, _), others)) = ranked.split_first() else {
        bail!("no program or library has branches; they are in {all}");
    };
    if let Err(miss) = binary.segments() {
        bail!(
            "cannot use {} ({}): {miss}; give the very file that ran with --binary",
            binary.name(),
            describe(binary.build_id())
        );
    }
    ensure!(
        binary.code(FileOffset(0)..FileOffset(1)) != Err(Miss::NoCode),
        "only a debug file of {} was found, which has no code; give the very file that ran with --binary",
        binary.name()
    );
    if binary.build_id().is_none() {
        ensure_code_fits(profile, symbolizer, binary)?;
    }
    let notice = (!others.is_empty()).then(|| match given {
        Some(_) => format!("left out other builds: {}", list(others, profile)),
        None => format!(
            "chose {}; --binary picks another: {}",
            list(&ranked[..1], profile),
            list(others, profile)
        ),
    });
    Ok(Choice { binary, notice })
}

fn is_user_file(binary: &Binary) -> bool {
    !binary.is_generated() && !binary.is_kernel()
}

/// Each binary with the number of branches that start in it, the highest first.
fn rank<'a>(profile: &Profile, symbolizer: &'a Symbolizer) -> Vec<(&'a Binary, u64)> {
    let mut sums = BTreeMap::new();
    for edge in &profile.edges {
        if let Some(from) = edge.from.place() {
            *sums.entry(from.binary).or_default() += edge.tally.count;
        }
    }
    let with_binary = |(id, sum)| (&**symbolizer.binary(id), sum);
    let mut ranked = Vec::from_iter(sums.into_iter().map(with_binary));
    ranked.sort_by_key(|&(_, sum)| Reverse(sum));
    ranked
}

fn list(ranked: &[(&Binary, u64)], profile: &Profile) -> String {
    let item = |(binary, sum): &(&Binary, u64)| {
        let share = 100.0 * *sum as f64 / profile.totals.branches.count as f64;
        format!("{} ({share:.1}%)", binary.name())
    };
    let listed = Vec::from_iter(ranked.iter().take(MAX_LISTED).map(item)).join(", ");
    match ranked.len().saturating_sub(MAX_LISTED) {
        0 => listed,
        more => format!("{listed} and {more} more"),
    }
}

/// Checks a file that has no recorded build ID: it must have branch instructions where branches
/// were recorded.
fn ensure_code_fits(profile: &Profile, symbolizer: &Symbolizer, binary: &Binary) -> Result<()> {
    let (mut checked, mut stray) = (0_u32, 0);
    for edge in profile.edges.iter().filter(|edge| edge.tally.aborts == 0) {
        if let (Some(from), Some(to)) = (edge.from.place(), edge.to.place())
            && [from.binary, to.binary] == [binary.id(); 2]
        {
            let branch = Branch {
                from: RuntimeAddr(from.offset.0),
                to: RuntimeAddr(to.offset.0),
                flags: BranchFlags(0),
            };
            checked += 1;
            stray += u32::from(symbolizer.classify(from, &branch).is_none());
        }
    }
    ensure!(
        f64::from(stray) <= MAX_STRAY_SHARE * f64::from(checked),
        "the file is not the {} that was recorded: it has no branch instruction at {stray} of \
         {}; give the very file that ran with --binary",
        binary.name(),
        Quantity(checked.into(), "recorded branch")
    );
    Ok(())
}
