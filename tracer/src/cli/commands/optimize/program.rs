//! Gets the file of a program, from a path, a process or a profile.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use nix::NixPath;
use tempfile::TempDir;

use super::With;
use super::output::is_same_file;
use crate::binary::{Binary, open_regular, without_deleted_mark};
use crate::cli::invoker::{Invoker, audience_of};
use crate::cli::loading::Loaded;
use crate::cli::notice;
use crate::export::{self, BinaryCounts, GivenBinary};
use crate::refine::names_binary;

/// A binary at a path that tools can open. A copy that was made for it goes when this does.
pub(super) struct Program {
    pub path: PathBuf,
    /// What messages call it.
    pub name: PathBuf,
    /// What its file has beside its contents and permissions, and a new file will lack.
    pub privileges: Vec<&'static str>,
    _copy: Option<TempDir>,
}

impl Program {
    /// `/proc/PID/exe` leads to a file even if that has been replaced, or is in a container.
    pub(super) fn at(path: &Path, owner: Option<&Invoker>) -> Result<Self> {
        let is_reachable = path.canonicalize().is_ok_and(|it| is_same_file(&it, path));
        let (Ok(mut file), Ok(name), false) = (open_regular(path), path.read_link(), is_reachable)
        else {
            return Ok(Self {
                path: path.into(),
                name: path.into(),
                privileges: privileges_of(path),
                _copy: None,
            });
        };
        let is_open = audience_of(owner).may_read(&file);
        let copy = Self::copy(&name, is_open, owner, |copy| {
            Ok(io::copy(&mut file, copy).map(drop)?)
        })?;
        let privileges = privileges_of(path);
        Ok(Self { privileges, ..copy })
    }

    /// A profile's binary, which may be of a machine that is far away. `nearby` may be a file of it.
    pub(super) fn of(
        binary: &Binary,
        nearby: Option<&Path>,
        owner: Option<&Invoker>,
    ) -> Result<Self> {
        let name = Path::new(binary.name());
        let is_it = |path: &&Path| {
            binary.build_id().is_some() && GivenBinary::open(path).is_ok_and(|it| it.is(binary))
                || binary.is_file_at(path)
        };
        if let Some(path) = nearby.into_iter().chain([name]).find(is_it) {
            return Self::at(path, owner);
        }
        let is_open = binary.is_open_to(&audience_of(owner));
        Self::copy(name, is_open, owner, |copy| binary.copy_to(copy))
    }

    /// The copy has the recorded name. The user behind `sudo` can run a tool on it, and other users
    /// cannot reach it.
    fn copy(
        name: &Path,
        is_open_to_owner: bool,
        owner: Option<&Invoker>,
        fill: impl FnOnce(&mut File) -> Result<()>,
    ) -> Result<Self> {
        let name = without_deleted_mark(name);
        let copy = || {
            ensure!(
                is_open_to_owner,
                "the user who called sudo may not read it; --keep-root makes the result as root"
            );
            let folder = TempDir::with_prefix("tracer-")?;
            let mode = owner.map_or(0o700, |_| 0o710);
            chown(&folder, None, owner.map(|it| it.gid.as_raw()))?;
            fs::set_permissions(&folder, Permissions::from_mode(mode))?;
            let path = folder
                .path()
                .join(name.file_name().context("it has no file name")?);
            let mut copy = File::create_new(&path)?;
            fill(&mut copy)?;
            copy.set_permissions(Permissions::from_mode(0o755))?;
            Ok(Self {
                path,
                name: name.into(),
                privileges: Vec::new(),
                _copy: Some(folder),
            })
        };
        copy().with_context(|| format!("cannot get a copy of {}", name.display()))
    }
}

fn privileges_of(path: &Path) -> Vec<&'static str> {
    let mode = path.metadata().map_or(0, |it| it.mode());
    // SAFETY: both strings end in a NUL, and with a size of zero nothing is written.
    let capabilities = path.with_nix_path(|path| unsafe {
        libc::getxattr(
            path.as_ptr(),
            c"security.capability".as_ptr(),
            std::ptr::null_mut(),
            0,
        )
    });
    let all = [
        (
            mode & libc::S_ISUID != 0,
            "set-user-ID bit (chown, chmod u+s)",
        ),
        (
            mode & libc::S_ISGID != 0,
            "set-group-ID bit (chgrp, chmod g+s)",
        ),
        (
            capabilities.is_ok_and(|size| size > 0),
            "file capabilities (setcap)",
        ),
    ];
    all.into_iter().filter(|it| it.0).map(|it| it.1).collect()
}

/// The binary that has this name in the profile, or else the one with the most branches.
pub(super) fn find<'a>(loaded: &'a Loaded, name: Option<&Path>, with: With) -> Result<&'a Binary> {
    match name {
        Some(name) => named(loaded, &name.to_string_lossy()),
        None => busiest(loaded, with),
    }
}

fn busiest(loaded: &Loaded, with: With) -> Result<&Binary> {
    ensure!(
        with != With::Go,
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
