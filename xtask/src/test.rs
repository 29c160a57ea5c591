//! Every check and test of the project, as steps that can also run alone.

use std::path::{Path, PathBuf};
use std::thread;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use xshell::{Shell, cmd};

use crate::toolchain::Toolchain;
use crate::{conda, debian, ebpf, folders, guest, install, minio, package, public_api, pypi, skip};

/// The Debian packages that the tests run, or build their programs with.
const PACKAGES: &[&str] = &[
    "acl",
    "autofdo",
    "binutils",
    "bolt-19",
    "bpftool",
    "chromium",
    "clang-19",
    "curl",
    "debuginfod",
    "dwz",
    "elfutils",
    "firefox-esr",
    "g++",
    "gcc",
    "gcc-11",
    "gcc-aarch64-linux-gnu",
    "golang-go",
    "gzip",
    "iproute2",
    "jq",
    "libbolt-19-dev",
    "libc6-dbg",
    "libc6-dev",
    "libc6-dev-arm64-cross",
    "libcap2-bin",
    "linux-perf",
    "lld",
    "lld-19",
    "llvm-19",
    "mold",
    "nodejs",
    "openjdk-17-jdk-headless",
    "python3",
    "qemu-user",
    "shellcheck",
    "sqlite3",
    "sudo",
    "systemd",
    "tmux",
    "util-linux",
    "xz-utils",
    "zstd",
];

/// NumPy is here for its type annotations.
const PYTHON_TOOLS: [&str; 3] = ["ruff==0.12.*", "mypy==1.17.*", "numpy==2.2.*"];

/// DuckDB's makers publish its program on PyPI.
const DUCKDB: &str = "duckdb-cli==1.5.*";

const SHELL_SCRIPTS: [&str; 3] = ["x", ".ci/run", "xtask/guest/debian/check"];

/// It formats and lints the JavaScript of the HTML page.
const BIOME: &str = "@biomejs/biome@2.6.12";
const PAGE_SCRIPT: &str = "tracer/src/render/html/script";

/// The fuzz targets are a workspace of their own.
const FUZZ: &str = "tracer/fuzz/Cargo.toml";

