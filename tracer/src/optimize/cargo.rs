//! Adds rustc's flags to a cargo project's own, and builds the project in the current folder.
//!
//! Cargo takes rustc's flags from the first of four places that has any: two variables, the
//! `[target]` tables and `[build]`. Flags in any other place would replace the project's, or be
//! ignored. The flags of a profile do add up, but they change every linkage name.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::User;
use super::flags::quoted;

/// The flags for sample profiles are unstable, and this lets a stable toolchain take them.
const BOOTSTRAP: &str = "RUSTC_BOOTSTRAP";
const ENCODED: &str = "CARGO_ENCODED_RUSTFLAGS";
const SEPARATOR: &str = "\x1f";

/// The user's cargo, and the arguments that each build gets.
pub(crate) struct Cargo<'a> {
    program: PathBuf,
    arguments: Vec<OsString>,
    user: &'a dyn User,
}

/// How the flags reach rustc.
enum Route {
    /// They are all there are.
    Variable(Vec<String>),
    /// A setting for `--config`, which cargo adds to the project's.
    Setting(String),
}

impl<'a> Cargo<'a> {
    /// sudo's `PATH` lacks rustup's folder, so that comes first if the caller's `home` is given.
    pub(crate) fn new(user: &'a dyn User, home: Option<&Path>, arguments: &[OsString]) -> Self {
        let program = home
            .map(|it| it.join(".cargo/bin/cargo"))
            .filter(|it| it.exists());
        let has_profile = (arguments.iter())
            .any(|it| it == "--release" || it.to_string_lossy().starts_with("--profile"));
        let release = (!has_profile).then(|| "--release".into());
        Self {
            program: program.unwrap_or("cargo".into()),
            arguments: release
                .into_iter()
                .chain(arguments.iter().cloned())
                .collect(),
            user,
        }
    }

    /// The line for a shell that builds with these flags, and with those of any project here.
    pub(super) fn line_with(&self, flags: &[String]) -> String {
        let units = self.units(&["--frozen"]).unwrap_or_default();
        let mut words = vec![format!("{BOOTSTRAP}=1")];
        words.extend(overrides(units.first()).map(|(name, value)| format!("{name}={value}")));
        let setting = match self.route(flags) {
            Route::Setting(setting) => format!(" --config {}", quoted(&setting)),
            Route::Variable(all) => {
                words.push(assignment(&all));
                String::new()
            }
        };
        format!("{} cargo build --release{setting}", words.join(" "))
    }

    fn route(&self, flags: &[String]) -> Route {
        let encoded = env::var(ENCODED).map(|it| it.replace(SEPARATOR, "\n"));
        let plain = || env::var("RUSTFLAGS").map(|it| it.replace(' ', "\n"));
        let with_own = |own: &str| {
            let own = own.lines().filter(|it| !it.is_empty()).map(String::from);
            Vec::from_iter(own.chain(flags.iter().cloned()))
        };
        if let Ok(own) = encoded.or_else(|_| plain()) {
            return Route::Variable(with_own(&own));
        }
        let for_all_targets = |flags| format!(r#"target."cfg(all())".rustflags={}"#, json!(flags));
        // A flag in `[build]` reaches rustc only if no `[target]` table applies.
        let mut probe = self.command("rustc -Zunstable-options --print cfg");
        let probe = output(probe.env("CARGO_BUILD_RUSTFLAGS", "--cfg=tracer_probe"));
        if probe.is_ok_and(|it| !it.contains("tracer_probe")) {
            return Route::Setting(for_all_targets(flags.to_vec()));
        }
        let get = "-Zunstable-options config get --format=json-value build.rustflags";
        let own = output(&mut self.command(get)).unwrap_or_default();
        Route::Setting(match serde_json::from_str::<String>(&own) {
            // Cargo cannot add a list to a string.
            Ok(own) => for_all_targets(with_own(&own.replace(' ', "\n"))),
            Err(_) => format!("build.rustflags={}", json!(flags)),
        })
    }

    /// What a build would make, each with its target and its profile.
    fn units(&self, more: &[&str]) -> Result<Vec<Value>> {
        let mut command = self.command("build -Zunstable-options --unit-graph");
        let graph: Value =
            serde_json::from_str(&output(command.args(&self.arguments).args(more))?)?;
        let roots = graph["roots"].as_array().into_iter().flatten();
        Ok(roots
            .filter_map(|it| graph["units"].get(it.as_u64()? as usize).cloned())
            .collect())
    }

    fn command(&self, words: &str) -> Command {
        let mut command = self.user.command(self.program.as_ref());
        command
            .args(words.split(' '))
            .env(BOOTSTRAP, "1")
            .stdin(Stdio::null());
        command
    }
}

/// One program of the project in the current folder.
pub(crate) struct Project<'a> {
    cargo: &'a Cargo<'a>,
    unit: Value,
    /// The program's name.
    pub name: String,
    /// Where tracer's builds go, so that they replace none of the user's.
    pub folder: PathBuf,
}

