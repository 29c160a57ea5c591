//! Keeps what is printed for each stretch of code, so that an address costs only its numbers.
//!
//! All places of one function print alike but for their offsets. A large program has a tenth as
//! many sampled functions as sampled places, which is few enough to stay in the CPU's cache.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashSet;

use super::Style;
use super::append::{Cursor, SHORT};
use crate::analysis::Location;
use crate::binary::{BinaryId, Miss};
use crate::model::{Branch, FileOffset, RuntimeAddr};
use crate::process::{Mapped, Space};

/// The cache is emptied when it grows to this size.
const MAX_TEXT: usize = 16 << 20;
const MAX_FORMS: usize = 200_000;
/// The cache is emptied at this many binaries, since most of them will belong to processes that
/// have ended.
const MAX_OWNERS: usize = 1000;
const HINTS: usize = 1 << 18;
/// Functions start at multiples of 16 bytes, so one hint serves that many.
const HINT_SHIFT: u32 = 4;

/// A binary, and the hash of the path that it is shown under.
type Owner = (BinaryId, u64);

/// Some of the text that [`Forms`] holds.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Fragment {
    start: u32,
    len: u32,
}

impl Fragment {
    /// Whatever `write` appends to `text`.
    pub(super) fn of(text: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) -> Self {
        let start = text.len();
        write(text);
        Self {
            start: start as u32,
            len: (text.len() - start) as u32,
        }
    }
}

/// The text around the numbers of an address.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Wording {
    pub head: Fragment,
    pub middle: Fragment,
    pub tail: Fragment,
    /// How many columns it takes up in a terminal.
    pub width: u32,
}

impl Wording {
    /// How many bytes it has.
    pub(super) fn size(&self) -> usize {
        (self.head.len + self.middle.len + self.tail.len) as usize
    }
}

/// How the places of one stretch are printed. The default is for an address in no mapping.
#[derive(Clone, Debug, Default)]
pub(super) struct Form {
    owner: Option<Owner>,
    places: Range<FileOffset>,
    pub wording: Wording,
    pub has_file_offset: bool,
    /// What to add to a place to get the address that objdump shows.
    pub vaddr_bias: Option<u64>,
    /// The place where its symbol starts.
    pub symbol_start: Option<u64>,
}

/// An address that is ready to print.
#[derive(Clone, Copy, Debug)]
pub(super) struct Shown {
    pub addr: RuntimeAddr,
    pub place: FileOffset,
    form: u32,
}

/// Appends the text of a location, in colour or not, and returns where its parts are.
pub(super) type Worder = fn(&mut Vec<u8>, &Location, bool) -> Wording;

pub(super) struct Forms {
    pub style: Style,
    word: Worder,
    text: Vec<u8>,
    forms: Vec<Form>,
    owners: HashSet<Owner>,
    by_start: BTreeMap<(Owner, FileOffset), u32>,
    /// The two forms that were last used for each hash of a place. They are only hints, and are
    /// checked before use.
    hints: Vec<[u32; 2]>,
}

impl Forms {
    pub(super) fn new(style: Style, word: Worder) -> Self {
        Self {
            style,
            word,
            text: vec![0; SHORT],
            forms: vec![Form::default()],
            owners: HashSet::default(),
            by_start: BTreeMap::new(),
            hints: vec![[0; 2]; HINTS],
        }
    }

    /// Empties the cache if it has grown past its limits. Any earlier [`Shown`] must not be used
    /// after this.
    pub(super) fn trim(&mut self) {
        if self.text.len() > MAX_TEXT
            || self.forms.len() > MAX_FORMS
            || self.owners.len() > MAX_OWNERS
        {
            *self = Self::new(self.style, self.word);
        }
    }

    #[inline]
    pub(super) fn of(&self, shown: Shown) -> &Form {
        &self.forms[shown.form as usize]
    }

    #[inline(always)]
    pub(super) fn put(&self, out: &mut Cursor, Fragment { start, len }: Fragment) {
        out.start_of(&self.text[start as usize..], len as usize);
    }

    /// Prepares `addr`, which is part of the instruction at `inside`, or just past it.
    #[inline(always)]
    pub(super) fn show(
        &mut self,
        mapped: Result<&Mapped, Miss>,
        addr: RuntimeAddr,
        inside: RuntimeAddr,
    ) -> Shown {
        let (place, form) = match mapped {
            Ok(mapped) => (mapped.place(addr).offset, self.find(mapped, inside)),
            Err(_) => Default::default(),
        };
        Shown { addr, place, form }
    }

