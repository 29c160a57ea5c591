//! The flags of the two builds: the one that is recorded, and the one that uses the profile.

use std::path::Path;

use super::{Build, Cargo};
use crate::binary::Compiler;

const CLANG_LINES: &str = "-gline-tables-only -fdebug-info-for-profiling";
pub(super) const CLANG_PROBES: &str = "-fpseudo-probe-for-profiling";
pub(super) const RUSTC_BLOCKS: &str = "-Zdebug-info-for-profiling";

/// LLVM's options for a profile from samples, each with the first version that has it. They make
/// the counts of a function agree, lay out its blocks as BOLT does, and allow for edited source.
const LLVM_OPTIONS: [(&str, u32); 3] = [
    ("-sample-profile-use-profi", 14),
    ("-enable-ext-tsp-block-placement", 14),
    ("-salvage-stale-profile", 17),
];
/// LLVM would keep the weights that a branch has already, from hints in Rust's library or from an
/// earlier stage of the build.
const RUSTC_OVER_GUESSES: &str = "-Cllvm-args=-overwrite-existing-weights";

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
    /// Both builds are like `build`. `profile` is an absolute path.
    pub(crate) fn new(compiler: Compiler, build: &Build, profile: &Path, cargo: &Cargo) -> Self {
        let path = quoted(&profile.to_string_lossy());
        let (recorded, more) = match compiler {
            Compiler::Clang if build.has_probes => (
                format!("clang -O2 {CLANG_LINES} {CLANG_PROBES}"),
                // With probes, clang turns those options on by itself.
                format!("-fprofile-sample-use={path}"),
            ),
            Compiler::Clang => {
                let version = build.version_of(compiler).unwrap_or(u32::MAX);
                let options = LLVM_OPTIONS.iter().filter(|it| version >= it.1);
                let options = String::from_iter(options.map(|it| format!("-mllvm {} ", it.0)));
                (
                    format!("clang -O2 {CLANG_LINES}"),
                    format!("{options}-fprofile-sample-use={path}"),
                )
            }
            Compiler::Rustc => {
                let line = |profile| cargo.line_with(&rustc_flags(Mangling::of(build), profile));
                let (recorded, optimized) = (line(None), line(Some(profile)));
                return Self {
                    recorded,
                    optimized,
                };
            }
            Compiler::Gcc => ("gcc -O2 -g".into(), format!("-fauto-profile={path}")),
            Compiler::Go => ("go build".into(), format!("-pgo={path}")),
        };
        let optimized = format!("{recorded} {more}");
        Self {
            recorded,
            optimized,
        }
    }
}

/// How to get a build that is worth recording.
pub(super) fn advice(compiler: Compiler) -> String {
    match compiler {
        Compiler::Clang => format!("build it with `clang -O2 {CLANG_LINES} {CLANG_PROBES}`"),
        Compiler::Rustc => {
            "use --with cargo, or build it with CARGO_PROFILE_RELEASE_DEBUG=1".into()
        }
        Compiler::Gcc => "build it with `gcc -O2 -g`".into(),
        Compiler::Go => "build it with `go build`".into(),
    }
}

/// How rustc makes linkage names. Its default changes with its version, and with `RUSTC_BOOTSTRAP`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mangling {
    Legacy,
    V0,
}

impl Mangling {
    pub(super) fn flags(self) -> &'static [&'static str] {
        match self {
            Self::Legacy => &["-Zunstable-options", "-Csymbol-mangling-version=legacy"],
            Self::V0 => &["-Csymbol-mangling-version=v0"],
        }
    }

    /// The standard library may differ from the rest of a build, so the program's `main` decides.
    pub(crate) fn of(build: &Build) -> Self {
        let symbols = Vec::from_iter(build.binary.symbols());
        let is_main = |name: &str| name.split_once("::").is_some_and(|it| it.1 == "main");
        let main = symbols.iter().position(|it| is_main(&it.name));
        let telling = main.map_or(&symbols[..], |main| &symbols[main..=main]);
        let is_legacy = |name: &str| name.starts_with("_ZN") && name.contains("17h");
        match telling.iter().any(|it| is_legacy(&it.linkage_name)) {
            true => Self::Legacy,
            false => Self::V0,
        }
    }
}

/// rustc's flags for the build to record or, with a profile, for the build that uses it.
pub(crate) fn rustc_flags(mangling: Mangling, profile: Option<&Path>) -> Vec<String> {
    let mut flags = Vec::from_iter(
        [RUSTC_BLOCKS]
            .iter()
            .chain(mangling.flags())
            .map(|&it| it.into()),
    );
    if let Some(profile) = profile {
        flags.extend(LLVM_OPTIONS.map(|it| format!("-Cllvm-args={}", it.0)));
        flags.push(RUSTC_OVER_GUESSES.into());
        flags.push(format!("-Zprofile-sample-use={}", profile.display()));
    }
    flags
}

/// One word for a shell.
pub(super) fn quoted(text: &str) -> String {
    let is_plain = |it: char| it.is_alphanumeric() || "-_./=+,:@".contains(it);
    match text.chars().all(is_plain) {
        true => text.into(),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}
