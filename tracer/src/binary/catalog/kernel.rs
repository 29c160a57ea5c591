//! Symbols of the kernel and its modules, from `kallsyms`.
//!
//! A place in the kernel is its distance from an anchor symbol, and one in a module its distance
//! from the module's start, so neither changes from boot to boot.

use std::fs;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};

use super::reference::Description;
use crate::binary::find::search::Finder;
use crate::binary::symbols::kallsyms::{MAX_KALLSYMS, image_symbols, lone_symbol, module_name};
use crate::binary::symbols::table::SymbolTable;
use crate::binary::{BinaryKind, Miss, files};
use crate::build_id;
use crate::model::{BPF_PREFIX, BuildId, KALLSYMS, Mapping};
use crate::pmu::shows_kernel_addresses;

/// The symbols of the kernel or a module whose ELF file was not found. `live` is its mapping in a
/// live capture. If there are none, a notice says why.
pub(crate) fn symbols(
    binary: &Description,
    live: Option<&Mapping>,
    finder: &Finder,
) -> Result<SymbolTable, Miss> {
    let table = match binary.kind {
        BinaryKind::Module => module_symbols(binary, live, finder),
        _ if live.is_some() => image_symbols(KALLSYMS.as_ref(), binary.anchor.as_deref()),
        _ => recorded_kernel_symbols(binary, finder),
    };
    table.inspect_err(|&miss| {
        let why = explain(miss, binary, live.is_some());
        finder
            .notices
            .tell_missing(format!("no symbols for {}: {why}", binary.name));
    })
}

/// The symbol that the kernel's places count from. A store's rows may not say when that is
/// `_stext`, but the list of symbols that was saved with them then has no `_text`.
pub(crate) fn anchor_of<'a>(kernel: &'a Description, finder: &Finder) -> Option<&'a str> {
    let anchor = kernel.anchor.as_deref()?;
    let lacks_text = || {
        let id = kernel.build_id?;
        let mut lists = finder.cached(&id, "kallsyms");
        let list = lists.find_map(|path| files::open(&path).ok())?;
        let lines = BufReader::new(list.take(MAX_KALLSYMS)).lines();
        let at_start = |line: &String| line.starts_with("0000000000000000 ");
        let first = Vec::from_iter(lines.map_while(Result::ok).take_while(at_start));
        let has = |name| first.iter().any(|line| line.ends_with(name));
        Some(has(" _stext") && !has(" _text"))
    };
    match anchor == "_text" && lacks_text() == Some(true) {
        true => Some("_stext"),
        false => Some(anchor),
    }
}

fn recorded_kernel_symbols(kernel: &Description, finder: &Finder) -> Result<SymbolTable, Miss> {
    let anchor = anchor_of(kernel, finder).ok_or(Miss::Restricted)?;
    let id = kernel.build_id.ok_or(Miss::NoFile)?;
    let cached = finder.cached(&id, "kallsyms").find(|path| path.exists());
    let cached = cached.ok_or(Miss::NoFile);
    match cached.and_then(|path| image_symbols(&path, Some(anchor))) {
        Err(_) if is_running(&id) => image_symbols(KALLSYMS.as_ref(), Some(anchor)),
        table => table,
    }
}

fn module_symbols(
    module: &Description,
    live: Option<&Mapping>,
    finder: &Finder,
) -> Result<SymbolTable, Miss> {
    let name = module_name(&module.name);
    if name.starts_with(BPF_PREFIX) && module.build_id.is_none() {
        return lone_symbol(&name);
    }
    let base = live.map(|mapping| mapping.range.start.0);
    let base = base.or_else(|| module_base(&name, &module.build_id?));
    finder
        .modules
        .take_symbols(&name, base.ok_or(Miss::NoFile)?)
}

