//! Debian's kernels, and the test PMU built for them.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::{debian, folders};

/// The modules that `init` needs to mount the host's files, in the order to load them. A kernel may
/// have some of them built in.
const MODULES: [&str; 12] = [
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
    const fn package(self) -> &'static str {
        match self {
            Self::V6_1 => "linux-image-amd64",
            Self::V6_12 => "linux-image-6.12-amd64",
        }
    }
}

/// A kernel in the cache.
pub struct Kernel {
    folder: PathBuf,
}

impl Kernel {
    pub fn fetch(sh: &Shell, series: Series) -> Result<Self> {
        let name = format!("linux-{}", series.name());
        let folder = folders::cached(&name, |folder| download(sh, series, folder))?;
        Ok(Self { folder })
    }

    pub fn image(&self) -> PathBuf {
        self.folder.join("vmlinuz")
    }

    /// A folder of modules whose names sort in the order to load them.
    pub fn modules(&self) -> PathBuf {
        self.folder.join("modules")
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

fn download(sh: &Shell, series: Series, folder: &Path) -> Result<()> {
    let depends = debian::dependencies(sh, series.package())?;
    let image = depends
        .first()
        .context("apt knows no kernel: is this Debian 12?")?;
    let release = image.trim_start_matches("linux-image-");
    let headers = format!("linux-headers-{release}");
    let mut packages = debian::dependencies(sh, &headers)?;
    packages.retain(|name| name.ends_with("-common") || name.starts_with("linux-kbuild-"));
    packages.extend([image.clone(), headers.clone()]);
    debian::unpack(sh, &packages, folder)?;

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
    sh.remove_path("lib/modules")?;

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
