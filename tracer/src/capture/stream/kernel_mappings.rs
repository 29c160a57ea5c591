//! Describes the running kernel, its modules and its BPF programs as mappings, the way perf does.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::path::{Path, PathBuf};

use crate::build_id;
use crate::model::{
    BPF_PREFIX, Event, FileOffset, KALLSYMS, KERNEL_DSO, Mapping, Mode, Origin, Pid, RuntimeAddr,
    Sample, Task, Tid, Timestamp,
};

/// More than any kernel's text. The true end is at the far end of [`KALLSYMS`], which is slow to read.
const KERNEL_SPAN: u64 = 256 << 20;
/// No size is listed for a BPF function, so it reaches to the next symbol, but no further than this.
const BPF_SPAN: u64 = 128 << 10;
/// The nanoseconds between two readings of all symbols grow from the first of these to the second.
const PAUSES: [u64; 2] = [4_000_000_000, 256_000_000_000];

/// The code that has been described. BPF programs, and modules that are loaded later, are looked for
/// only once a sample has an address outside the kernel and its known modules.
pub(super) struct KernelMappings {
    /// The end and the path of each mapping, by its start.
    known: BTreeMap<RuntimeAddr, (RuntimeAddr, PathBuf)>,
    next_search: Timestamp,
    pause: u64,
}

impl KernelMappings {
    /// Adds the kernel's mapping, and then each module's, to `events`.
    pub(super) fn new(events: &mut Vec<Event>) -> Self {
        let mut mappings = Self {
            known: BTreeMap::new(),
            next_search: Timestamp(0),
            pause: PAUSES[0],
        };
        mappings.add(kernel_and_modules(), Timestamp(0), events);
        mappings
    }

    /// Adds to `events` the mappings that `sample` may need.
    pub(super) fn complete(&mut self, sample: &Sample, events: &mut Vec<Event>) {
        let Some(time) = sample.time.filter(|&it| it >= self.next_search) else {
            return;
        };
        let is_lasting = |addr: RuntimeAddr| {
            let before = self.known.range(..=addr).next_back();
            before.is_some_and(|(_, (end, path))| addr < *end && !is_bpf(path))
        };
        let targets = sample.branches.iter().map(|it| it.to);
        let mut addresses = targets
            .chain(sample.ip)
            .chain(sample.call_chain.iter().copied());
        if sample.mode == Some(Mode::Kernel)
            && addresses.any(|it| it.in_kernel_half() && !is_lasting(it))
        {
            self.next_search = Timestamp(time.0 + self.pause);
            self.pause = (4 * self.pause).min(PAUSES[1]);
            let symbols = fs::read_to_string(KALLSYMS).unwrap_or_default();
            let functions = bpf_functions(&symbols).into_iter();
            let functions =
                functions.map(|(range, name)| mapping(range, 0, format!("[{name}]"), None));
            let all = kernel_and_modules().into_iter().chain(functions);
            self.add(all, Timestamp(time.0 - 1), events);
        }
    }

    fn add(
        &mut self,
        all: impl IntoIterator<Item = Mapping>,
        time: Timestamp,
        events: &mut Vec<Event>,
    ) {
        let old = std::mem::take(&mut self.known);
        for mapping in all {
            let (start, rest) = (
                mapping.range.start,
                (mapping.range.end, mapping.path.clone()),
            );
            if old.get(&start).is_none_or(|it| it.1 != rest.1) {
                events.push(Event::Mapping(Mapping { time, ..mapping }));
            }
            self.known.insert(start, rest);
        }
    }
}

fn is_bpf(path: &Path) -> bool {
    let name = path.to_str().and_then(|it| it.strip_prefix('['));
    name.is_some_and(|it| it.starts_with(BPF_PREFIX))
}

fn mapping(range: Range<u64>, offset: u64, path: String, notes: Option<&str>) -> Mapping {
    Mapping {
        time: Timestamp(0),
        task: Task {
            pid: Pid::KERNEL,
            tid: Tid(0),
        },
        mode: Mode::Kernel,
        range: RuntimeAddr(range.start)..RuntimeAddr(range.end),
        offset: FileOffset(offset),
        executable: true,
        path: path.into(),
        build_id: notes.and_then(build_id::in_notes_file),
        digest: None,
        inode: None,
        origin: Origin::Live,
    }
}

fn kernel_and_modules() -> Vec<Mapping> {
    let notes = Some("/sys/kernel/notes");
    let Some((anchor, text)) = text_start() else {
        // kernel.kptr_restrict hides the addresses, but the upper half is still the kernel's.
        return vec![mapping(
            1 << 63..u64::MAX,
            1 << 63,
            KERNEL_DSO.into(),
            notes,
        )];
    };
    let listing = fs::read_to_string("/proc/modules").unwrap_or_default();
    let describe = |(range, module)| match module {
        None => mapping(range, text, format!("{KERNEL_DSO}{anchor}"), notes),
        Some(name) => {
            let notes = format!("/sys/module/{name}/notes/.note.gnu.build-id");
            mapping(range, 0, format!("[{name}]"), Some(&notes))
        }
    };
    layout(text, &listing).into_iter().map(describe).collect()
}

/// The BPF programs, their functions and their trampolines, in a list of symbols.
fn bpf_functions(kallsyms: &str) -> Vec<(Range<u64>, &str)> {
    // Only the symbols outside the kernel proper have a tab, before the name of their module.
    let outside = kallsyms.lines().filter_map(|line| {
        let (symbol, module) = line.split_once('\t')?;
        let (start, name) = symbol.split_once(' ')?;
        Some((address(start)?, (name.split_once(' ')?.1, module)))
    });
    let symbols = BTreeMap::from_iter(outside);
    let next_starts = symbols.keys().skip(1).chain([&u64::MAX]);
    let functions = symbols
        .iter()
        .zip(next_starts)
        .filter(|((_, it), _)| it.1 == "[bpf]");
    functions
        .map(|((&start, it), &next)| (start..next.min(start.saturating_add(BPF_SPAN)), it.0))
        .collect()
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
    let lines = BufReader::new(File::open(KALLSYMS).ok()?).lines();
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
    fn a_bpf_function_ends_at_the_next_symbol_of_any_kind() {
        let listing = "1000 T _text\n9100 t probe\t[driver]\n900000 t bpf_prog_2_b\t[bpf]\n9000 t bpf_prog_1_a\t[bpf]";
        let expected = [
            (0x9000..0x9100, "bpf_prog_1_a"),
            (0x90_0000..0x92_0000, "bpf_prog_2_b"),
        ];
        assert_eq!(bpf_functions(listing), expected);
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
