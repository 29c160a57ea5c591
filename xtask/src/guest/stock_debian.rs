//! A guest that is Debian 12 as a cloud runs it: its cloud kernel, systemd and a disk, with every
//! setting at its default. It has no network and sees none of this machine's files.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use xshell::{Shell, TempDir, cmd};

use super::Arch;
use crate::debian::{self, Archive};
use crate::folders;

/// What it has besides Debian's essential packages.
const PACKAGES: &str = "systemd-sysv,udev,kmod,libnss-systemd,runc";
const BOOT_SECONDS: u32 = 1200;

/// The guest, with a disk that keeps its changes from one boot to the next.
pub struct StockDebian {
    qemu: PathBuf,
    kernel: PathBuf,
    scratch: TempDir,
}

impl StockDebian {
    /// Makes a disk that has Debian, and `files` on top of it.
    pub fn with(sh: &Shell, files: &Path) -> Result<Self> {
        let (debian, scratch) = (fetch(sh)?, sh.create_temp_dir()?);
        let _inside = sh.push_dir(scratch.path());
        cmd!(sh, "cp --archive {debian}/root root").run()?;
        cmd!(sh, "cp --recursive {files}/. root").run()?;
        cmd!(sh, "/sbin/mkfs.ext4 -q -d root disk 2G").run()?;
        Ok(Self {
            qemu: super::fetch_qemu(sh, Arch::X86_64)?,
            kernel: debian.join("vmlinuz"),
            scratch,
        })
    }

    /// Runs it until it reboots or powers off, and returns what it wrote to `/dev/ttyS1`.
    pub fn boot(&self) -> Result<String> {
        let mut qemu = super::bare_qemu(&self.qemu, Arch::X86_64, BOOT_SECONDS);
        // The kernel has drivers for NVMe and ext4 built in, so it needs no initramfs. There is one
        // CPU, because QEMU can run stale code on one while the kernel patches it on another.
        let machine = "-machine pc -cpu max -serial file:console -serial file:said
            -drive file=disk,format=raw,if=none,id=disk,cache=unsafe -device nvme,drive=disk,serial=1";
        let parameters = "root=/dev/nvme0n1 rootwait rw quiet oops=panic panic=-1 mitigations=off";
        let parameters = [parameters, Arch::X86_64.kernel_parameters()].join(" ");
        qemu.current_dir(self.scratch.path())
            .args(machine.split_whitespace())
            .args(["-append", &parameters, "-kernel"])
            .arg(&self.kernel);
        let status = qemu.status()?;
        let [console, said] = ["console", "said"].map(|name| {
            let bytes = fs::read(self.scratch.path().join(name)).unwrap_or_default();
            String::from_utf8_lossy(&bytes).into_owned()
        });
        ensure!(
            status.success() && !console.contains("Kernel panic"),
            "the guest crashed or ran out of time.\n{said}\nIts console:\n{console}"
        );
        Ok(said)
    }
}

/// Brings the guest's `root` and `vmlinuz` into the cache.
fn fetch(sh: &Shell) -> Result<PathBuf> {
    debian::install(sh, &["e2fsprogs", "kmod", "mmdebstrap"])?;
    folders::cached(
        &format!("debian-{}", PACKAGES.replace(',', "+")),
        |folder| {
            let _inside = sh.push_dir(folder);
            cmd!(
                sh,
                "mmdebstrap --quiet --variant=essential --include={PACKAGES} bookworm root"
            )
            .run()?;
            // The kernel is only unpacked, because installing it would build an initramfs.
            let archive = Archive::native(sh)?;
            let packages = archive.dependencies(sh, "linux-image-cloud-amd64")?;
            let release = packages
                .first()
                .and_then(|it| it.strip_prefix("linux-image-"));
            let release = release.context("apt knows no kernel: is this Debian 12?")?;
            archive.unpack(sh, &packages, &folder.join("kernel"))?;
            cmd!(sh, "mv kernel/boot/vmlinuz-{release} vmlinuz").run()?;
            cmd!(sh, "mv kernel/lib/modules root/usr/lib").run()?;
            cmd!(sh, "/sbin/depmod --basedir root {release}").run()?;
            Ok(sh.remove_path("kernel")?)
        },
    )
}
