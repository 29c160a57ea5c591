//! The flags of the two builds: the one that is recorded, and the one that uses the profile.

use super::Optimizer;

const CLANG_LINES: &str = "-gline-tables-only -fdebug-info-for-profiling";
const CLANG_PROBES: &str = "-fpseudo-probe-for-profiling -fno-omit-frame-pointer";
/// The flags for sample profiles are unstable, and `RUSTC_BOOTSTRAP` lets a stable compiler take them.
const RUST_ENVIRONMENT: &str = "RUSTC_BOOTSTRAP=1 CARGO_PROFILE_RELEASE_DEBUG=1";
const RUST_LINES: &str = "-Zdebug-info-for-profiling";

/// How to build a program for a compiler's profile, as lines for a shell.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub(crate) struct BuildFlags {
    /// The build to record.
    pub recorded: String,
    /// The build that uses the profile.
    pub optimized: String,
}

impl BuildFlags {
    /// `profile` is the profile's absolute path. BOLT needs no second build, and so has no flags.
    pub(super) fn new(optimizer: Optimizer, has_probes: bool, profile: &str) -> Option<Self> {
        let (recorded, optimized) = match optimizer {
            Optimizer::Bolt => return None,
            Optimizer::Clang => {
                let build = match has_probes {
                    true => format!("clang -O2 {CLANG_LINES} {CLANG_PROBES}"),
                    false => format!("clang -O2 {CLANG_LINES}"),
                };
                let profile = quoted(profile);
                let flags = format!("-fsample-profile-use-profi -fprofile-sample-use={profile}");
                (build.clone(), format!("{build} {flags}"))
            }
            Optimizer::Rustc => {
                let flag = format!("-Zprofile-sample-use={profile}");
                (cargo(&[RUST_LINES]), cargo(&[RUST_LINES, &flag]))
            }
            Optimizer::Gcc => (
                "gcc -O2 -g".into(),
                format!("gcc -O2 -g -fauto-profile={}", quoted(profile)),
            ),
            Optimizer::Go => (
                "go build".into(),
                format!("go build -pgo={}", quoted(profile)),
            ),
        };
        Some(Self {
            recorded,
            optimized,
        })
    }
}

fn cargo(flags: &[&str]) -> String {
    // Cargo splits RUSTFLAGS at every space, even within a path.
    if flags.iter().any(|flag| flag.contains(' ')) {
        let list = format!("build.rustflags={}", serde_json::json!(flags));
        let list = quoted(&list);
        return format!("{RUST_ENVIRONMENT} cargo build --release --config {list}");
    }
    let flags = quoted(&flags.join(" "));
    format!("{RUST_ENVIRONMENT} RUSTFLAGS={flags} cargo build --release")
}

/// One word for a shell.
fn quoted(text: &str) -> String {
    let is_plain = |it: char| it.is_alphanumeric() || "-_./=+,:@".contains(it);
    match text.chars().all(is_plain) {
        true => text.into(),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}
