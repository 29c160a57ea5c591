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

/// Run by root, apt would download as a user who cannot write to our folders.
const AS_ROOT: &str = "-oAPT::Sandbox::User=root";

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
            AS_ROOT.into(),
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

/// Debian's packages for one architecture. They are only ever unpacked, which leaves the machine's
/// own set-up alone.
pub struct Archive {
    options: Vec<String>,
}

impl Archive {
    /// The packages of this machine's architecture.
    pub fn native(sh: &Shell) -> Result<Self> {
        update(sh)?;
        let options = AS_IF_NOTHING_INSTALLED.map(String::from).into();
        Ok(Self { options })
    }

    /// The packages of arm64, whose lists are kept apart from the machine's.
    pub fn arm64(sh: &Shell) -> Result<Self> {
        let _lock = folders::lock("apt-arm64")?;
        let lists = folders::cache()?.join("apt-arm64");
        sh.create_dir(lists.join("partial"))?;
        let mut options = vec![
            "-oAPT::Architecture=arm64".into(),
            "-oAPT::Architectures=arm64".into(),
            format!("-oDir::State::lists={}", lists.display()),
            "-oDir::Cache::srcpkgcache=".into(),
        ];
        options.extend(AS_IF_NOTHING_INSTALLED.map(String::from));
        let update = apt_get_as_root(sh).args(&options);
        update.args([AS_ROOT, "update"]).run()?;
        Ok(Self { options })
    }

    /// Unpacks `packages` into `root`.
    pub fn unpack(&self, sh: &Shell, packages: &[String], root: &Path) -> Result<()> {
        let options = &self.options;
        let downloads = sh.create_temp_dir()?;
        let _inside = sh.push_dir(downloads.path());
        cmd!(
            sh,
            "apt-get -qq {AS_ROOT} {options...} download {packages...}"
        )
        .run()?;
        sh.create_dir(root)?;
        for package in sh.read_dir(".")? {
            cmd!(sh, "dpkg --extract {package} {root}").quiet().run()?;
        }
        Ok(())
    }

    /// The packages that `package` depends on directly.
    pub fn dependencies(&self, sh: &Shell, package: &str) -> Result<Vec<String>> {
        let options = &self.options;
        let listing = cmd!(sh, "apt-cache {options...} depends {package}").env("LC_ALL", "C");
        Ok(second_words(&listing.read()?, "Depends:"))
    }

    /// `packages` and everything that they need, down to the C library.
    pub fn with_all_dependencies(&self, sh: &Shell, packages: &[&str]) -> Result<Vec<String>> {
        let options = &self.options;
        let plan = cmd!(
            sh,
            "apt-get {options...} --simulate --no-install-recommends install {packages...}"
        );
        Ok(second_words(&plan.read()?, "Inst"))
    }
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
    let apt_get = "DEBIAN_FRONTEND=noninteractive apt-get -qq -y -o DPkg::Lock::Timeout=300";
    as_root(sh, "env").args(apt_get.split(' '))
}

/// A command that goes through sudo, unless this process is root's already.
pub fn as_root(sh: &Shell, program: impl AsRef<Path>) -> Cmd<'_> {
    match nix::unistd::geteuid().is_root() {
        true => sh.cmd(program),
        false => sh.cmd("sudo").arg(program.as_ref()),
    }
}
