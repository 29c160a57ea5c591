//! Debian packages: installed on the machine, or only unpacked into a folder.

use std::path::Path;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};
use xshell::{Cmd, Shell, cmd};

use crate::folders;

/// These options make apt answer as if no package were installed. What is unpacked then does not
/// depend on what this machine has, or on the versions that it has.
const AS_IF_NOTHING_INSTALLED: [&str; 2] =
    ["-oDir::State::status=/dev/null", "-oDir::Cache::pkgcache="];

const BACKPORTS: &str = "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] \
    http://deb.debian.org/debian bookworm-backports main\n";

/// A Go that has `-pgo`, which is in the backports.
pub const NEW_GO: &str = "golang-1.23-go";

/// Installs those of `packages` that are missing.
pub fn install(sh: &Shell, packages: &[&str]) -> Result<()> {
    install_after(sh, packages, || update(sh).map(|()| Vec::new()))
}

/// Like [`install`], from Debian 12's backports. The machine's own list of sources stays as it is.
pub fn install_backports(sh: &Shell, packages: &[&str]) -> Result<()> {
    install_after(sh, packages, || {
        let folder = folders::cache()?.join("backports");
        sh.write_file(folder.join("sources.list"), BACKPORTS)?;
        sh.create_dir(folder.join("lists/partial"))?;
        let folder = folder.display();
        let options = vec![
            format!("-oDir::Etc::sourcelist={folder}/sources.list"),
            format!("-oDir::State::lists={folder}/lists"),
            "-oDir::Etc::sourceparts=/dev/null".into(),
            "-oDir::Cache::pkgcache=".into(),
            "-oDir::Cache::srcpkgcache=".into(),
            "-oAPT::Sandbox::User=root".into(),
        ];
        apt_get_as_root(sh).args(&options).arg("update").run()?;
        Ok(options)
    })
}

/// If a package is missing, `prepare` refreshes the lists and returns the options for apt.
fn install_after(
    sh: &Shell,
    packages: &[&str],
    prepare: impl FnOnce() -> Result<Vec<String>>,
) -> Result<()> {
    let format = "${db:Status-Status} ${Package}\n";
    let states = cmd!(sh, "dpkg-query --show --showformat {format} {packages...}")
        .ignore_status()
        .ignore_stderr()
        .read()
        .with_context(|| format!("Debian 12 is needed, for {}", packages.join(" ")))?;
    let is_missing = |name: &&&str| {
        !states
            .lines()
            .any(|line| line.strip_prefix("installed ") == Some(name))
    };
    let missing: Vec<_> = packages.iter().filter(is_missing).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let _lock = folders::lock("apt")?;
    apt_get_as_root(sh)
        .args(prepare()?)
        .args(["install", "--no-install-recommends", "--no-remove"])
        .args(missing)
        .ignore_stdout()
        .run()?;
    Ok(())
}

/// Unpacks `packages` into `root`, which leaves the machine's own set-up alone.
pub fn unpack(sh: &Shell, packages: &[String], root: &Path) -> Result<()> {
    let options = AS_IF_NOTHING_INSTALLED;
    let downloads = sh.create_temp_dir()?;
    let _inside = sh.push_dir(downloads.path());
    // Run by root, apt would download as a user who cannot write here.
    cmd!(
        sh,
        "apt-get -qq -o APT::Sandbox::User=root {options...} download {packages...}"
    )
    .run()?;
    sh.create_dir(root)?;
    for package in sh.read_dir(".")? {
        cmd!(sh, "dpkg --extract {package} {root}").quiet().run()?;
    }
    Ok(())
}

/// The packages that `package` depends on directly.
pub fn dependencies(sh: &Shell, package: &str) -> Result<Vec<String>> {
    update(sh)?;
    let options = AS_IF_NOTHING_INSTALLED;
    let listing = cmd!(sh, "apt-cache {options...} depends {package}").env("LC_ALL", "C");
    Ok(second_words(&listing.read()?, "Depends:"))
}

/// `package` and everything that it needs, down to the C library.
pub fn with_all_dependencies(sh: &Shell, package: &str) -> Result<Vec<String>> {
    update(sh)?;
    let options = AS_IF_NOTHING_INSTALLED;
    let plan = cmd!(
        sh,
        "apt-get {options...} --simulate --no-install-recommends install {package}"
    );
    Ok(second_words(&plan.read()?, "Inst"))
}

/// The second word of each line whose first word is `first`.
fn second_words(text: &str, first: &str) -> Vec<String> {
    let second = |line: &str| {
        let mut words = line.split_whitespace();
        words.next().filter(|word| *word == first)?;
        words.next().map(String::from)
    };
    text.lines().filter_map(second).collect()
}

/// Refreshes the package lists, once in a run.
fn update(sh: &Shell) -> Result<()> {
    static DONE: Mutex<bool> = Mutex::new(false);
    let mut done = DONE.lock().unwrap_or_else(PoisonError::into_inner);
    if !*done {
        apt_get_as_root(sh).arg("update").run()?;
        *done = true;
    }
    Ok(())
}

fn apt_get_as_root(sh: &Shell) -> Cmd<'_> {
    let sudo = (!nix::unistd::geteuid().is_root()).then_some("sudo");
    let apt_get = "env DEBIAN_FRONTEND=noninteractive apt-get -qq -y -o DPkg::Lock::Timeout=300";
    let mut words = sudo.into_iter().chain(apt_get.split(' '));
    sh.cmd(words.next().expect("a program")).args(words)
}
