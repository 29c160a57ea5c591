//! Uses the packages as an operator would: on this machine, on a stock Debian, and in a pod.

use std::path::Path;

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use super::{Profile, VERSION, pod};
use crate::guest::Arch;
use crate::guest::stock_debian::StockDebian;
use crate::{debian, folders, main_job, pypi, skip};

const ARCH: Arch = Arch::X86_64;
/// It comes with Kubernetes' schemas.
const KUBERNETES_VALIDATE: &str = "kubernetes-validate==1.37.*";
/// The guest's side of the check: `check`, its unit, and the source of its workloads.
const GUEST_FILES: &str = "xtask/guest/debian";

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
    if !nix::unistd::geteuid().is_root() {
        return skip::for_lack_of("root, to build an image and a guest's disk");
    }
    debian::install(sh, &["buildah", "yq"])?;
    let guest = sh.create_temp_dir()?;
    let inputs = sh.create_dir(guest.path().join("opt/check"))?;
    let tracer = super::link_statically(sh, ARCH, Profile::Quick)?;
    let pack =
        |version: &str| super::write_deb(sh, ARCH, &tracer, version, Profile::Quick, &inputs);
    let deb = pack(VERSION)?;
    sh.hard_link(&deb, inputs.join("first.deb"))?;
    sh.hard_link(pack(&format!("{VERSION}+1"))?, inputs.join("upgrade.deb"))?;

    let tarball = super::write_tarball(sh, &deb)?;
    use_tarball(sh, &tarball)?;
    build_image(sh, &inputs, &inputs.join("agent/image"))?;
    sh.write_file(
        inputs.join("agent/config.json"),
        pod::agent(sh)?.to_string(),
    )?;
    let neighbour = pod::ordinary("neighbour", &["/in_a_container"]);
    sh.write_file(inputs.join("neighbour/config.json"), neighbour.to_string())?;
    add_guest_programs(sh, guest.path(), &inputs)?;

    let guest = StockDebian::with(sh, guest.path())?;
    for boot in ["first", "second"] {
        let said = guest.boot()?;
        print!("{said}");
        ensure!(
            said.contains(&format!("the {boot} boot passed")),
            "a check failed in the guest"
        );
    }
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
fn build_image(sh: &Shell, packages: &Path, root: &Path) -> Result<()> {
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

/// Each workload spends its time in a function with its own name, which the store must show.
fn add_guest_programs(sh: &Shell, root: &Path, inputs: &Path) -> Result<()> {
    let _inside = sh.push_dir(GUEST_FILES);
    sh.copy_file("check", inputs)?;
    let units = root.join("etc/systemd/system");
    let wanted = sh.create_dir(units.join("multi-user.target.wants"))?;
    sh.copy_file("check.service", units)?;
    cmd!(sh, "ln --symbolic ../check.service {wanted}").run()?;
    for (folder, name) in [
        ("", "before_the_reboot"),
        ("", "after_the_reboot"),
        ("", "after_the_upgrade"),
        ("jail", "in_a_jail"),
        ("neighbour/image", "in_a_container"),
    ] {
        let program = sh.create_dir(inputs.join(folder))?.join(name);
        cmd!(sh, "gcc -O1 -static -DNAME={name} workload.c -o {program}")
            .quiet()
            .run()?;
    }
    Ok(())
}
