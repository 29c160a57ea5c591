//! pprof's gzipped protocol buffer, which fleet profilers accept too.
//!
//! Processes with different load addresses are merged, so runtime addresses cannot be used. Each code segment is a mapping at the
//! address that it was linked at, and locations are the addresses that objdump shows.
//!
//! Where a file is missing, its locations are file offsets. Each event has two values: its samples,
//! and its nanoseconds or count. The label `comm` holds the thread's name.

mod proto;
mod span;

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use foldhash::HashMap;
use prost::Message;

use super::GivenBinary;
use crate::analysis::StackNamer;
use crate::binary::{BinaryId, Frame, InlineStacks, Segment};
use crate::model::{Printable, Unit};
use crate::process::Place;
use crate::profile::{Profile, Site, Stack, Totals};
pub(crate) use span::Span;

/// Writes every stack with its thread's name, and the `span` in which they were sampled. pprof's
/// main binary is `main`, or else the first program that was mapped and has samples.
pub(crate) fn write(
    profile: &Profile,
    namer: &mut StackNamer,
    main: Option<&GivenBinary>,
    span: Span,
    out: &mut impl Write,
) -> io::Result<()> {
    let symbolizer = namer.symbolizer();
    let mut builder = Builder::default();
    builder.message.time_nanos = signed(span.start.unwrap_or_default().as_nanos());
    builder.message.duration_nanos = signed(span.duration.as_nanos());
    builder.string("");
    builder.add_types(&profile.totals);
    for stack in &profile.stacks {
        builder.add_stack(stack, namer);
    }
    let binaries = HashMap::from_iter(builder.mappings.iter().map(|(key, &id)| (id, key.0)));
    builder.message.mapping.sort_by_key(|mapping| {
        let binary = symbolizer.binary(binaries[&mapping.id]);
        let is_main = main.is_some_and(|main| main.is(binary));
        let is_library = binary.name().starts_with('[') || binary.short_name().contains(".so");
        (!is_main, binary.is_kernel(), is_library, binary.id())
    });
    let mut packer = GzEncoder::new(out, Compression::default());
    packer.write_all(&builder.message.encode_to_vec())?;
    packer.try_finish()
}

/// The message being built, and the ID of each string, mapping, location and function in it.
#[derive(Default)]
struct Builder<'a> {
    message: proto::Profile,
    strings: HashMap<String, i64>,
    /// The key is a binary and the file offset of one of its segments.
    mappings: HashMap<(BinaryId, u64), u64>,
    locations: HashMap<Site, u64>,
    /// The key is the string IDs of a function's name and of its source file, and its first line.
    functions: HashMap<(i64, i64, i64), u64>,
    inline_stacks: HashMap<BinaryId, InlineStacks<'a>>,
}

impl<'a> Builder<'a> {
    /// pprof prints names as they are, so they are made safe for a terminal here.
    fn string(&mut self, text: &str) -> i64 {
        let table = &mut self.message.string_table;
        *self.strings.entry(text.into()).or_insert_with(|| {
            table.push(Printable(text).to_string());
            table.len() as i64 - 1
        })
    }

    /// Two values for each event: its samples, and the time or count that they stand for.
    fn add_types(&mut self, totals: &Totals) {
        for event in &totals.events {
            let name = event.info.name.as_str();
            let is_clock = Unit::of(&event.info) == Unit::Nanoseconds;
            // A recording without periods gives 1 for each sample, which is not nanoseconds.
            let is_time = is_clock && event.weight.period > event.weight.samples;
            let unit = if is_time { "nanoseconds" } else { "count" };
            let (samples, name) = match totals.events.len() {
                1 => ("samples".into(), if is_time { "cpu" } else { name }),
                _ => (format!("{name}_samples"), name),
            };
            let [samples, amount] =
                [(&*samples, "count"), (name, unit)].map(|(name, unit)| proto::ValueType {
                    name: self.string(name),
                    unit: self.string(unit),
                });
            self.message.sample_type.extend([samples, amount]);
            if self.message.period_type.is_none() {
                self.message.period_type = Some(amount);
                self.message.period = signed(event.weight.period / event.weight.samples.max(1));
                self.message.default_sample_type = amount.name;
            }
        }
    }

    fn add_stack(&mut self, stack: &Stack, namer: &StackNamer<'a>) {
        let mut value = vec![0; self.message.sample_type.len()];
        value[2 * stack.event] = signed(stack.weight.samples);
        value[2 * stack.event + 1] = signed(stack.weight.period);
        let label = Vec::from_iter(stack.comm.as_deref().map(|comm| proto::Label {
            key: self.string("comm"),
            text: self.string(comm),
        }));
        let location_id = Vec::from_iter(stack.frames.iter().map(|&it| self.location(it, namer)));
        self.message.sample.push(proto::Sample {
            location_id,
            value,
            label,
        });
    }

