//! Keeps the library's public items in a committed list, so that each addition shows in review.

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::folders;

const LIST: &str = "tracer/public-api.txt";

/// Builds the documentation, which must have no broken link, and compares its index with the list.
pub fn check(sh: &Shell) -> Result<()> {
    cmd!(
        sh,
        "cargo doc --quiet --locked --package=tracer --lib --no-deps"
    )
    .env("RUSTDOCFLAGS", "-D warnings")
    .run()?;
    let pages = folders::target().join("doc/tracer");
    let leaks = cmd!(sh, "grep -rl anyhow:: {pages}")
        .ignore_status()
        .read()?;
    ensure!(
        leaks.is_empty(),
        "anyhow is in a public signature:\n{leaks}"
    );

    let index = sh.read_file(pages.join("all.html"))?;
    let (_, items) = index
        .split_once("main-content\" class")
        .context("rustdoc's index of items has a new form")?;
    let mut items = Vec::from_iter(items.split("<li><a href=\"").skip(1).filter_map(line));
    items.sort();
    let found = folders::target().join("public-api.txt");
    sh.write_file(&found, items.concat())?;
    ensure!(
        cmd!(sh, "diff -u {LIST} {found}").quiet().run().is_ok(),
        "the public items have changed; if that is meant, copy {} to {LIST}",
        found.display()
    );
    Ok(())
}

/// Turns `model/struct.Pid.html">model::Pid</a>...` into the line `model::Pid (struct)`.
fn line(link: &str) -> Option<String> {
    let (page, rest) = link.split_once("\">")?;
    let (kind, _) = page.rsplit('/').next()?.split_once('.')?;
    Some(format!("{} ({kind})\n", rest.split_once('<')?.0))
}
