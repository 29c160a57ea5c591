//! Describes the running kernel and its modules as mappings, the way perf does.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};

use super::build_id;
use crate::model::{
    Event, FileOffset, KERNEL_DSO, Mapping, Mode, Origin, Pid, RuntimeAddr, Task, Tid, Timestamp,
};

/// More than any kernel's text. The true end is at the far end of /proc/kallsyms, which is slow to
/// read, and modules are mapped over this in any case.
const KERNEL_SPAN: u64 = 256 << 20;

/// The kernel's mapping, and then each module's.
pub fn all() -> Vec<Event> {
    let mapping = |start: u64, end, offset, path: String, notes: &str| {
        Event::Mapping(Mapping {
            time: Timestamp(0),
            task: Task {
                pid: Pid::KERNEL,
                tid: Tid(0),
            },
            mode: Mode::Kernel,
            range: RuntimeAddr(start)..RuntimeAddr(end),
            offset: FileOffset(offset),
            executable: true,
            path: path.into(),
            build_id: build_id::in_notes_file(notes),
            inode: None,
            origin: Origin::Live,
        })
    };
    let notes = "/sys/kernel/notes";
    let Some(text) = text_start() else {
        // kernel.kptr_restrict hides the addresses, but the upper half is still the kernel's.
        return vec![mapping(
            1 << 63,
            u64::MAX,
            1 << 63,
            KERNEL_DSO.into(),
            notes,
        )];
    };
    let end = text.saturating_add(KERNEL_SPAN);
    let mut events = vec![mapping(
        text,
        end,
        text,
        format!("{KERNEL_DSO}_text"),
        notes,
    )];

    let listing = fs::read_to_string("/proc/modules").unwrap_or_default();
    let mut modules: Vec<_> = listing.lines().filter_map(module).collect();
    // The size includes data that lies elsewhere, so each module must be mapped over the one below.
    modules.sort_unstable();
    events.extend(modules.into_iter().map(|(start, size, name)| {
        let notes = format!("/sys/module/{name}/notes/.note.gnu.build-id");
        mapping(
            start,
            start.saturating_add(size),
            0,
            format!("[{name}]"),
            &notes,
        )
    }));
    events
}

fn text_start() -> Option<u64> {
    let mut lines = BufReader::new(File::open("/proc/kallsyms").ok()?)
        .lines()
        .map_while(Result::ok);
    address(
        lines
            .find(|line| line.ends_with(" _text"))?
            .split(' ')
            .next()?,
    )
}

/// Reads `name size users dependents state address`.
fn module(line: &str) -> Option<(u64, u64, &str)> {
    let fields: Vec<_> = line.split(' ').collect();
    Some((
        address(fields.get(5)?)?,
        fields.get(1)?.parse().ok()?,
        fields[0],
    ))
}

fn address(text: &str) -> Option<u64> {
    u64::from_str_radix(text.trim_start_matches("0x"), 16)
        .ok()
        .filter(|address| *address != 0)
}
