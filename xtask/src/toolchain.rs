//! Provides what stable Rust lacks for building eBPF and for arm64: the standard library's source, and bpf-linker.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Cmd, Shell, cmd};

use crate::guest::Arch;
use crate::{debian, folders};

const BPF_LINKER: &str = "bpf-linker@0.13.0";
/// The major version of the LLVM in the Rust release that the workspace names.
const LLVM: &str = "22";
const LIBRARY_SOURCE: &str = "lib/rustlib/src/rust/library";

/// The installed Rust toolchain.
pub struct Toolchain {
    sysroot: PathBuf,
    host: String,
    version: String,
}

impl Toolchain {
    pub fn find(sh: &Shell) -> Result<Self> {
        let version = cmd!(sh, "rustc --version").read()?;
        Ok(Self {
            sysroot: cmd!(sh, "rustc --print sysroot").read()?.into(),
            host: cmd!(sh, "rustc --print host-tuple").read()?,
            version: version
                .split(' ')
                .nth(1)
                .context("rustc gave no version")?
                .into(),
        })
    }

    /// Whether this is the release that built the committed eBPF objects. Any other gives other bytes.
    pub fn builds_ebpf(&self) -> bool {
        self.version
            .starts_with(concat!(env!("CARGO_PKG_RUST_VERSION"), "."))
    }

    /// `cargo`, able to use `-Zbuild-std`.
    pub fn cargo_with_library_source<'a>(&self, sh: &'a Shell) -> Result<Cmd<'a>> {
        let _lock = folders::lock("toolchain")?;
        let cargo = cmd!(sh, "cargo").env("RUSTC_BOOTSTRAP", "1");
        if self.sysroot.join(LIBRARY_SOURCE).is_dir() {
            return Ok(cargo);
        }
        let prefix = folders::cache()?.join("rust-src");
        let version = &self.version;
        let fetched = sh.read_dir(prefix.join("conda-meta")).unwrap_or_default();
        if !fetched
            .iter()
            .any(|file| name(file).starts_with(&format!("rust-src-{version}-")))
        {
            if cmd!(sh, "rustup component add rust-src").run().is_ok() {
                return Ok(cargo);
            }
            sh.remove_path(&prefix)?;
            cmd!(
                sh,
                "micromamba create -q -y -p {prefix} -c conda-forge rust-src={version}"
            )
            .run()
            .context("Rust's library source is needed: install rustup's rust-src component")?;
        }
        // clippy does not run the `rustc` in RUSTC, so it needs the sysroot in SYSROOT.
        Ok(cargo
            .env("RUSTC", self.rustc_in(&prefix)?)
            .env("SYSROOT", prefix))
    }

    /// `cargo VERB` for another architecture. It builds the standard library if rustup cannot add that.
    pub fn cargo_for<'a>(&self, sh: &'a Shell, verb: &str, arch: Arch) -> Result<Cmd<'a>> {
        debian::install(sh, &arch.cross_compiler())?;
        let target = &arch.target();
        let has_library = {
            let _lock = folders::lock("toolchain")?;
            self.sysroot.join("lib/rustlib").join(target).is_dir()
                || cmd!(sh, "rustup target add {target}").run().is_ok()
        };
        let cargo = match has_library {
            true => cmd!(sh, "cargo {verb}"),
            false => self
                .cargo_with_library_source(sh)?
                .args([verb, "-Zbuild-std"]),
        };
        let linker = format!(
            "--config=target.{target}.linker='{}-linux-gnu-gcc'",
            arch.cpu_name()
        );
        Ok(cargo.args(["--target", target, &linker]))
    }

    /// Makes `prefix` a sysroot, and returns a `rustc` that uses it.
    fn rustc_in(&self, prefix: &Path) -> Result<PathBuf> {
        let rustc = prefix.join("rustc");
        if !rustc.exists() {
            let libraries = Path::new("lib/rustlib").join(&self.host);
            relink(&self.sysroot.join(&libraries), &prefix.join(&libraries))?;
            fs::write(
                &rustc,
                "#!/bin/sh\nexec rustc --sysroot \"${0%/*}\" \"$@\"\n",
            )?;
            fs::set_permissions(&rustc, Permissions::from_mode(0o755))?;
        }
        Ok(rustc)
    }

    /// bpf-linker, built against the LLVM that rustc ships, so that it reads rustc's bitcode.
    pub fn bpf_linker(&self, sh: &Shell) -> Result<PathBuf> {
        let _lock = folders::lock("toolchain")?;
        let cache = folders::cache()?;
        let (tools, llvm) = (cache.join("tools"), cache.join("llvm"));
        let linker = tools.join("bin/bpf-linker");
        if linker.exists() {
            return Ok(linker);
        }
        let shipped = sh.read_dir(self.sysroot.join("lib"))?;
        let library = shipped
            .iter()
            .find(|file| name(file).starts_with(&format!("libLLVM.so.{LLVM}")))
            .with_context(|| {
                let rust = env!("CARGO_PKG_RUST_VERSION");
                format!("the eBPF objects are built with Rust {rust}, for its LLVM {LLVM}")
            })?;
        sh.create_dir(llvm.join("lib"))?;
        for link in [name(library), "libLLVM.so"] {
            relink(library, &llvm.join("lib").join(link))?;
        }
        cmd!(
            sh,
            "cargo install --quiet {BPF_LINKER} --locked --debug --root {tools}"
        )
        .args([
            "--no-default-features",
            "--features",
            &format!("llvm-{LLVM}"),
        ])
        .env("LLVM_PREFIX", llvm)
        .run()?;
        Ok(linker)
    }

    /// The `objcopy` that comes with rustc, which knows BPF objects.
    pub fn objcopy<'a>(&self, sh: &'a Shell) -> Cmd<'a> {
        let program = self
            .sysroot
            .join("lib/rustlib")
            .join(&self.host)
            .join("bin/rust-objcopy");
        sh.cmd(program)
            .env("LD_LIBRARY_PATH", self.sysroot.join("lib"))
    }
}

fn name(path: &Path) -> &str {
    path.file_name()
        .and_then(|name| name.to_str())
        .unwrap_or_default()
}

fn relink(original: &Path, link: &Path) -> Result<()> {
    if link.is_symlink() {
        fs::remove_file(link)?;
    }
    Ok(symlink(original, link)?)
}
