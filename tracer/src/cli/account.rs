//! Looks a user up with the host's own tools.
//!
//! The packaged tracer is linked statically, so it cannot load the plugins through which the C
//! library asks a directory such as LDAP. `getent` and `id` can.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::process::Command;

use nix::unistd::{Gid, Uid};

/// A user's entry in the host's user database.
#[derive(Clone, Debug)]
pub(super) struct Account {
    pub name: OsString,
    pub home: PathBuf,
    pub groups: Vec<Gid>,
}

impl Account {
    pub(super) fn of(uid: Uid) -> Option<Self> {
        let entry = ask("getent", ["passwd".into(), uid.to_string().into()])?;
        let mut fields = entry.split(|byte| *byte == b':');
        let (name, home) = (fields.next()?, fields.nth(4)?);
        let [name, home] = [name, home].map(|field| OsString::from_vec(field.into()));
        let groups = ask("id", ["-G".into(), name.clone()]).unwrap_or_default();
        let groups = str::from_utf8(&groups).ok()?.split_whitespace();
        Some(Self {
            name,
            home: home.into(),
            groups: groups.flat_map(str::parse).map(Gid::from_raw).collect(),
        })
    }
}

/// What a program of the system prints, if it succeeds. It runs as root, so the system's folders
/// come before any that the user has put on `PATH`.
fn ask(program: &str, arguments: [OsString; 2]) -> Option<Vec<u8>> {
    let mut path = OsString::from("/usr/bin:/bin");
    if let Some(inherited) = std::env::var_os("PATH").filter(|it| !it.is_empty()) {
        path.extend([":".into(), inherited]);
    }
    let output = Command::new(program)
        .args(arguments)
        .env("PATH", path)
        .output()
        .ok()?;
    output.status.success().then_some(output.stdout)
}
