//! Installs tracer in the ways that users do, and makes each installed binary trace a program.

use std::path::Path;

use anyhow::Result;
use xshell::{Cmd, Shell, cmd};

use crate::{folders, main_job};

/// Installs the last commit from git, and the working files through `cargo package`.
pub fn check(sh: &Shell) -> Result<()> {
    let outside = sh.create_temp_dir()?;
    let (workspace, target) = (folders::workspace(), folders::target());
    cmd!(sh, "cargo package --quiet --locked --no-verify --allow-dirty --exclude-lockfile -p tracer-common -p tracer").run()?;
    let _inside = sh.push_dir(outside.path());

    let url = format!("file://{}", workspace.display());
    install(sh, "from-git")?
        .args(["--locked", "--git", &url, "tracer"])
        .run()?;
    main_job::check(sh, "from-git/bin/tracer".as_ref())?;

    let version = env!("CARGO_PKG_VERSION");
    for package in ["tracer", "tracer-common"] {
        cmd!(sh, "tar -xf {target}/package/{package}-{version}.crate").run()?;
    }
    let common = outside.path().join(format!("tracer-common-{version}"));
    let patch = format!(
        "--config=patch.crates-io.tracer-common.path='{}'",
        common.display()
    );
    // The checkout's versions of the dependencies are built already. This drops the unused ones.
    let package = format!("tracer-{version}");
    sh.copy_file(workspace.join("Cargo.lock"), &package)?;
    cmd!(
        sh,
        "cargo update --quiet --workspace --manifest-path {package}/Cargo.toml {patch}"
    )
    .run()?;
    install(sh, "from-package")?
        .arg("--config")
        .arg(folders::profiles()?)
        .args(["--locked", "--path", &package, &patch])
        .run()?;
    main_job::check(sh, "from-package/bin/tracer".as_ref())
}

/// A debug build that starts from a copy of the checkout's compiled dependencies. In the checkout's
/// own target folder, cargo would consider the tracer there up to date, and install it unbuilt.
fn install<'a>(sh: &'a Shell, root: &str) -> Result<Cmd<'a>> {
    let target = Path::new(root).join("target");
    for part in ["debug/.fingerprint", "debug/build", "debug/deps"] {
        let mut built = sh
            .read_dir(folders::target().join(part))
            .unwrap_or_default();
        built.retain(|path| {
            let is_program = path.is_file() && path.extension().is_none();
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            !is_program && !name.contains("tracer") && !name.ends_with(".o")
        });
        let copy = sh.create_dir(target.join(part))?;
        if !built.is_empty() {
            cmd!(sh, "cp --archive {built...} {copy}").quiet().run()?;
        }
    }
    Ok(cmd!(
        sh,
        "cargo install --debug --root {root} --target-dir {target}"
    ))
}
