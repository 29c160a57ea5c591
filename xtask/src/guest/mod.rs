//! Runs a command under QEMU, on one of Debian's kernels.
//!
//! The guest has no network, and sees this machine's files read-only. An x86-64 guest
//! has the test PMU. An arm64 guest has QEMU's own PMU, and other programs in `/usr`.

mod arch;
pub mod arm64;
pub mod arm64_suite;
mod kernel;
pub mod stock_debian;
pub mod suite;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, thread};

use anyhow::{Context, Result, ensure};
use clap::builder::PossibleValue;
use xshell::{Shell, cmd};

use crate::debian::{self, Archive};
use crate::folders;
pub use arch::Arch;
use kernel::Kernel;
pub use kernel::Series;

/// The packages that are needed to build a module and an initramfs.
const PACKAGES: &[&str] = &["cpio", "gcc-12", "libelf1", "make", "xz-utils"];
/// The variables that the command inherits.
const INHERITED: [&str; 4] = ["CI", "RUST_BACKTRACE", "RUST_LOG", "TRACER_RECORDINGS"];
/// How `init` announces the command's exit status on the console.
const ENDED: &str = "command ended with ";

/// What the test PMU can stand for.
const PERSONALITIES: [(&str, &str); 14] = [
    ("intel", "Intel's Arch LBR"),
    ("skylake", "Intel's older LBR"),
    ("hybrid", "Intel's two kinds of core"),
    ("zen4", "AMD's LBR v2"),
    ("zen4-no-freeze", "LBR v2 without amd_lbr_pmc_freeze"),
    ("zen3", "AMD's BRS"),
    ("zen3-no-driver", "BRS on a kernel without its driver"),
    ("generic", "no real design: it has types but no filters"),
    ("contended", "intel, sampling while the ring is locked"),
    ("silent", "a VM whose events open and never fire"),
    ("no-branches", "a VM that samples but has no branches"),
    ("no-branches-nmi", "the same, sampling in NMIs"),
    ("no-sampling", "a VM that only counts"),
    ("none", "a VM with no PMU"),
];

#[derive(clap::Args)]
#[command(after_help = "Examples:
  cargo xtask guest -- target/debug/tracer doctor
  cargo xtask guest --kernel 6.12 --pmu zen4 -- sh -c 'cd /tmp; perf record -b ls; perf script'
  cargo xtask guest --arch arm64 -- tracer doctor")]
pub struct Options {
    /// The guest's architecture; for arm64, tracer is cross-built and put on the guest's PATH
    #[arg(long, default_value = "x86_64")]
    pub arch: Arch,
    /// The CPU, as QEMU's -cpu takes it [default: max, or neoverse-n1 on arm64]
    #[arg(long)]
    pub cpu: Option<String>,
    /// The kernel to boot
    #[arg(long, default_value = "6.1")]
    pub kernel: Series,
    /// The test PMU to start with, on x86-64; in the guest, `use-pmu NAME` changes it [default: intel]
    #[arg(long, value_name = "PERSONALITY", value_parser = PERSONALITIES.map(|(name, help)| PossibleValue::new(name).help(help)))]
    pub pmu: Option<String>,
    /// A folder of this machine that the guest can write to
    #[arg(long, value_name = "FOLDER")]
    pub share: Option<PathBuf>,
    /// Serve a debugger on this Unix socket, with one CPU whose clock counts instructions
    #[arg(long, value_name = "PATH")]
    pub debugger: Option<PathBuf>,
    /// End the guest after this many seconds
    #[arg(long, default_value_t = 900, value_name = "SECONDS")]
    pub timeout: u32,
    /// What to run, as root in the current folder; it can write only under /tmp, /run and --share
    #[arg(last = true, required = true)]
    pub command: Vec<String>,
}

/// The guest's own files: its `init` and the test PMU.
fn files() -> PathBuf {
    folders::workspace().join("xtask/guest")
}

/// Brings QEMU and a kernel into the cache.
fn fetch(sh: &Shell, arch: Arch, series: Series) -> Result<(PathBuf, Kernel)> {
    debian::install(sh, PACKAGES)?;
    Ok((fetch_qemu(sh, arch)?, Kernel::fetch(sh, arch, series)?))
}

/// The packages are unpacked and not installed, because QEMU would replace a qemu-utils from
/// backports, and busybox-static would replace busybox.
fn fetch_qemu(sh: &Shell, arch: Arch) -> Result<PathBuf> {
    let name = format!("qemu-standalone{}", arch.cache_suffix());
    folders::cached(&name, |folder| {
        let archive = Archive::native(sh)?;
        let packages = archive.with_all_dependencies(sh, &[arch.qemu().0, "busybox-static"])?;
        archive.unpack(sh, &packages, folder)
    })
}