#[derive(clap::Args)]
pub struct Options {
    /// Run only these steps
    steps: Vec<Step>,
    /// Arguments for the tests of `host`, `guest` and `arm64`, such as a part of a test's name
    #[arg(last = true)]
    arguments: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Step {
    /// rustfmt, and Biome on the JavaScript
    Format,
    /// cargo check, clippy with warnings denied, the list of public items, ruff and mypy on Python, Biome on JavaScript, and ShellCheck
    Lint,
    /// clippy on the eBPF code, and whether the committed objects are fresh
    Ebpf,
    /// The unit and integration tests, on this machine's kernel
    Host,
    /// The tests of the hardware source, in a guest for each kernel
    Guest,
    /// cargo install from git and from a package, each followed by the main job
    Install,
    /// The packages of a debug build, and the DaemonSet's image and manifest
    Package,
    /// The cross-built tracer and its look-ahead, in an arm64 guest for each kernel
    #[value(alias = "aarch64")]
    Arm64,
    /// Only when named: the release's .deb under systemd in a guest, and the DaemonSet's pod there
    Systemd,
}

/// Runs all the steps even after a failure, so that one run shows everything that is wrong.
pub fn run(sh: &Shell, options: &Options) -> Result<()> {
    let mut usual = Step::value_variants().to_vec();
    // It needs a release build, which takes too long for every run.
    usual.retain(|step| *step != Step::Systemd);
    let steps = match options.steps.as_slice() {
        [] => set_up_everything(sh).map(|()| usual.as_slice())?,
        chosen => install_packages(sh).map(|()| chosen)?,
    };
    let outcomes = thread::scope(|scope| {
        // The cross-build has its own target folder, so it can use the time that other steps leave
        // idle. If it fails here, it fails again in its step.
        if steps.len() > 1 && steps.contains(&Step::Arm64) {
            scope.spawn(|| {
                // SAFETY: this changes only the priority of this thread and of what it starts.
                unsafe { nix::libc::nice(19) };
                let _ = Shell::new().map(|sh| guest::arm64_suite::set_up(&sh));
            });
        }
        run_each(sh, steps, &options.arguments)
    });
    eprintln!();
    for (name, seconds, passed) in &outcomes {
        let verdict = if *passed { "ok" } else { "FAILED" };
        eprintln!("{name:8} {seconds:4} s  {verdict}");
    }
    ensure!(outcomes.iter().all(|(.., passed)| *passed), "a step failed");
    Ok(())
}

/// Returns each step's name, the seconds that it took, and whether it passed.
fn run_each(sh: &Shell, steps: &[Step], arguments: &[String]) -> Vec<(String, u64, bool)> {
    let run = |step: &Step| {
        let name = format!("{step:?}").to_lowercase();
        eprintln!("\n== {name}");
        let start = Instant::now();
        let outcome = step
            .run(sh, arguments)
            .inspect_err(|error| eprintln!("{error:#}"));
        (name, start.elapsed().as_secs(), outcome.is_ok())
    };
    steps.iter().map(run).collect()
}

fn install_packages(sh: &Shell) -> Result<()> {
    debian::install(sh, PACKAGES)?;
    debian::install_backports(sh, &[debian::NEW_GO])
}

/// Builds bpf-linker while the packages download, since downloading leaves a core idle.
fn set_up_everything(sh: &Shell) -> Result<()> {
    thread::scope(|scope| {
        let linker = scope.spawn(|| {
            let sh = Shell::new()?;
            let toolchain = Toolchain::find(&sh)?;
            toolchain
                .builds_ebpf()
                .then(|| toolchain.bpf_linker(&sh))
                .transpose()
        });
        install_packages(sh)?;
        guest::suite::set_up(sh)?;
        linker.join().expect("a thread panicked").map(drop)
    })
}

impl Step {
    fn run(self, sh: &Shell, arguments: &[String]) -> Result<()> {
        match self {
            Self::Format => format(sh),
            Self::Lint => lint(sh),
            Self::Ebpf => check_ebpf(sh),
            Self::Host => host(sh, arguments),
            Self::Guest => guest::suite::run(sh, arguments),
            Self::Install => install::check(sh),
            Self::Package => package::check::run(sh),
            Self::Arm64 => guest::arm64_suite::run(sh, arguments),
            Self::Systemd => package::stock_host::run(sh),
        }
    }
}

fn host(sh: &Shell, arguments: &[String]) -> Result<()> {
    // Debian's Go is years old, and the layout of Go's function table has changed since.
    conda::install(sh, "go-1.26", &["go-nocgo=1.26"])?;
    // The package's command is a wrapper, and a test that killed it would leave DuckDB running.
    let python = pypi::install(sh, &[DUCKDB])?;
    let duckdb = cmd!(sh, "find {python} -path */duckdb_cli/duckdb").read()?;
    let mut tests = cmd!(sh, "cargo test --locked --no-fail-fast -- {arguments...}")
        .env("TRACER_TEST_DUCKDB", duckdb);
    if let Some(gcc) = conda::gcc(sh, 16)? {
        tests = tests.env("TRACER_TEST_GCC_16", gcc);
    }
    let mut _server = None;
    if let Some(programs) = conda::install(sh, "minio", &["minio-server"])? {
        let server = _server.insert(minio::Server::start(sh, &programs.join("minio"))?);
        tests = tests.env("TRACER_TEST_S3", server.address.to_string());
    }
    Ok(tests.run()?)
}

fn format(sh: &Shell) -> Result<()> {
    cmd!(sh, "cargo fmt --all --check").run()?;
    cmd!(sh, "cargo fmt --check --manifest-path {FUZZ}").run()?;
    let biome = biome(sh)?;
    let _inside = sh.push_dir(PAGE_SCRIPT);
    Ok(cmd!(sh, "{biome} format .").run()?)
}

fn lint(sh: &Shell) -> Result<()> {
    let native = [
        "--quiet",
        "--locked",
        "--workspace",
        "--exclude=tracer-ebpf",
    ];
    cmd!(
        sh,
        "cargo clippy {native...} --all-targets --test=guest --test=arm64 -- -D warnings"
    )
    .run()?;
    cmd!(sh, "cargo check {native...}").run()?;
    cmd!(
        sh,
        "cargo clippy --quiet --locked --package=tracer --no-default-features -- -D warnings"
    )
    .run()?;
    sh.copy_file("Cargo.lock", Path::new(FUZZ).with_extension("lock"))?;
    let profiles = folders::profiles()?;
    cmd!(
        sh,
        "cargo clippy --quiet --manifest-path {FUZZ} --config {profiles} -- -D warnings"
    )
    .env("CARGO_TARGET_DIR", folders::target())
    .run()?;
    public_api::check(sh)?;
    cmd!(sh, "shellcheck {SHELL_SCRIPTS...}").run()?;
    lint_python(sh)?;
    lint_javascript(sh)
}

fn biome(sh: &Shell) -> Result<PathBuf> {
    let folder = folders::cached(&BIOME.replace('/', "-"), |folder| {
        // Node.js from its makers includes npm, and conflicts with Debian's package of it.
        if cmd!(sh, "npm --version").read().is_err() {
            debian::install(sh, &["npm"])?;
        }
        Ok(cmd!(
            sh,
            "npm install --silent --no-save --ignore-scripts --prefix {folder} {BIOME}"
        )
        .run()?)
    })?;
    Ok(folder.join("node_modules/.bin/biome"))
}

fn lint_javascript(sh: &Shell) -> Result<()> {
    let biome = biome(sh)?;
    let _inside = sh.push_dir(PAGE_SCRIPT);
    cmd!(sh, "{biome} lint --error-on-warnings .").run()?;

    // The files share one scope, so only all of them together show a misspelled or unused name.
    let mut files = sh.read_dir(".")?;
    files.retain(|path| path.extension().is_some_and(|it| it == "js"));
    let folder = sh.create_temp_dir()?;
    let _inside = sh.push_dir(folder.path());
    sh.write_file("page.js", cmd!(sh, "cat {files...}").read()?)?;
    let rules = [
        "--only=correctness/noUndeclaredVariables",
        "--only=correctness/noUnusedVariables",
    ];
    Ok(cmd!(sh, "{biome} lint --error-on-warnings {rules...} page.js").run()?)
}

fn lint_python(sh: &Shell) -> Result<()> {
    let tools = pypi::install(sh, &PYTHON_TOOLS)?;
    let sources = ["tracer-common/workloads", "fleet"];
    let cache = folders::target().join("mypy");
    cmd!(sh, "{tools}/bin/ruff check --no-cache {sources...}").run()?;
    cmd!(
        sh,
        "{tools}/bin/mypy --strict --cache-dir {cache} {sources...}"
    )
    .run()?;
    Ok(())
}

fn check_ebpf(sh: &Shell) -> Result<()> {
    if !Toolchain::find(sh)?.builds_ebpf() {
        return skip::for_lack_of(concat!("Rust ", env!("CARGO_PKG_RUST_VERSION")));
    }
    for (check, clippy) in [(true, false), (false, true)] {
        let arch = None;
        ebpf::run(
            sh,
            &ebpf::Options {
                arch,
                check,
                clippy,
            },
        )?;
    }
    Ok(())
}
