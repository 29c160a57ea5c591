//! Builds the workload with SQLite's amalgamation, which cargo fetches in `libsqlite3-sys`.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use anyhow::Result;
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
        sh.write_file("workload.c", include_str!("workload.c"))?;
        Ok(Self(
            super::fetch(sh, "libsqlite3-sys", CRATE_VERSION)?.join("sqlite3"),
        ))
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