/// Boots a guest, runs the command in it, and returns the command's exit status.
pub fn run(
    sh: &Shell,
    options: &Options,
    stdout: impl Write + Send,
    stderr: impl Write + Send,
) -> Result<u8> {
    ensure!(
        options.arch == Arch::X86_64 || options.pmu.is_none(),
        "the test PMU is for x86-64; `--cpu neoverse-n1,pmu=off` gives an arm64 guest with no PMU"
    );
    let (tools, kernel) = fetch(sh, options.arch, options.kernel)?;
    let scratch = sh.create_temp_dir()?;
    let (initramfs, console) = (
        scratch.path().join("initramfs"),
        scratch.path().join("console"),
    );
    sh.write_file(&initramfs, archive(sh, options, &kernel, &tools)?)?;

    let mut qemu = qemu(&tools, options)?;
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

/// QEMU with no devices yet. It takes its loader, libraries, modules and firmware from `tools`, and
/// none from this machine.
fn bare_qemu(tools: &Path, arch: Arch, timeout_seconds: u32) -> Command {
    let libraries = format!(
        "{0}/lib/x86_64-linux-gnu:{0}/usr/lib/x86_64-linux-gnu",
        tools.display()
    );
    let mut qemu = Command::new("timeout");
    qemu.args(["--foreground", &timeout_seconds.to_string()])
        .arg(tools.join("lib/x86_64-linux-gnu/ld-linux-x86-64.so.2"))
        .args(["--inhibit-cache", "--library-path", &libraries])
        .arg(tools.join("usr/bin").join(arch.qemu().1));
    qemu.env(
        "QEMU_MODULE_DIR",
        tools.join("usr/lib/x86_64-linux-gnu/qemu"),
    );
    for firmware in ["usr/share/qemu", "usr/share/seabios"] {
        qemu.arg("-L").arg(tools.join(firmware));
    }
    qemu.args("-nodefaults -no-user-config -display none -no-reboot -accel tcg -m 2G".split(' '));
    qemu
}

fn qemu(tools: &Path, options: &Options) -> Result<Command> {
    let arch = options.arch;
    let mut qemu = bare_qemu(tools, arch, options.timeout);
    // The card leads nowhere. Tests map its registers, or load its driver.
    let machine = "-netdev user,id=nowhere,restrict=on -device e1000,netdev=nowhere,romfile=
        -virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap
        -device virtio-serial
        -chardev file,id=out,path=/dev/stdout -device virtserialport,chardev=out,nr=1
        -chardev file,id=err,path=/dev/stderr -device virtserialport,chardev=err,nr=2";
    // The NMI watchdog would keep an event open on the test PMU. `init` starts the second CPU,
    // because QEMU can run stale code on one CPU while a booting kernel patches it on the other.
    let kernel = "quiet oops=panic panic=-1 nmi_watchdog=0 mitigations=off cryptomgr.notests \
        maxcpus=1 secretmem.enable=1";
    let cpu = options.cpu.as_deref().unwrap_or(arch.default_cpu());
    if arch == Arch::Arm64 && cpu.starts_with("max") {
        qemu.args(["-machine", "mte=on"]);
    }
    qemu.args(machine.split_whitespace())
        .args(arch.board().split(' '))
        .args(["-cpu", cpu])
        .args(["-append", &format!("{kernel} {}", arch.kernel_parameters())]);
    if let Some(socket) = &options.debugger {
        let server = format!("unix:{},server=on,wait=off", socket.display());
        qemu.args(["-gdb", &server, "-smp", "1", "-icount", "shift=0,sleep=off"]);
    }
    if let Some(folder) = shared_folder(options)? {
        let path = folder.replace(',', ",,");
        qemu.arg("-fsdev")
            .arg(format!("local,id=share,path={path},security_model=none"))
            .args(["-device", "virtio-9p-pci,fsdev=share,mount_tag=share"]);
    }
    Ok(qemu)
}

/// The absolute path of `--share`.
fn shared_folder(options: &Options) -> Result<Option<String>> {
    let absolute = |folder: &PathBuf| {
        let found = folder.canonicalize();
        let found = found.with_context(|| format!("cannot share {}", folder.display()))?;
        Ok(found.to_string_lossy().into_owned())
    };
    options.share.as_ref().map(absolute).transpose()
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
    let _inside = sh.push_dir(root.path());
    let parts = [files().join("init"), kernel.modules()];
    cmd!(sh, "cp -r {parts...} .").quiet().run()?;
    // The guest finds these files in /run/rig.
    let rig = sh.create_dir("rig")?;
    let (programs, set_up) = match options.arch {
        Arch::X86_64 => {
            sh.copy_file(files().join("use-pmu"), &rig)?;
            sh.copy_file(kernel.test_pmu(sh)?, &rig)?;
            sh.copy_file(kernel.driver(), &rig)?;
            let pmu = options.pmu.as_deref().unwrap_or("intel");
            (tools.to_owned(), format!("use-pmu {pmu}"))
        }
        Arch::Arm64 => {
            let (programs, tracer) = (arm64::user_space(sh)?, arm64::build_tracer(sh)?);
            sh.write_file(
                "usr-folder",
                programs.join("usr").as_os_str().as_encoded_bytes(),
            )?;
            let tracer = shlex::try_quote(&tracer.to_string_lossy())?.into_owned();
            (
                programs,
                format!("busybox --install -s /run/rig\nPATH={tracer}:$PATH"),
            )
        }
    };
    sh.copy_file(programs.join("bin/busybox"), sh.create_dir("bin")?)?;
    if let Some(folder) = shared_folder(options)? {
        sh.write_file("shared-folder", folder)?;
    }
    sh.write_file(rig.join("command"), script(options, &set_up)?)?;
    let names = cmd!(sh, "find .").read()?;
    Ok(cmd!(sh, "cpio --create --format=newc --quiet")
        .stdin(names)
        .output()?
        .stdout)
}

/// The shell script that runs `set_up` and then the command.
fn script(options: &Options, set_up: &str) -> Result<String> {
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
    Ok(script + &format!("{set_up}\nexec {command}\n"))
}
