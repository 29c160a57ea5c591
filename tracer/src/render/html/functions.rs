//! The directory of every function that the page names. All other data refers to it by index.

use foldhash::HashMap;
use serde::Serialize;

use crate::analysis::Hex;
use crate::analysis::annotate::Function;
use crate::analysis::report::End;
use crate::binary::BinaryId;
use crate::process::{Place, Symbolizer};
use crate::profile::{Site, Tally, Weight};

/// An instruction: the index of its function, and the number after the `+` in its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub(super) struct Link(pub usize, pub Hex);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    Function(Function),
    /// The code of a binary that is in no known function.
    Rest(BinaryId),
    /// What stands for the unknown callers of a stack that was cut short.
    Cut,
    /// The addresses that are in no binary.
    Space(std::mem::Discriminant<Site>),
}

/// A function, or all the code of one binary that is in no known function.
#[derive(Default, Serialize)]
pub(super) struct Entry {
    /// `main`, or without a symbol `app+0x1120`, or `[app]` for the rest of a binary.
    pub name: String,
    /// Its instructions are named by their binary and address, not by a symbol and an offset.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub nameless: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    kernel: bool,
    /// It is no function, but stands for the unknown callers of the stacks that were cut short.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    cut: bool,
    pub binary: String,
    // The next fields tell apart the functions that have one name.
    #[serde(skip_serializing_if = "Option::is_none")]
    signature: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    build: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    start: Option<Hex>,
    #[serde(skip_serializing_if = "Option::is_none")]
    offset: Option<Hex>,
    #[serde(skip_serializing_if = "Option::is_none")]
    size: Option<u64>,
    /// In a diff, the same function on the other side.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub counterpart: Option<usize>,
    #[serde(skip)]
    pub function: Option<Function>,
    #[serde(skip)]
    pub activity: Activity,
}

/// What a profile holds of one function.
#[derive(Clone, Copy, Default)]
pub(super) struct Activity {
    /// The samples that landed in it.
    pub own: Weight,
    /// The samples that have it anywhere on their call stack.
    pub with_callees: Weight,
    /// The branches that were taken from it.
    pub branches: Tally,
    /// It has a sample, is on a call stack, or is an end of a branch.
    pub ran: bool,
}

pub(super) struct Directory<'a> {
    symbolizer: &'a Symbolizer,
    pub entries: Vec<Entry>,
    indices: HashMap<Key, usize>,
    links: HashMap<Site, Link>,
}

impl<'a> Directory<'a> {
    pub(super) fn new(symbolizer: &'a Symbolizer) -> Self {
        Self {
            symbolizer,
            entries: Vec::new(),
            indices: HashMap::default(),
            links: HashMap::default(),
        }
    }

    /// The index of the function that holds `site`, which is added if it is new.
    pub(super) fn index(&mut self, site: Site) -> usize {
        self.link(site).0
    }

    /// The activity of the function that holds `site`, which is known to have run.
    pub(super) fn activity(&mut self, site: Site) -> &mut Activity {
        let index = self.index(site);
        let activity = &mut self.entries[index].activity;
        activity.ran = true;
        activity
    }

    pub(super) fn link(&mut self, site: Site) -> Link {
        if let Some(&link) = self.links.get(&site) {
            return link;
        }
        let function = site
            .place()
            .and_then(|it| Function::at(self.symbolizer, it));
        let key = match (function, site.place()) {
            (Some(function), _) => Key::Function(function),
            (None, Some(place)) => Key::Rest(place.binary),
            (None, None) if site == Site::CUT => Key::Cut,
            (None, None) => Key::Space(std::mem::discriminant(&site)),
        };
        let index = *self.indices.entry(key).or_insert_with(|| {
            self.entries.push(describe(self.symbolizer, site, function));
            self.entries.len() - 1
        });
        let number = match (site, function) {
            (Site::Code(_, offset), Some(function)) if !self.entries[index].nameless => {
                Hex(offset.0.wrapping_sub(function.start.offset.0))
            }
            (Site::Code(binary, offset), _) => address(self.symbolizer, Place { binary, offset }),
            (Site::Unmapped(addr) | Site::Guest(addr) | Site::Hypervisor(addr), _) => Hex(addr.0),
        };
        self.links.insert(site, Link(index, number));
        Link(index, number)
    }
}

/// The address that objdump shows or, without the file, the offset in it.
fn address(symbolizer: &Symbolizer, place: Place) -> Hex {
    let vaddr = symbolizer.binary(place.binary).vaddr(place.offset);
    Hex(vaddr.map_or(place.offset.0, |it| it.0))
}

fn describe(symbolizer: &Symbolizer, site: Site, function: Option<Function>) -> Entry {
    let short_name = End::of(symbolizer, site, false).binary().to_owned();
    let mut entry = Entry {
        name: format!("[{}]", short_name.trim_matches(['[', ']'])),
        nameless: true,
        cut: site == Site::CUT,
        binary: short_name,
        function,
        ..Entry::default()
    };
    let Some(place) = site.place() else {
        return entry;
    };
    let binary = symbolizer.binary(place.binary);
    entry.kernel = binary.is_kernel();
    entry.path = Some(binary.name().into());
    entry.build = binary.build_id().map(|id| id.to_string());
    if let Some(Function { start, end }) = function {
        entry.start = Some(address(symbolizer, start));
        entry.offset = Some(Hex(start.offset.0));
        entry.size = Some(end.0.saturating_sub(start.offset.0));
        entry.name = binary.function_name(place.offset).unwrap_or(entry.name);
    }
    if let Ok(symbol) = binary.symbol(place.offset) {
        entry.nameless = false;
        entry.signature = Some(symbol.signature()).filter(|it| *it != symbol.name);
    }
    entry
}
