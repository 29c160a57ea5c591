//! Finds the file to optimize in a profile, which may be of a machine that is far away.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;

use crate::binary::Binary;
use crate::cli::invoker::{Invoker, audience_of};
use crate::cli::loading::Loaded;
use crate::cli::notice;
use crate::export::{self, BinaryCounts, GivenBinary};
use crate::optimize::Optimizer;
use crate::refine::names_binary;

/// The path of a profile's binary on this machine. A copy that was made for it goes when this does.
pub(super) struct Program {
    pub path: PathBuf,
    /// Where it was when it ran.
    pub recorded_path: PathBuf,
    _copy: Option<TempDir>,
}

impl Program {
    /// The binary that has this name in the profile, or else the one with the most branches.
    pub(super) fn find(
        loaded: &Loaded,
        name: Option<&Path>,
        optimizer: Optimizer,
        owner: Option<&Invoker>,
    ) -> Result<Self> {
        let binary = match name {
            Some(name) => named(loaded, &name.to_string_lossy())?,
            None => busiest(loaded, optimizer)?,
        };
        let path = PathBuf::from(binary.name());
        if binary.build_id().is_some() && GivenBinary::open(&path).is_ok_and(|it| it.is(binary))
            || binary.is_file_at(&path)
        {
            return Ok(Self {
                recorded_path: path.clone(),
                path,
                _copy: None,
            });
        }
        Self::copy(binary, owner).with_context(|| format!("cannot get a copy of {}", binary.name()))
    }

    /// The copy has the recorded name. The user behind `sudo` can run a tool on it, and other users
    /// cannot reach it.
    fn copy(binary: &Binary, owner: Option<&Invoker>) -> Result<Self> {
        ensure!(
            binary.is_open_to(&audience_of(owner)),
            "the user who called sudo may not read it; --keep-root makes the result as root"
        );
        let folder = TempDir::with_prefix("tracer-")?;
        let mode = owner.map_or(0o700, |_| 0o710);
        chown(&folder, None, owner.map(|it| it.gid.as_raw()))?;
        fs::set_permissions(&folder, Permissions::from_mode(mode))?;
        let name = Path::new(binary.name()).file_name();
        let path = folder.path().join(name.context("it has no file name")?);
        let mut copy = File::create_new(&path)?;
        binary.copy_to(&mut copy)?;
        copy.set_permissions(Permissions::from_mode(0o755))?;
        Ok(Self {
            path,
            recorded_path: binary.name().into(),
            _copy: Some(folder),
        })
    }
}

fn busiest(loaded: &Loaded, optimizer: Optimizer) -> Result<&Binary> {
    ensure!(
        optimizer != Optimizer::Go,
        "name the Go program that was recorded with --binary"
    );
    BinaryCounts::ensure_usable(&loaded.profile)?;
    let choice = export::choose(&loaded.profile, &loaded.symbolizer, None)?;
    choice.notice.iter().for_each(notice);
    Ok(choice.binary)
}

fn named<'a>(loaded: &'a Loaded, name: &str) -> Result<&'a Binary> {
    let has_id = |it: &Binary| {
        it.build_id().is_some_and(|id| id.to_string() == name)
            || it.build_id().is_some() && it.build().is_some_and(|it| it == name)
    };
    let all = loaded.symbolizer.binaries().map(|it| &**it);
    let found = Vec::from_iter(all.filter(|it| names_binary(name, it) || has_id(it)));
    let ids = found
        .iter()
        .filter_map(|it| it.build_id().map(|id| it.build().unwrap_or(id.to_string())));
    match found[..] {
        [only] => Ok(only),
        [] => bail!("--binary {name}: there is no such file, and no such binary was sampled"),
        _ => bail!(
            "{} builds of {name} were sampled: select one with --where or --since, or give \
             --binary one of {}",
            found.len(),
            Vec::from_iter(ids).join(", ")
        ),
    }
}