    /// Prepares both ends of each branch. With no printing in between, the cache misses overlap.
    pub(super) fn show_ends(&mut self, space: &Space, branches: &[Branch]) -> Vec<[Shown; 2]> {
        let mut ends = Vec::with_capacity(branches.len());
        for &Branch { from, to, .. } in branches {
            let from = self.show(space.mapping(from), from, from);
            ends.push([from, self.show(space.mapping(to), to, to)]);
        }
        ends
    }

    #[inline(always)]
    fn find(&mut self, mapped: &Mapped, inside: RuntimeAddr) -> u32 {
        let place = mapped.place(inside);
        let owner = (place.binary, mapped.path_hash());
        let shift = if self.style.lines { 0 } else { HINT_SHIFT };
        let slot = (place.offset.0 >> shift).wrapping_add(owner.1) as usize % HINTS;
        let [last, other] = self.hints[slot];
        if self.covers(last, owner, place.offset) {
            return last;
        }
        let form = match self.covers(other, owner, place.offset) {
            true => other,
            false => self.find_or_make(mapped, owner, place.offset),
        };
        self.hints[slot] = [form, last];
        form
    }

    #[inline]
    fn covers(&self, form: u32, owner: Owner, place: FileOffset) -> bool {
        let form = &self.forms[form as usize];
        form.owner == Some(owner) && form.places.contains(&place)
    }

    #[cold]
    fn find_or_make(&mut self, mapped: &Mapped, owner: Owner, place: FileOffset) -> u32 {
        let before = self.by_start.range(..=(owner, place)).next_back();
        if let Some((_, &form)) = before.filter(|(_, form)| self.covers(**form, owner, place)) {
            return form;
        }
        let binary = mapped.binary();
        let symbol = match self.style.lines {
            true => binary.symbol(place),
            false => binary.symbol_once(place),
        };
        let location = Location {
            dso: mapped.path().to_owned(),
            ..Location::in_symbol(binary, symbol.ok(), place, place, self.style.lines)
        };
        let places = match self.style.lines && binary.has_file_offsets() {
            true => place..FileOffset(place.0.saturating_add(1)),
            false => binary.stretch(place),
        };
        let form = self.forms.len() as u32;
        self.owners.insert(owner);
        if !places.is_empty() {
            self.by_start.insert((owner, places.start), form);
        }
        // The spare bytes at the end let any fragment be copied in one wide move.
        self.text.truncate(self.text.len() - SHORT);
        let wording = (self.word)(&mut self.text, &location, self.style.colour);
        self.text.extend([0; SHORT]);
        self.forms.push(Form {
            owner: Some(owner),
            places,
            wording,
            has_file_offset: location.file_offset.is_some(),
            vaddr_bias: location.vaddr.map(|vaddr| vaddr.0.wrapping_sub(place.0)),
            symbol_start: location.off.map(|off| place.0.wrapping_sub(off)),
        });
        form
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::binary::Search;
    use crate::model::{
        Arch, Event, EventInfo, Mapping, Mode, Origin, Pid, Sample, StackKind, Task, Timestamp,
    };
    use crate::process::Symbolizer;

    #[test]
    fn lets_go_of_binaries_that_come_and_go() {
        let mut symbolizer = Symbolizer::new(Search::default());
        let mut forms = Forms::new(Style::default(), super::super::text::wording);
        let (task, addr) = (Task::leader(Pid(7)), RuntimeAddr(0x1000));
        let mut sample = Sample::new(Arc::new(EventInfo {
            name: "cycles".into(),
            arch: Arch::X86_64,
            source: None,
            stack: StackKind::Consecutive,
            counters: None,
        }));
        sample.task = Some(task);
        for round in 0..3 * MAX_OWNERS {
            symbolizer.observe(&Event::Mapping(Mapping {
                time: Timestamp(0),
                task,
                mode: Mode::User,
                range: addr..RuntimeAddr(0x2000),
                offset: FileOffset(0),
                executable: true,
                path: format!("/nowhere/{round}").into(),
                build_id: None,
                digest: None,
                inode: None,
                origin: Origin::Recorded,
            }));
            forms.trim();
            let shown = forms.show(symbolizer.space(&sample).mapping(addr), addr, addr);
            let Fragment { start, len } = forms.of(shown).wording.head;
            let name = &forms.text[start as usize..][..len as usize];
            assert_eq!(name, round.to_string().as_bytes());
            assert!(forms.forms.len() <= MAX_OWNERS + 2);
        }
    }
}