/// Says why the kernel or a module has no symbols, and what would give it some.
fn explain(miss: Miss, binary: &Description, is_live: bool) -> String {
    let is_module = binary.kind == BinaryKind::Module;
    let is_other_kernel =
        !is_live && !is_module && binary.build_id.is_some_and(|id| !is_running(&id));
    match (miss, binary.build_id) {
        _ if !is_live && !is_module && binary.anchor.is_none() => format!(
            "the recording {}does not say where the kernel was loaded; record again as root, with \
             kernel.kptr_restrict below 2",
            if is_other_kernel { "is of another kernel than the running one, and " } else { "" }
        ),
        (_, Some(id)) if is_other_kernel => format!(
            "the recording is of another kernel than the running one; put the vmlinux with build \
             ID {id} in a folder for --symfs, or unpack its `perf archive` in the build-ID cache"
        ),
        (Miss::NoFile, Some(id)) if !is_live && is_module => format!(
            "the recorded module is not loaded here; put the uncompressed .ko with build ID {id} \
             in a folder for --symfs"
        ),
        (Miss::NoFile, None) if !is_live => {
            "the recording has no build ID for it, so it may be of another kernel than the running one".into()
        }
        (Miss::NoFile, _) => format!("{KALLSYMS} cannot be read"),
        (Miss::Restricted, _) if nix::unistd::geteuid().is_root() => {
            "its addresses are hidden; seeing them needs CAP_SYSLOG, and kernel.kptr_restrict below 2".into()
        }
        (Miss::Restricted, _) => "its addresses are hidden; run as root, or lower kernel.kptr_restrict".into(),
        _ => "kallsyms does not list them".into(),
    }
}

/// The running kernel's list of symbols, unless it hides their addresses from this process.
pub(crate) fn visible_kallsyms() -> Option<fs::File> {
    shows_kernel_addresses().then(|| files::open(KALLSYMS.as_ref()).ok())?
}

/// Writes the kernel's functions with their distances from the first of them, which is its anchor.
pub(crate) fn write_relative(list: impl Read, copy: impl Write) -> io::Result<()> {
    let (mut copy, mut base) = (BufWriter::new(copy), None);
    for line in BufReader::new(list).lines() {
        let line = line?;
        // A module's symbols have a fourth field.
        if let [address, kind @ ("T" | "t" | "W" | "w"), name] =
            Vec::from_iter(line.split_ascii_whitespace())[..]
            && let Ok(address) = u64::from_str_radix(address, 16)
            && let Some(distance) = address.checked_sub(*base.get_or_insert(address))
        {
            writeln!(copy, "{distance:016x} {kind} {name}")?;
        }
    }
    copy.flush()
}

/// Whether the running kernel is this build.
fn is_running(id: &BuildId) -> bool {
    notes_match("/sys/kernel/notes", id)
}

/// Where this build of a module is loaded, if it is.
fn module_base(name: &str, id: &BuildId) -> Option<u64> {
    let modules = fs::read_to_string("/proc/modules").ok()?;
    let line = modules
        .lines()
        .find(|line| line.split(' ').next() == Some(name))?;
    let base = u64::from_str_radix(line.split(' ').nth(5)?.strip_prefix("0x")?, 16).ok()?;
    notes_match(&format!("/sys/module/{name}/notes/.note.gnu.build-id"), id).then_some(base)
}

fn notes_match(path: &str, id: &BuildId) -> bool {
    build_id::in_notes_file(path).is_some_and(|own| own.matches(id))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::binary::{BinaryRef, Catalog, Search};
    use crate::model::FileOffset;

    #[test]
    fn a_relative_list_hides_where_the_kernel_is() {
        let list = "0000000000001000 A percpu\nffffffff9a000000 T _text\nffffffff9a000040 t f\n\
                    ffffffff9b000000 D data\nffffffffc0001000 t g\t[module]\n";
        let mut copy = Vec::new();
        write_relative(list.as_bytes(), &mut copy).unwrap();
        assert_eq!(copy, b"0000000000000000 T _text\n0000000000000040 t f\n");
    }

    #[test]
    fn a_stored_kernel_without_text_keeps_its_anchor_and_its_names() {
        let cache = tempfile::tempdir().unwrap();
        let folder = cache.path().join(".build-id/ab/cd");
        fs::create_dir_all(&folder).unwrap();
        let list = "ffff800080010000 t first\nffff800080010000 T _stext\nffff800080010040 t f\n";
        let copy = fs::File::create(folder.join("kallsyms")).unwrap();
        write_relative(list.as_bytes(), copy).unwrap();
        // A store can have either of these paths for such a kernel.
        for path in ["[kernel.kallsyms]_stext", "[kernel.kallsyms]"] {
            let mut catalog = Catalog::new(Search {
                build_id_cache: Some(cache.path().into()),
                ..Search::default()
            });
            let id = catalog.adopt(&BinaryRef::stored(path, Some("abcd")));
            let kernel = catalog.get(id);
            assert_eq!(kernel.symbol(FileOffset(0x44)).unwrap().name, "f");
            assert_eq!(kernel.stored_path(), path);
        }
    }
}
