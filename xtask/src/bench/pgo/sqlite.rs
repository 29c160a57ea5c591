//! Builds the workload with SQLite's amalgamation, which cargo fetches in `libsqlite3-sys`.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

pub const CRATE_VERSION: &str = "0.41.0";

/// DWARF 4 is the newest that Debian's valgrind reads.
const FLAGS: [&str; 6] = [
    "-O2",
    "-gline-tables-only",
    "-gdwarf-4",
    "-fdebug-info-for-profiling",
    "-DSQLITE_THREADSAFE=0",
    "-DSQLITE_OMIT_LOAD_EXTENSION",
];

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
        (CRATE_VERSION, FLAGS, cmd!(sh, "clang-19 --version").read()?).hash(&mut inputs);
        let object = format!("sqlite3-{:x}.o", inputs.finish());
        if !sh.path_exists(&object) {
            let source = self.0.join("sqlite3.c");
            cmd!(sh, "clang-19 {FLAGS...} -c {source} -o {object}").run()?;
        }
        self.build(sh, program, &[object.as_ref()])
    }

    /// Builds `program` with a sample profile in LLVM's format.
    pub fn build_with_profile(&self, sh: &Shell, program: &str, profile: &str) -> Result<()> {
        let flag = format!("-fprofile-sample-use={profile}");
        self.build(sh, program, &[flag.as_ref(), &self.0.join("sqlite3.c")])
    }

    fn build(&self, sh: &Shell, program: &str, sqlite: &[&Path]) -> Result<()> {
        let headers = &self.0;
        Ok(cmd!(
            sh,
            "clang-19 {FLAGS...} -I {headers} workload.c {sqlite...} -Wl,--emit-relocs -lm -o {program}"
        )
        .run()?)
    }
}
