//! Builds the workload with SQLite's amalgamation, which cargo fetches in `libsqlite3-sys`.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

pub const CRATE_VERSION: &str = "0.41.0";

/// DWARF 4 is the newest that Debian's valgrind reads.
pub const PROFILING_FLAGS: [&str; 4] = [
    "-O2",
    "-gline-tables-only",
    "-gdwarf-4",
    "-fdebug-info-for-profiling",
];
const OPTIONS: [&str; 2] = ["-DSQLITE_THREADSAFE=0", "-DSQLITE_OMIT_LOAD_EXTENSION"];

/// The folder that holds `sqlite3.c`.
pub struct Sources(pub PathBuf);

impl Sources {
    pub fn fetch(sh: &Shell) -> Result<Self> {
        let manifest = format!(
            "[workspace]\n[package]\nname = 'fetch'\nedition = '2024'\n[dependencies]\n\
             libsqlite3-sys = {{ version = '={CRATE_VERSION}', default-features = false }}\n"
        );
        sh.write_file("fetch/Cargo.toml", manifest)?;
        sh.write_file("fetch/src/lib.rs", "")?;
        sh.write_file("workload.c", include_str!("workload.c"))?;
        let metadata = cmd!(
            sh,
            "cargo metadata --quiet --format-version 1 --manifest-path fetch/Cargo.toml"
        );
        let metadata: serde_json::Value = serde_json::from_str(&metadata.read()?)?;
        let mut packages = metadata["packages"].as_array().into_iter().flatten();
        let manifest = packages
            .find(|package| package["name"] == "libsqlite3-sys")
            .and_then(|package| package["manifest_path"].as_str())
            .context("cargo did not fetch libsqlite3-sys")?;
        Ok(Self(Path::new(manifest).with_file_name("sqlite3")))
    }

    /// Builds `program` without a profile. SQLite is compiled only the first time.
    pub fn build_plain(&self, sh: &Shell, program: &str) -> Result<()> {
        let mut inputs = DefaultHasher::new();
        let compiler = cmd!(sh, "clang-19 --version").read()?;
        (CRATE_VERSION, PROFILING_FLAGS, OPTIONS, compiler).hash(&mut inputs);
        let object = format!("sqlite3-{:x}.o", inputs.finish());
        if !sh.path_exists(&object) {
            let source = self.0.join("sqlite3.c");
            cmd!(
                sh,
                "clang-19 {PROFILING_FLAGS...} {OPTIONS...} -c {source} -o {object}"
            )
            .run()?;
        }
        self.build(sh, program, &[object.as_ref()])
    }

    /// Builds all of `program` with some more flags.
    pub fn build_with(&self, sh: &Shell, program: &str, flags: &[&str]) -> Result<()> {
        let source = self.0.join("sqlite3.c");
        let words = Vec::from_iter(flags.iter().map(Path::new).chain([&*source]));
        self.build(sh, program, &words)
    }

    fn build(&self, sh: &Shell, program: &str, sqlite: &[&Path]) -> Result<()> {
        let headers = &self.0;
        Ok(cmd!(
            sh,
            "clang-19 {PROFILING_FLAGS...} {OPTIONS...} -I {headers} workload.c {sqlite...} -Wl,--emit-relocs -lm -o {program}"
        )
        .run()?)
    }
}
