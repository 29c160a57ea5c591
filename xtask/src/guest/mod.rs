//! Runs a command under QEMU, on one of Debian's kernels with the test PMU.
//!
//! The guest has two CPUs and no network, and sees this machine's files read-only.

mod kernel;
pub mod suite;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, thread};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::{debian, folders};
use kernel::Kernel;
pub use kernel::Series;

/// The packages that are needed to build a module and an initramfs.
const PACKAGES: &[&str] = &["cpio", "gcc-12", "libelf1", "make", "xz-utils"];
/// The variables that the command inherits.
const INHERITED: [&str; 4] = ["CI", "RUST_BACKTRACE", "RUST_LOG", "TRACER_RECORDINGS"];
/// How `init` announces the command's exit status on the console.
const ENDED: &str = "command ended with ";

#[derive(clap::Args)]
#[command(after_help = "Examples:
  cargo xtask guest -- target/debug/tracer doctor
  cargo xtask guest --kernel 6.12 --pmu zen4 -- sh -c 'cd /tmp; perf record -b ls; perf script'")]
pub struct Options {
    /// The kernel to boot
    #[arg(long, default_value = "6.1")]
    pub kernel: Series,
    /// The PMU to start with; in the guest, `use-pmu NAME` changes it
    #[arg(long, default_value = "intel", value_name = "PERSONALITY", value_parser = [
        "intel", "skylake", "hybrid", "zen4", "zen4-no-freeze", "zen3", "zen3-no-driver", "generic",
        "contended", "silent", "no-branches", "no-sampling", "none",
    ])]
    pub pmu: String,
    /// End the guest after this many seconds
    #[arg(long, default_value_t = 900, value_name = "SECONDS")]
    pub timeout: u32,
    /// What to run, as root in the current folder; it can write only under /tmp and /run
    #[arg(last = true, required = true)]
    pub command: Vec<String>,
}

/// The guest's own files: its `init` and the test PMU.
fn files() -> PathBuf {
    folders::workspace().join("xtask/guest")
}

/// Brings QEMU and a kernel into the cache.
fn fetch(sh: &Shell, series: Series) -> Result<(PathBuf, Kernel)> {
    debian::install(sh, PACKAGES)?;
    // These are unpacked and not installed, because QEMU would replace a qemu-utils from
    // backports, and busybox-static would replace busybox.
    let tools = folders::cached("qemu-standalone", |folder| {
        let mut packages = debian::with_all_dependencies(sh, "qemu-system-x86")?;
        packages.push("busybox-static".into());
        debian::unpack(sh, &packages, folder)
    })?;
    Ok((tools, Kernel::fetch(sh, series)?))
}

/// Boots a guest, runs the command in it, and returns the command's exit status.
pub fn run(
    sh: &Shell,
    options: &Options,
    stdout: impl Write + Send,
    stderr: impl Write + Send,
) -> Result<u8> {
    let (tools, kernel) = fetch(sh, options.kernel)?;
    let scratch = sh.create_temp_dir()?;
    let (initramfs, console) = (
        scratch.path().join("initramfs"),
        scratch.path().join("console"),
    );
    sh.write_file(&initramfs, archive(sh, options, &kernel, &tools)?)?;

    let mut qemu = qemu(&tools, options.timeout);
    qemu.arg("-kernel")
        .arg(kernel.image())
        .arg("-initrd")
        .arg(initramfs);
    qemu.arg("-serial")
        .arg(format!("file:{}", console.display()));
    relay(qemu, stdout, stderr)?;

    let console = String::from_utf8_lossy(&fs::read(console).unwrap_or_default()).into_owned();
    let status = console
        .lines()
        .find_map(|line| line.strip_prefix(ENDED)?.trim().parse().ok());
    status.with_context(|| format!("the guest crashed or ran out of time. Its console:\n{console}"))
}

