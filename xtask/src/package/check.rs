//! The quick checks of the packages, the image and the manifest, with the debug build.

use std::path::Path;

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use super::{Profile, VERSION, pod};
use crate::guest::Arch;
use crate::{debian, folders, main_job, pypi};

/// It comes with Kubernetes' schemas.
const KUBERNETES_VALIDATE: &str = "kubernetes-validate==1.37.*";

/// One file of each kind that the packages hold.
const EXPECTED: [&str; 9] = [
    "usr/lib/systemd/system/tracer-agent.service",
    "usr/lib/sysusers.d/tracer.conf",
    "usr/share/bash-completion/completions/tracer",
    "usr/share/fish/vendor_completions.d/tracer.fish",
    "usr/share/zsh/vendor-completions/_tracer",
    "usr/share/man/man1/tracer.1.gz",
    "usr/share/man/man1/tracer-agent.1.gz",
    "usr/share/tracer/spark.py",
    "usr/share/tracer/sql/merge.sql",
];

pub fn run(sh: &Shell) -> Result<()> {
    validate_manifest(sh)?;
    let (folder, arch) = (sh.create_temp_dir()?, Arch::X86_64);
    let tracer = super::link_statically(sh, arch, Profile::Quick)?;
    let deb = super::write_deb(sh, arch, &tracer, VERSION, Profile::Quick, folder.path())?;
    use_tarball(sh, &super::write_tarball(sh, &deb)?)?;

    let image = folder.path().join("image");
    build_image(sh, folder.path(), &image)?;
    let version = cmd!(sh, "/usr/sbin/chroot {image} /usr/bin/tracer --version").read()?;
    ensure!(version.contains(VERSION), "the image has {version}");
    Ok(())
}

fn validate_manifest(sh: &Shell) -> Result<()> {
    let (tools, manifest) = (pypi::install(sh, &[KUBERNETES_VALIDATE])?, pod::MANIFEST);
    // A kind that it has no schema for gets only a warning, so its verdict is read.
    let verdict = cmd!(sh, "{tools}/bin/kubernetes-validate --strict {manifest}").read()?;
    ensure!(
        verdict.contains("passed for resource daemonset"),
        "{verdict}"
    );
    Ok(())
}

fn use_tarball(sh: &Shell, tarball: &Path) -> Result<()> {
    let root = sh.create_temp_dir()?;
    let _inside = sh.push_dir(root.path());
    cmd!(sh, "tar --extract --file {tarball}").run()?;
    for file in EXPECTED {
        ensure!(!sh.read_binary_file(file)?.is_empty(), "{file} is empty");
    }
    main_job::check(sh, "usr/bin/tracer".as_ref())
}

/// Writes the files of the Containerfile's image to `root`. It gets no base image, so it needs no
/// registry, and tracer runs there only if it is static.
pub(super) fn build_image(sh: &Shell, packages: &Path, root: &Path) -> Result<()> {
    debian::install(sh, &["buildah"])?;
    let storage = sh.create_temp_dir()?;
    let (storage, file) = (
        storage.path(),
        folders::workspace().join("fleet/Containerfile"),
    );
    cmd!(
        sh,
        "buildah --root {storage}/root --runroot {storage}/run --storage-driver vfs"
    )
    .args([
        "build",
        "--quiet",
        "--isolation=chroot",
        "--build-arg=BASE=scratch",
        "--platform=linux/amd64",
        "--file",
    ])
    .args([
        &file,
        Path::new("--output"),
        &sh.create_dir(root)?,
        packages,
    ])
    .run()?;
    Ok(())
}
