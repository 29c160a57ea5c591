//! `tracer::symbols` as it was released.

use std::fmt::{Debug, Display};
use std::fs::File;
use std::hash::Hash;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use iced_x86::Instruction;
use tracer::model::{
    Arch, Branch, BranchKind, BuildId, Event, FileOffset, Mapping, RuntimeAddr, Sample, Selection,
    Task, Vaddr,
};
use tracer::profile::Site;
use tracer::symbols::{
    Binary, BinaryId, Classified, Dwarf, DwarfReader, Frame, Mapped, Miss, Place, Refiner, Search,
    Segment, Space, SpaceVersion, Symbol, Symbolizer, arm64_branch, identify, names_file,
    open_regular, x86_kind,
};

fn free_functions() {
    let _: fn(u32) -> Option<(BranchKind, Option<i32>)> = arm64_branch;
    let _: fn(&Path) -> anyhow::Result<Option<BuildId>> = identify;
    let _: fn(&str, &str) -> bool = names_file;
    let _: fn(&Path) -> io::Result<File> = open_regular;
    let _: fn(&Instruction) -> Option<BranchKind> = x86_kind;
}

fn binary() {
    implements!(Binary: Debug);
    let _: fn(&Binary) -> BinaryId = Binary::id;
    let _: fn(&Binary) -> &str = Binary::name;
    let _: fn(&Binary) -> &str = Binary::short_name;
    let _: fn(&Binary) -> Option<BuildId> = Binary::build_id;
    let _: fn(&Binary) -> bool = Binary::has_file_offsets;
    let _: fn(&Binary) -> bool = Binary::is_kernel;
    let _: fn(&Binary) -> Result<Arch, Miss> = Binary::arch;
    let _: fn(&Binary) -> Result<&[Segment], Miss> = Binary::segments;
    let _: fn(&Binary, FileOffset) -> Result<Vaddr, Miss> = Binary::vaddr;
    let _: fn(&Binary, Vaddr) -> Result<FileOffset, Miss> = Binary::offset;
    let _: fn(&Binary, Range<FileOffset>) -> Result<Vec<u8>, Miss> = Binary::code;
    let _: fn(&Binary, FileOffset) -> Result<Rc<Symbol>, Miss> = Binary::symbol;
    let _: fn(&Binary, FileOffset) -> Result<Rc<Symbol>, Miss> = Binary::symbol_once;
    let _: fn(&Binary, FileOffset) -> Range<FileOffset> = Binary::stretch;
    let _: fn(&Binary) -> Box<dyn Iterator<Item = Rc<Symbol>> + '_> = Binary::symbols;
    let _: fn(&Binary, FileOffset) -> Vec<Frame> = Binary::frames;
    let _: fn(&Binary) -> Result<&Dwarf, Miss> = Binary::dwarf;
    let _: fn(&Binary, &str) -> Option<(Vaddr, Vec<u8>)> = Binary::section;
}

fn binary_id() {
    implements!(BinaryId: Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Send, Sync);
}

fn classified() {
    all_fields!(Classified {
        kind: BranchKind,
        shift: u8,
    });
    implements!(Classified: Clone, Copy, Debug, PartialEq, Eq, Send, Sync);
}

fn dwarf() {
    let _: fn(Dwarf) -> gimli::Dwarf<DwarfReader> = |it| it;
}

fn dwarf_reader() {
    let _: fn(DwarfReader) -> gimli::EndianRcSlice<gimli::LittleEndian> = |it| it;
}

fn frame() {
    all_fields!(Frame {
        function: Option<String>,
        file: Option<String>,
        line: Option<u32>,
    });
    implements!(Frame: Clone, Debug, Default, PartialEq, Eq, Hash, Send, Sync);
}

fn mapped() {
    implements!(Mapped: Clone, Debug, PartialEq, Eq);
    let _: fn(&Mapped) -> &Rc<Binary> = Mapped::binary;
    let _: fn(&Mapped) -> &str = Mapped::path;
    let _: fn(&Mapped, RuntimeAddr) -> Place = Mapped::place;
}

fn miss() {
    all_variants!(Miss {
        Foreign,
        Unmapped,
        NoFile,
        WrongBuild,
        BadFile,
        Restricted,
        OutsideSegments,
        NoSymbol,
        NoDebugInfo,
        NoCode,
    });
    implements!(Miss:
        Clone, Copy, Debug, PartialEq, Eq, Hash, Display, std::error::Error, Send, Sync,
    );
}

