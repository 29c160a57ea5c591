//! Keeps what is printed for each stretch of code, so that an address costs only its numbers.
//!
//! All places of one function print alike but for their offsets. A large program has a tenth as
//! many sampled functions as sampled places, which is few enough to stay in the CPU's cache.

use super::namer::{Shown, Stretch};
use super::output::{Cursor, WIDE};
use crate::analysis::Location;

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
    pub wording: Wording,
    pub has_file_offset: bool,
    /// What to add to a place to get the address that objdump shows.
    pub vaddr_bias: Option<u64>,
    /// The place where its symbol starts.
    pub symbol_start: Option<u64>,
}

/// Appends the text of a location, in colour or not, and returns where its parts are.
pub(super) type Worder = fn(&mut Vec<u8>, &Location, bool) -> Wording;

/// The form of each stretch that a [`Namer`](super::namer::Namer) has found, by its number.
pub(super) struct Forms {
    /// It ends in spare bytes, which let any short fragment be copied in one move.
    text: Vec<u8>,
    forms: Vec<Form>,
}

impl Default for Forms {
    fn default() -> Self {
        Self {
            text: vec![0; WIDE],
            forms: vec![Form::default()],
        }
    }
}

impl Forms {
    pub(super) fn add(
        &mut self,
        Stretch { location, place }: &Stretch,
        word: Worder,
        colour: bool,
    ) {
        self.text.truncate(self.text.len() - WIDE);
        self.forms.push(Form {
            wording: word(&mut self.text, location, colour),
            has_file_offset: location.file_offset.is_some(),
            vaddr_bias: location.vaddr.map(|vaddr| vaddr.0.wrapping_sub(place.0)),
            symbol_start: location.off.map(|off| place.0.wrapping_sub(off)),
        });
        self.text.extend([0; WIDE]);
    }

    /// How many bytes of text it holds.
    pub(super) fn size(&self) -> usize {
        self.text.len()
    }

    #[inline]
    pub(super) fn of(&self, shown: Shown) -> &Form {
        &self.forms[shown.stretch as usize]
    }

    #[inline(always)]
    pub(super) fn put(&self, out: &mut Cursor, Fragment { start, len }: Fragment) {
        out.start_of(&self.text[start as usize..], len as usize);
    }
}
