//! A folder in which a test builds programs, and that is the home folder of all that it runs.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;
use tracer::binary::Search;

use crate::support::{self, Finished, installed, succeed};
use crate::world::{BASE, loader, objdump, observing, whole_file};

pub struct Lab(TempDir);

/// A function, the last part of its source file's path, and a line.
pub type Frame = (String, String, u64);

impl Lab {
    /// `None` if one of the tools is missing, and the test has to be skipped.
    pub fn with(tools: &[&str]) -> Option<Self> {
        installed(tools).then(|| Self(TempDir::new().unwrap()))
    }

    /// Like [`Self::with`], for a test that captures.
    pub fn live(tools: &[&str]) -> Option<Self> {
        Self::with(tools).filter(|_| support::privileged())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// A shell script, in which `tracer` is the built one and `$SRC` the folder of test programs.
    pub fn command(&self, script: &str) -> Command {
        let mut command = Command::new("bash");
        let script = format!("tracer() {{ \"$TRACER\" \"$@\"; }}\n{script}");
        command
            .args(["-e", "-o", "pipefail", "-c", &script])
            .current_dir(&self.0);
        for name in support::ISOLATION
            .map(|it| it.0)
            .iter()
            .chain(&["XDG_CACHE_HOME", "SUDO_UID"])
        {
            command.env_remove(name);
        }
        command
            .env("HOME", self.0.path())
            .env("SRC", support::source(""));
        command.env("REAL_HOME", std::env::home_dir().unwrap_or_default());
        command
            .env("TRACER", support::tracer().get_program())
            .env("NO_PROXY", "*");
        command
    }

    #[track_caller]
    pub fn run(&self, script: &str) -> Finished {
        succeed(&mut self.command(script))
    }

    /// The functions that the samples which `script` prints landed in.
    #[track_caller]
    pub fn names(&self, script: &str) -> BTreeSet<String> {
        names(&self.run(script))
    }

    /// What llvm-symbolizer says of every instruction in the functions that `is_wanted`.
    pub fn expected(&self, program: &str, is_wanted: impl Fn(&str) -> bool) -> Expected {
        let is_arm64 = self
            .run(&format!("readelf -h {program}"))
            .stdout
            .contains("AArch64");
        let tool = if is_arm64 {
            "aarch64-linux-gnu-objdump"
        } else {
            "objdump"
        };
        let listing = objdump(tool, &self.path(program), &["-j", ".text"]);
        let wanted = listing
            .into_iter()
            .filter(|it| is_wanted(&it.label) && !is_padding(&it.text));
        let wanted = Vec::from_iter(wanted);
        let addresses = String::from_iter(wanted.iter().map(|it| format!("{:#x}\n", it.vaddr)));
        fs::write(self.path("addresses"), addresses).unwrap();
        let answers = self.run(&format!(
            "llvm-symbolizer-19 -f=short --output-style=JSON -e {program} < addresses"
        ));
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let frames = answers.json_lines().into_iter().map(|answer| {
            let frames = answer["Symbol"].as_array().unwrap().iter();
            Vec::from_iter(frames.map(|it| {
                frame(
                    &text(&it["FunctionName"]),
                    &text(&it["FileName"]),
                    it["Line"].as_u64().unwrap(),
                )
            }))
        });
        let all = Vec::from_iter(
            wanted
                .into_iter()
                .zip(frames)
                .map(|(it, frames)| (it.vaddr, it.label, frames)),
        );
        assert!(
            all.iter().any(|(.., frames)| frames.len() >= 3),
            "nothing was inlined"
        );
        Expected(all)
    }

    /// The search of `--symfs NAME`.
    pub fn symfs(&self, name: &str) -> Search {
        Search {
            symfs: Some(self.path(name)),
            ..Search::default()
        }
    }

    /// Asks tracer about each expected address. Returns its answers and its notices.
    pub fn ask(&self, program: &str, search: Search, expected: &Expected) -> (Expected, String) {
        let path = self.path(program);
        let (symbolizer, load) = (observing(search, [whole_file(&path)]), loader(&path));
        let binary = symbolizer.binaries().next().unwrap();
        let answers = expected.0.iter().map(|&(vaddr, ..)| {
            let offset = tracer::model::FileOffset(load(vaddr).0 - BASE);
            let frames = binary.frames(offset).into_iter().map(|it| {
                frame(
                    &it.function.unwrap_or_default(),
                    &it.file.unwrap_or_default(),
                    it.line.unwrap_or(0).into(),
                )
            });
            let name = binary.symbol(offset).map(|it| it.linkage_name.clone());
            (vaddr, name.unwrap_or_default(), frames.collect())
        });
        (
            Expected(answers.collect()),
            symbolizer.take_notices().join("\n"),
        )
    }

    /// Requires the expected symbol and frames at every address.
    #[track_caller]
    pub fn assert_agrees(&self, program: &str, search: Search, expected: &Expected, case: &str) {
        let (found, notices) = self.ask(program, search, expected);
        for (found, expected) in found.0.iter().zip(&expected.0) {
            assert_eq!(found, expected, "{case}\n{notices}");
        }
    }
}

/// Addresses, each with its symbol and its frames.
pub struct Expected(pub Vec<(u64, String, Vec<Frame>)>);

/// Rust's names are compared without their paths, which llvm-symbolizer's short names lack.
fn frame(function: &str, file: &str, line: u64) -> Frame {
    let last = |text: &str, separator| text.rsplit(separator).next().unwrap().to_owned();
    (
        last(function, "::"),
        if line == 0 {
            String::new()
        } else {
            last(file, "/")
        },
        line,
    )
}

fn is_padding(instruction: &str) -> bool {
    ["nop", "int3", "udf", "xchg   %ax,%ax"]
        .iter()
        .any(|it| instruction.contains(it))
}

pub fn names(printed: &Finished) -> BTreeSet<String> {
    crate::stage::distinct(&printed.json_lines(), "/ip/sym")
}

#[track_caller]
pub fn assert_says(text: &str, words: &str) {
    assert!(text.contains(words), "no `{words}` in:\n{text}");
}