fn place() {
    all_fields!(Place {
        binary: BinaryId,
        offset: FileOffset,
    });
    implements!(Place: Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Send, Sync);
    implements!(Site: From<Place>);
}

fn refiner() {
    let _: fn(Symbolizer, Selection) -> Refiner = Refiner::new;
    let _: fn(Refiner) -> Refiner = Refiner::deferring_kinds;
    let _: fn(&Refiner) -> &Symbolizer = Refiner::symbolizer;
    let _: fn(&mut Refiner) -> &mut Symbolizer = Refiner::symbolizer_mut;
    let _: fn(Refiner) -> Symbolizer = Refiner::into_symbolizer;
    let _: fn(&mut Refiner, &mut Event) -> bool = Refiner::refine;
    let _: fn(&mut Refiner, &Mapping) -> Vec<Range<RuntimeAddr>> = Refiner::selected_ranges;
    let _: fn(&Refiner) -> Vec<String> = Refiner::unmatched_names;
}

fn search() {
    all_fields!(Search {
        symfs: Option<PathBuf>,
        build_id_cache: Option<PathBuf>,
        files: Vec<PathBuf>,
    });
    implements!(Search: Clone, Debug, Default, Send, Sync);
}

fn segment() {
    all_fields!(Segment {
        vaddr: Vaddr,
        offset: FileOffset,
        size: u64,
        memory_size: u64,
        executable: bool,
    });
    implements!(Segment: Clone, Copy, Debug, PartialEq, Eq, Send, Sync);
}

fn space<'a>() {
    implements!(Space<'a>: Debug);
    let _: fn(&Space<'a>) -> SpaceVersion = Space::version;
    let _: fn(&Space<'a>, RuntimeAddr) -> Result<&'a Mapped, Miss> = Space::mapping;
    let _: fn(&Space<'a>, RuntimeAddr) -> Result<&'a Mapped, Miss> = Space::mapping_of_ip;
    let _: fn(&Space<'a>, RuntimeAddr) -> Result<Place, Miss> = Space::locate;
    let _: fn(&Space<'a>, RuntimeAddr) -> Result<(Range<RuntimeAddr>, &'a Mapped), Miss> =
        Space::extent;
    let _: fn(&Space<'a>, RuntimeAddr) -> Result<Place, Miss> = Space::locate_ip;
    fn frames<'a>(
        this: &Space<'a>,
        sample: &Sample,
    ) -> impl Iterator<Item = (RuntimeAddr, RuntimeAddr)> {
        Space::frames(this, sample)
    }
    fn call_stack<'a>(
        this: &Space<'a>,
        sample: &Sample,
    ) -> impl Iterator<Item = (RuntimeAddr, Result<Place, Miss>)> {
        Space::call_stack(this, sample)
    }
}

fn space_version() {
    implements!(SpaceVersion: Clone, Copy, Debug, PartialEq, Eq, Hash, Send, Sync);
}

fn symbol() {
    all_fields!(Symbol {
        name: String,
        linkage_name: String,
        range: Range<FileOffset>,
    });
    implements!(Symbol: Clone, Debug, PartialEq, Eq, Send, Sync);
    let _: fn(&Symbol) -> String = Symbol::signature;
    let _: fn(&Symbol, &str) -> bool = Symbol::is_called;
}

fn symbolizer() {
    let _: fn(Search) -> Symbolizer = Symbolizer::new;
    let _: fn(&mut Symbolizer) = Symbolizer::start_recording;
    let _: fn(&mut Symbolizer, &Event) = Symbolizer::observe;
    let _: for<'s> fn(&'s Symbolizer, &Sample) -> Space<'s> = Symbolizer::space;
    let _: fn(&Symbolizer, Task) -> Option<&str> = Symbolizer::comm;
    let _: fn(&Symbolizer, BinaryId) -> &Rc<Binary> = Symbolizer::binary;
    let _: fn(&Symbolizer, Place, &Branch) -> Option<Classified> = Symbolizer::classify;
    let _: fn(&Symbolizer) -> Vec<String> = Symbolizer::take_notices;
    fn binaries(this: &Symbolizer) -> impl Iterator<Item = &Rc<Binary>> {
        Symbolizer::binaries(this)
    }
}
