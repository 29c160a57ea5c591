//! Describes the running kernel and its modules as mappings, the way perf does.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::ops::Range;

use crate::build_id;
use crate::model::{
    Event, FileOffset, KERNEL_DSO, Mapping, Mode, Origin, Pid, RuntimeAddr, Task, Tid, Timestamp,
};

/// More than any kernel's text. The true end is at the far end of /proc/kallsyms, which is slow to
/// read.
const KERNEL_SPAN: u64 = 256 << 20;

/// The kernel's mapping, and then each module's.
pub(crate) fn all() -> Vec<Event> {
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
            digest: None,
            inode: None,
            origin: Origin::Live,
        })
    };
    let notes = "/sys/kernel/notes";
    let Some((anchor, text)) = text_start() else {
        // kernel.kptr_restrict hides the addresses, but the upper half is still the kernel's.
        return vec![mapping(
            1 << 63,
            u64::MAX,
            1 << 63,
            KERNEL_DSO.into(),
            notes,
        )];
    };
    let listing = fs::read_to_string("/proc/modules").unwrap_or_default();
    let describe = |(range, module): (Range<u64>, _)| match module {
        None => mapping(
            range.start,
            range.end,
            text,
            format!("{KERNEL_DSO}{anchor}"),
            notes,
        ),
        Some(name) => {
            let notes = format!("/sys/module/{name}/notes/.note.gnu.build-id");
            mapping(range.start, range.end, 0, format!("[{name}]"), &notes)
        }
    };
    layout(text, &listing).into_iter().map(describe).collect()
}

/// Where the kernel is, and then each named module. The kernel's size is a guess and a module's
/// includes data that lies elsewhere, so each ends where the next begins: perf cannot search
/// mappings that overlap.
fn layout(text: u64, listing: &str) -> Vec<(Range<u64>, Option<&str>)> {
    let modules = listing
        .lines()
        .filter_map(module)
        .map(|(start, size, name)| (start, size, Some(name)));
    let parts: Vec<_> = [(text, KERNEL_SPAN, None)]
        .into_iter()
        .chain(modules)
        .collect();
    let place = |&(start, size, name): &(u64, u64, _)| {
        let later = parts
            .iter()
            .map(|part| part.0)
            .filter(|other| *other > start);
        (
            start..later.fold(start.saturating_add(size), u64::min),
            name,
        )
    };
    parts.iter().map(place).collect()
}

fn text_start() -> Option<(&'static str, u64)> {
    let lines = BufReader::new(File::open("/proc/kallsyms").ok()?).lines();
    find_anchor(lines.map_while(Result::ok))
}

/// The symbol from which places in the kernel are counted, and its address. Some arm64 kernels list
/// no `_text`. Where that is listed, it is never above `_stext`.
fn find_anchor(kallsyms: impl Iterator<Item = String>) -> Option<(&'static str, u64)> {
    let mut fallback = None;
    for line in kallsyms {
        let start = line.split(' ').next().and_then(address);
        if line.ends_with(" _text") {
            return Some(("_text", start?));
        } else if line.ends_with(" _stext") {
            fallback = Some(("_stext", start?));
        } else if fallback.is_some_and(|(_, stext)| start > Some(stext)) {
            break;
        }
    }
    fallback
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kernel_is_placed_by_text_or_else_by_stext() {
        let anchor = |listing: &str| find_anchor(listing.lines().map(String::from));
        let both = "0 A percpu\n1000 T _stext\n1000 T _text\n1010 t next";
        assert_eq!(anchor(both), Some(("_text", 0x1000)));
        let arm64 = "1000 T _stext\n1000 t first\n1010 t next";
        assert_eq!(anchor(arm64), Some(("_stext", 0x1000)));
        assert_eq!(anchor("0 T _stext\n0 t hidden"), None);
    }

    #[test]
    fn a_kernel_placed_just_below_its_modules_overlaps_none() {
        let listing =
            "late 4096 0 - Live 0xffffffffc0002000\nearly 65536 1 late, Live 0xffffffffc0000000\n";
        let expected = [
            (0xffff_ffff_bc00_0000..0xffff_ffff_c000_0000, None),
            (0xffff_ffff_c000_2000..0xffff_ffff_c000_3000, Some("late")),
            (0xffff_ffff_c000_0000..0xffff_ffff_c000_2000, Some("early")),
        ];
        assert_eq!(layout(0xffff_ffff_bc00_0000, listing), expected);
    }
}