impl<'a> Project<'a> {
    /// Takes the program that the first of `paths` to name one names, or else the only one.
    pub(crate) fn new(cargo: &'a Cargo<'a>, paths: &[&Path]) -> Result<Self> {
        let mut units = cargo.units(&[])?;
        units.retain(|it| it["target"]["crate_types"][0] == "bin");
        let names = Vec::from_iter(
            units
                .iter()
                .map(|it| it["target"]["name"].as_str().unwrap_or_default()),
        );
        let position = |path: &&Path| names.iter().position(|&it| path.ends_with(it));
        let index = match paths.iter().find_map(position) {
            Some(index) => index,
            None if paths.is_empty() && names.len() == 1 => 0,
            None if names.is_empty() => bail!("the project has no program: use --with rustc"),
            None => bail!(
                "name one of the project's programs, in the command or with --binary: {}",
                names.join(", ")
            ),
        };
        let metadata = output(&mut cargo.command("metadata --format-version=1 --no-deps"))?;
        let metadata: Value = serde_json::from_str(&metadata)?;
        let target = metadata["target_directory"].as_str();
        Ok(Self {
            cargo,
            name: names[index].into(),
            folder: Path::new(target.context("cargo names no target folder")?).join("tracer"),
            unit: units.swap_remove(index),
        })
    }

    /// Builds with some more flags for rustc in a folder of its own, and returns the program.
    pub(crate) fn build(&self, folder: &str, flags: &[String]) -> Result<PathBuf> {
        let mut command = self
            .cargo
            .command("build --message-format=json-render-diagnostics");
        command
            .args(&self.cargo.arguments)
            .envs(overrides(Some(&self.unit)));
        command.arg("--target-dir").arg(self.folder.join(folder));
        match self.cargo.route(flags) {
            Route::Variable(all) => command.env(ENCODED, all.join(SEPARATOR)),
            Route::Setting(setting) => command.arg("--config").arg(setting),
        };
        let messages = output(command.stderr(Stdio::inherit()))?;
        let messages = messages.lines().flat_map(serde_json::from_str::<Value>);
        let mut programs = messages.filter(|it| it["target"]["name"] == *self.name);
        let program = programs.find_map(|it| Some(it["executable"].as_str()?.into()));
        program.with_context(|| format!("cargo did not build {}", self.name))
    }
}

/// The variables that keep names and lines in the program, where its profile would not. Any change
/// to a profile changes every linkage name, so there are no others.
fn overrides(unit: Option<&Value>) -> impl Iterator<Item = (String, &'static str)> {
    let profile = unit.map_or(&Value::Null, |it| &it["profile"]);
    let name = profile["name"]
        .as_str()
        .unwrap_or("release")
        .to_uppercase()
        .replace('-', "_");
    let is_split = profile["split_debuginfo"]
        .as_str()
        .is_some_and(|it| it != "off");
    let settings = [
        (
            "DEBUG",
            "1",
            profile["debuginfo"].as_u64().unwrap_or(0) == 0,
        ),
        ("STRIP", "false", profile["strip"]["resolved"].is_object()),
        ("SPLIT_DEBUGINFO", "off", is_split),
    ];
    let needed = settings.into_iter().filter(|it| it.2);
    needed.map(move |(key, value, _)| (format!("CARGO_PROFILE_{name}_{key}"), value))
}

/// Sets a variable to these flags, in a shell. Cargo splits `RUSTFLAGS` even within a path.
fn assignment(flags: &[String]) -> String {
    let is_plain = env::var_os(ENCODED).is_none() && !flags.iter().any(|it| it.contains(' '));
    let words = Vec::from_iter(flags.iter().map(|it| quoted(it)));
    match words.split_last().filter(|_| !is_plain) {
        Some((last, others)) => format!(
            r#"{ENCODED}="$(printf '%s\037' {})"{last}"#,
            others.join(" ")
        ),
        None => format!("RUSTFLAGS={}", quoted(&flags.join(" "))),
    }
}

fn output(command: &mut Command) -> Result<String> {
    let output = command.output().context("cannot run cargo")?;
    let said = String::from_utf8_lossy(&output.stderr);
    let errors = Vec::from_iter(said.lines().filter(|it| it.starts_with("error")));
    ensure!(
        output.status.success(),
        "cargo failed ({}) {}",
        output.status,
        errors.join("; ")
    );
    Ok(String::from_utf8_lossy(&output.stdout).into())
}