/// QEMU takes its loader, libraries, modules and firmware from `tools`, and none from this machine.
fn qemu(tools: &Path, timeout: u32) -> Command {
    let libraries = format!(
        "{0}/lib/x86_64-linux-gnu:{0}/usr/lib/x86_64-linux-gnu",
        tools.display()
    );
    let mut qemu = Command::new("timeout");
    qemu.args(["--foreground", &timeout.to_string()])
        .arg(tools.join("lib/x86_64-linux-gnu/ld-linux-x86-64.so.2"))
        .args(["--inhibit-cache", "--library-path", &libraries])
        .arg(tools.join("usr/bin/qemu-system-x86_64"));
    qemu.env(
        "QEMU_MODULE_DIR",
        tools.join("usr/lib/x86_64-linux-gnu/qemu"),
    );
    for firmware in ["usr/share/qemu", "usr/share/seabios"] {
        qemu.arg("-L").arg(tools.join(firmware));
    }
    let machine = "-nodefaults -no-user-config -display none -no-reboot
        -accel tcg -cpu max -smp 2 -m 2G -nic none
        -virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap
        -device virtio-serial
        -chardev file,id=out,path=/dev/stdout -device virtserialport,chardev=out,nr=1
        -chardev file,id=err,path=/dev/stderr -device virtserialport,chardev=err,nr=2";
    // The NMI watchdog would keep an event open on the test PMU. `init` starts the second CPU,
    // because QEMU can run stale code on one CPU while a booting kernel patches it on the other.
    let kernel = "console=ttyS0 quiet oops=panic panic=-1 nmi_watchdog=0 mitigations=off \
        cryptomgr.notests no_timer_check tsc=reliable maxcpus=1";
    qemu.args(machine.split_whitespace())
        .args(["-append", kernel]);
    qemu
}

/// Runs QEMU and copies its output through pipes. QEMU reopens /dev/stdout and /dev/stderr, which
/// would truncate them if they were files.
fn relay(
    mut qemu: Command,
    mut stdout: impl Write + Send,
    mut stderr: impl Write + Send,
) -> Result<()> {
    let mut qemu = qemu
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    let (out, err) = (qemu.stdout.take(), qemu.stderr.take());
    thread::scope(|scope| {
        scope.spawn(|| out.map(|mut pipe| io::copy(&mut pipe, &mut stdout)));
        scope.spawn(|| err.map(|mut pipe| io::copy(&mut pipe, &mut stderr)));
    });
    qemu.wait()?;
    Ok(())
}

/// Builds the initramfs, as a cpio archive.
fn archive(sh: &Shell, options: &Options, kernel: &Kernel, tools: &Path) -> Result<Vec<u8>> {
    let root = sh.create_temp_dir()?;
    let parts = [
        files().join("init"),
        files().join("use-pmu"),
        kernel.modules(),
        kernel.test_pmu(sh)?,
    ];
    let _inside = sh.push_dir(root.path());
    cmd!(sh, "cp -r {parts...} .").quiet().run()?;
    sh.copy_file(tools.join("bin/busybox"), sh.create_dir("bin")?)?;
    sh.write_file("command", script(options)?)?;
    let names = cmd!(sh, "find .").read()?;
    Ok(cmd!(sh, "cpio --create --format=newc --quiet")
        .stdin(names)
        .output()?
        .stdout)
}

/// The shell script that runs the command.
fn script(options: &Options) -> Result<String> {
    let mut script = String::from(
        "set -e\nexport HOME=/run/tmp TMPDIR=/run/tmp PATH=/usr/sbin:/usr/bin:/run/rig\n",
    );
    for name in INHERITED {
        if let Ok(value) = env::var(name) {
            script += &format!("export {name}={}\n", shlex::try_quote(&value)?);
        }
    }
    let folder = env::current_dir()?;
    script += &format!("cd {}\n", shlex::try_quote(&folder.to_string_lossy())?);
    let command = shlex::try_join(options.command.iter().map(String::as_str))?;
    Ok(script + &format!("use-pmu {}\nexec {command}\n", options.pmu))
}
