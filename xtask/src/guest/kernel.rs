//! Debian's kernels, and the test PMU built for them.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use super::Arch;
use crate::debian::Archive;
use crate::folders;

/// The modules that `init` needs to mount the host's files, in the order to load them, and a
/// disk in memory to swap to. A kernel may have some of them built in.
const MODULES: [&str; 13] = [
    "virtio_ring",
    "virtio",
    "virtio_pci_legacy_dev",
    "virtio_pci_modern_dev",
    "virtio_pci",
    "virtio_console",
    "netfs",
    "fscache",
    "9pnet",
    "9pnet_virtio",
    "9p",
    "overlay",
    "brd",
];

/// A kernel series that Debian 12 ships.
#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Series {
    #[value(name = "6.1")]
    V6_1,
    #[value(name = "6.12")]
    V6_12,
}

impl Series {
    pub const fn name(self) -> &'static str {
        match self {
            Self::V6_1 => "6.1",
            Self::V6_12 => "6.12",
        }
    }

    /// The package that depends on the series' current kernel.
    fn package(self, arch: Arch) -> String {
        match self {
            Self::V6_1 => format!("linux-image-{}", arch.debian_name()),
            Self::V6_12 => format!("linux-image-6.12-{}", arch.debian_name()),
        }
    }
}

/// A kernel in the cache.
pub struct Kernel {
    folder: PathBuf,
}

impl Kernel {
    pub fn fetch(sh: &Shell, arch: Arch, series: Series) -> Result<Self> {
        let (modules, suffix) = (MODULES.len(), arch.cache_suffix());
        let name = format!(
            "linux-{}-with-{modules}-modules-and-driver{suffix}",
            series.name()
        );
        let folder = folders::cached(&name, |folder| download(sh, arch, series, folder))?;
        Ok(Self { folder })
    }

    pub fn image(&self) -> PathBuf {
        self.folder.join("vmlinuz")
    }

    /// A folder of modules whose names sort in the order to load them.
    pub fn modules(&self) -> PathBuf {
        self.folder.join("modules")
    }

    /// The driver of the guest's card, which a test loads for itself.
    pub fn driver(&self) -> PathBuf {
        self.folder.join("e1000.ko")
    }

    /// The test PMU's module, built once for each version of its source.
    pub fn test_pmu(&self, sh: &Shell) -> Result<PathBuf> {
        let sources = sh.read_dir(super::files().join("testpmu"))?;
        let mut version = DefaultHasher::new();
        (&self.folder, self.image().metadata()?.modified()?).hash(&mut version);
        for source in &sources {
            sh.read_binary_file(source)?.hash(&mut version);
        }
        let headers = self.folder.join("headers");
        let built = folders::cached(&format!("testpmu-{:x}", version.finish()), |folder| {
            sources
                .iter()
                .try_for_each(|source| sh.copy_file(source, folder))?;
            let options = ["CONFIG_DEBUG_INFO_BTF_MODULES=", "KCFLAGS=-Werror -g0"];
            Ok(cmd!(
                sh,
                "make -s -j2 -C {headers} M={folder} {options...} modules"
            )
            .quiet()
            .run()?)
        })?;
        Ok(built.join("testpmu.ko"))
    }
}

fn download(sh: &Shell, arch: Arch, series: Series, folder: &Path) -> Result<()> {
    let archive = match arch {
        Arch::X86_64 => Archive::native(sh)?,
        Arch::Arm64 => Archive::arm64(sh)?,
    };
    let depends = archive.dependencies(sh, &series.package(arch))?;
    let image = depends
        .first()
        .context("apt knows no kernel: is this Debian 12?")?;
    let release = image.trim_start_matches("linux-image-");
    archive.unpack(sh, std::slice::from_ref(image), folder)?;

    let _inside = sh.push_dir(folder);
    sh.copy_file(format!("boot/vmlinuz-{release}"), "vmlinuz")?;
    sh.create_dir("modules")?;
    let all = cmd!(sh, "find lib/modules/{release}/kernel -name *.ko*").read()?;
    for (order, name) in MODULES.iter().enumerate() {
        if let Some(path) = all.lines().find(|it| it.contains(&format!("/{name}.ko"))) {
            // With --force, xz passes on a file that is not compressed.
            let module = cmd!(sh, "xz --decompress --force --stdout {path}").output()?;
            sh.write_file(format!("modules/{order:02}-{name}.ko"), module.stdout)?;
        }
    }
    if let Some(path) = all.lines().find(|it| it.contains("/e1000.ko")) {
        sh.write_file(
            "e1000.ko",
            cmd!(sh, "xz --decompress --force --stdout {path}")
                .output()?
                .stdout,
        )?;
    }
    sh.remove_path("lib/modules")?;
    match arch {
        Arch::X86_64 => download_headers(sh, &archive, release, folder),
        Arch::Arm64 => Ok(()),
    }
}

/// Brings what the test PMU is built with into `folder`, which is the shell's current one.
fn download_headers(sh: &Shell, archive: &Archive, release: &str, folder: &Path) -> Result<()> {
    let headers = format!("linux-headers-{release}");
    let mut packages = archive.dependencies(sh, &headers)?;
    packages.retain(|name| name.ends_with("-common") || name.starts_with("linux-kbuild-"));
    packages.push(headers.clone());
    archive.unpack(sh, &packages, folder)?;

    // The headers expect to be installed under /usr/src.
    let makefile = format!("usr/src/{headers}/Makefile");
    let text = sh.read_file(&makefile)?;
    ensure!(
        text.contains("include /usr/src/"),
        "{makefile} has changed its form"
    );
    let moved = format!("include {}/usr/src/", folder.display());
    sh.write_file(&makefile, text.replace("include /usr/src/", &moved))?;
    Ok(cmd!(sh, "ln -s usr/src/{headers} headers").quiet().run()?)
}
