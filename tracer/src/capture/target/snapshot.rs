//! Describes processes that already run, from /proc, as the events that would have made them.

use std::ffi::OsStr;
use std::fmt::Display;
use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;

use anyhow::Context;

use crate::model::{
    Event, FileOffset, Inode, Mapping, Mode, Origin, Pid, RuntimeAddr, Task, TaskName, Tid,
    Timestamp,
};

/// One field of `/proc/TASK/status`.
pub(crate) fn status_field(task: impl Display, name: &str) -> Option<String> {
    let status = fs::read(format!("/proc/{task}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    status
        .lines()
        .find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim().into()))
}

/// A set of signals or capabilities in this process's own status.
pub(crate) fn status_mask(name: &str) -> anyhow::Result<u64> {
    let digits =
        status_field("self", name).context("cannot read /proc/self/status: mount /proc")?;
    Ok(u64::from_str_radix(&digits, 16)?)
}

/// A process's threads.
pub(crate) fn threads(pid: Pid) -> impl Iterator<Item = Tid> {
    numbered_entries(&format!("/proc/{pid}/task")).map(Tid)
}

/// The names of a process's threads.
pub(crate) fn thread_names(pid: Pid) -> impl Iterator<Item = (Tid, String)> {
    threads(pid).filter_map(move |tid| {
        let name = fs::read(format!("/proc/{pid}/task/{tid}/comm")).ok()?;
        Some((
            tid,
            String::from_utf8_lossy(name.strip_suffix(b"\n")?).into_owned(),
        ))
    })
}

/// Every process that /proc shows.
pub(crate) fn all_processes() -> Vec<Pid> {
    numbered_entries("/proc").map(Pid).collect()
}

fn numbered_entries(folder: &str) -> impl Iterator<Item = i32> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// Adds a process's threads and code mappings to `events`. Fails only where access is denied: a
/// process that has ended just has nothing to add.
pub(crate) fn describe(pid: Pid, time: Timestamp, events: &mut Vec<Event>) -> io::Result<()> {
    let mut tasks = Vec::new();
    for (tid, name) in thread_names(pid) {
        let task = Task { pid, tid };
        events.push(Event::Name(TaskName {
            time,
            task,
            name,
            by_exec: false,
        }));
        tasks.push(task);
    }
    // The first thread may have exited, and then shows no mappings.
    for task in tasks {
        match fs::read(format!("/proc/{pid}/task/{}/maps", task.tid)) {
            Ok(maps) if !maps.is_empty() => {
                let lines = maps.split(|byte| *byte == b'\n');
                events.extend(
                    lines
                        .filter_map(|line| code_mapping(line, task, time))
                        .map(Event::Mapping),
                );
                break;
            }
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return Err(error),
            _ => {}
        }
    }
    Ok(())
}

/// Reads `start-end perms offset major:minor inode path`, whose path need not be UTF-8.
fn code_mapping(line: &[u8], task: Task, time: Timestamp) -> Option<Mapping> {
    let mut fields = line.splitn(6, |byte| *byte == b' ');
    let mut text = || str::from_utf8(fields.next()?).ok();
    let hex = |digits| u64::from_str_radix(digits, 16).ok();
    let (start, end) = text()?.split_once('-')?;
    text().filter(|permissions| permissions.contains('x'))?;
    let offset = FileOffset(hex(text()?)?);
    let (major, minor) = text()?.split_once(':')?;
    let number = text()?.parse().ok()?;
    let inode = Inode {
        major: hex(major)? as u32,
        minor: hex(minor)? as u32,
        number,
        generation: 0,
    };
    let path = match fields.next().unwrap_or_default().trim_ascii_start() {
        path if path.is_empty() || path.starts_with(b"[anon:") => b"//anon",
        path => path,
    };
    Some(Mapping {
        time,
        task,
        mode: Mode::User,
        range: RuntimeAddr(hex(start)?)..RuntimeAddr(hex(end)?),
        offset,
        executable: true,
        path: OsStr::from_bytes(path).into(),
        build_id: None,
        digest: None,
        inode: (number != 0).then_some(inode),
        origin: Origin::Live,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn path_of(line: &[u8]) -> Option<Vec<u8>> {
        let mapping = code_mapping(line, Task::default(), Timestamp(0))?;
        Some(mapping.path.as_os_str().as_bytes().to_vec())
    }

    #[test]
    fn a_path_keeps_its_spaces_and_stray_bytes() {
        let line = b"400000-401000 r-xp 00001000 fe:00 42          /opt/my app/caf\xe9";
        assert_eq!(path_of(line).unwrap(), b"/opt/my app/caf\xe9");
    }

    #[test]
    fn only_code_counts_and_nameless_code_has_perfs_name() {
        assert_eq!(
            path_of(b"400000-401000 rw-p 00000000 fe:00 42   /data"),
            None
        );
        assert_eq!(
            path_of(b"400000-401000 rwxp 00000000 00:00 0 ").unwrap(),
            b"//anon"
        );
    }
}