    fn location(&mut self, site: Site, namer: &StackNamer<'a>) -> u64 {
        if let Some(&id) = self.locations.get(&site) {
            return id;
        }
        let (mapping_id, address) = match site {
            Site::Code(binary, offset) => self.map(Place { binary, offset }, namer),
            Site::CUT => (0, 0),
            Site::Unmapped(addr) | Site::Guest(addr) | Site::Hypervisor(addr) => (0, addr.0),
        };
        let frames = namer.frames(site);
        if let Some(index) = mapping_id.checked_sub(1) {
            // These flags tell pprof what it need not look up in the binary itself.
            let mapping = &mut self.message.mapping[index as usize];
            let has_lines = frames.iter().any(|frame| frame.line.is_some());
            mapping.has_functions |= !frames.is_empty();
            mapping.has_filenames |= has_lines;
            mapping.has_line_numbers |= has_lines;
            mapping.has_inline_frames |= has_lines;
        }
        let start_lines = self.start_lines(site, &frames, namer);
        let lines = frames.iter().zip(start_lines);
        let line = lines.map(|(it, start)| self.line(it, start)).collect();
        let id = self.locations.len() as u64 + 1;
        self.locations.insert(site, id);
        self.message.location.push(proto::Location {
            id,
            mapping_id,
            address,
            line,
        });
        id
    }

    /// The ID of the mapping that holds a place, and the place's address. If the binary's file is
    /// missing, the file offset serves as the address.
    fn map(&mut self, Place { binary, offset }: Place, namer: &StackNamer) -> (u64, u64) {
        let binary = namer.symbolizer().binary(binary);
        let holds = |vaddr: u64, it: &Segment| vaddr.wrapping_sub(it.vaddr.0) < it.size;
        let linked = binary.vaddr(offset).ok().and_then(|vaddr| {
            let segments = binary.segments().ok()?;
            let segment = segments.iter().find(|it| holds(vaddr.0, it))?;
            Some((vaddr.0, segment.vaddr.0, segment.offset.0, segment.size))
        });
        let (address, start, file_offset, size) = linked.unwrap_or((offset.0, 0, 0, 0));
        let next = self.mappings.len() as u64 + 1;
        let id = *(self.mappings.entry((binary.id(), file_offset))).or_insert(next);
        if id == next {
            let build_id = binary.build_id().map(|id| id.to_string());
            let mapping = proto::Mapping {
                id,
                memory_start: start,
                memory_limit: start.saturating_add(size),
                file_offset,
                filename: self.string(binary.name()),
                build_id: self.string(&build_id.unwrap_or_default()),
                ..proto::Mapping::default()
            };
            self.message.mapping.push(mapping);
        }
        let limit = &mut self.message.mapping[id as usize - 1].memory_limit;
        *limit = address.saturating_add(1).max(*limit);
        (id, address)
    }

    /// The first line of each frame's function. Go's compiler counts a call's line from there.
    fn start_lines(
        &mut self,
        site: Site,
        frames: &[Frame],
        namer: &StackNamer<'a>,
    ) -> Vec<Option<u32>> {
        let mut lines = vec![None; frames.len()];
        let has_lines = frames.iter().any(|frame| frame.line.is_some());
        let Some(place) = site.place().filter(|_| has_lines) else {
            return lines;
        };
        let binary = namer.symbolizer().binary(place.binary);
        let stacks = self.inline_stacks.entry(place.binary);
        let stacks = stacks.or_insert_with(|| InlineStacks::new(binary));
        let declared = stacks.at(place.offset);
        if declared.len() == frames.len() {
            lines = declared.iter().map(|frame| frame.start_line).collect();
        }
        // Older versions of Go declare no line, but put a function's first instruction on it.
        if let Some(outermost @ None) = lines.last_mut() {
            let entry = binary.function(place.offset).map(|it| it.start);
            *outermost = entry.and_then(|entry| binary.frames(entry).pop()?.line);
        }
        lines
    }

    fn line(&mut self, frame: &Frame, start_line: Option<u32>) -> proto::Line {
        let start_line = start_line.unwrap_or(0).into();
        let [name, filename] = [&frame.function, &frame.file]
            .map(|text| self.string(text.as_deref().unwrap_or_default()));
        let functions = &mut self.message.function;
        let key = (name, filename, start_line);
        let function_id = *self.functions.entry(key).or_insert_with(|| {
            let id = functions.len() as u64 + 1;
            functions.push(proto::Function {
                id,
                name,
                filename,
                start_line,
            });
            id
        });
        proto::Line {
            function_id,
            line: frame.line.unwrap_or(0).into(),
        }
    }
}

fn signed(value: impl TryInto<i64>) -> i64 {
    value.try_into().unwrap_or(i64::MAX)
}
