//! Runs `job.sh` on each kernel, and keeps the files that it leaves.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs, thread};

use serde_json::Value;

use crate::support::{compile, finish, json, source, succeed, tracer};

const COMPILER: &str = "aarch64-linux-gnu-gcc -O2";
const ORDERS: &str = include_str!("../../../tracer-common/workloads/orders.sql");

/// A machine that ran the job.
pub struct Guest {
    pub kernel: &'static str,
    pub folder: PathBuf,
    /// The samples of `programs.data` and `checks.data`.
    pub programs: Vec<Value>,
    pub checks: Vec<Value>,
}

/// The first is like Graviton 2. The second has pointer authentication, BTI, MTE and SVE.
pub static GUESTS: LazyLock<[Guest; 2]> = LazyLock::new(|| {
    let modern = [
        "./detours no-landing-pad",
        "./detours wrong-tag",
        "./detours tag-zero",
    ];
    thread::scope(|scope| {
        [
            scope.spawn(|| Guest::run("6.1", "neoverse-n1", &["./busy32"])),
            scope.spawn(|| Guest::run("6.12", "max,pauth-impdef=on,sve256=on,sme=off", &modern)),
        ]
        .map(|guest| guest.join().expect("a guest failed"))
    })
});

impl Guest {
    fn run(kernel: &'static str, cpu: &str, programs: &[&str]) -> Self {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("arm64-{kernel}"));
        prepare(&folder);
        let xtask = env::var_os("TRACER_XTASK").expect("run `cargo xtask test arm64`");
        let mut command = Command::new(xtask);
        command.args(["guest", "--arch=arm64", "--timeout=1800", "--share=."]);
        command.args(["--kernel", kernel, "--cpu", cpu, "--", "sh", "job.sh"]);
        let job = finish(command.args(programs).current_dir(&folder));
        let mut guest = Self {
            kernel,
            folder,
            programs: Vec::new(),
            checks: Vec::new(),
        };
        let logs = [
            "programs.log",
            "checks.log",
            "filtered.log",
            "hazards.log",
            "stacks.log",
            "doctor.txt",
        ];
        let logs = logs.map(|name| guest.text(name)).concat();
        assert_eq!(job.code, Some(0), "Linux {kernel}: {}{logs}", job.stderr);
        [guest.programs, guest.checks] = ["programs", "checks"].map(|name| {
            let samples = guest.tracer(&format!("script {name}.data --json"));
            samples.lines().map(json).collect()
        });
        guest
    }

    /// A file that the job wrote, or nothing.
    pub fn text(&self, name: &str) -> String {
        fs::read_to_string(self.folder.join(name)).unwrap_or_default()
    }

    /// What this machine's tracer prints, given the guest's build-ID cache.
    #[track_caller]
    pub fn tracer(&self, words: &str) -> String {
        let mut command = tracer();
        command.args(words.split(' ')).current_dir(&self.folder);
        succeed(command.env("PERF_BUILDID_DIR", self.folder.join("binaries"))).stdout
    }
}

/// Makes a fresh folder with the job, its programs and their inputs.
fn prepare(folder: &Path) {
    let _ = fs::remove_dir_all(folder);
    fs::create_dir_all(folder).unwrap();
    let extensions = "-march=armv8.1-a+crypto -mbranch-protection=standard -fno-math-errno";
    let shapes = "-pthread -fomit-frame-pointer -mbranch-protection=standard";
    for (options, source, name) in [
        (extensions, "rehearsed_arm64.c", "rehearsed"),
        ("-march=armv8.1-a -pthread", "touches.c", "touches"),
        ("", "detours_arm64.c", "detours"),
        ("-pthread", "card.c", "card"),
        ("-pthread", "memory_kinds.c", "kinds"),
        ("", "fibers.c", "fibers"),
        (shapes, "stack_shapes.c", "shapes"),
        ("-g -Wl,--emit-relocs", "lopsided.c", "lopsided"),
    ] {
        compile(&format!("{COMPILER} {options}"), source, folder.join(name));
    }
    let mut go = Command::new("go");
    go.args(["build", "-ldflags=-w", "-o"])
        .arg(folder.join("switches"));
    go.envs([
        ("GOARCH", "arm64"),
        ("CGO_ENABLED", "1"),
        ("CC", "aarch64-linux-gnu-gcc"),
    ]);
    succeed(go.arg(source("switches.go")));
    let arm32 = "clang-19 --target=armv7a-linux-gnueabihf -nostdlib -static -fuse-ld=lld";
    compile(arm32, "busy_arm32.S", folder.join("busy32"));
    let mut input = fs::read("/usr/aarch64-linux-gnu/lib/libc.so.6").unwrap();
    input.truncate(500_000);
    fs::write(folder.join("input"), input).unwrap();
    fs::write(folder.join("orders.sql"), ORDERS.replace("700000", "12000")).unwrap();
    fs::write(folder.join("job.sh"), include_str!("job.sh")).unwrap();
}

/// The samples that found the program `name` in user mode.
pub fn in_user_code<'a>(samples: &'a [Value], name: &str) -> Vec<&'a Value> {
    let is_wanted = |it: &&Value| it["comm"] == name && it["mode"] == "user";
    samples.iter().filter(is_wanted).collect()
}

pub fn branches(sample: &Value) -> &[Value] {
    sample["branches"].as_array().unwrap()
}
