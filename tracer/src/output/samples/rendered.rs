//! Keeps the printed form of each place, since the same few come up again and again.

use std::collections::hash_map::Entry;

use foldhash::HashMap;

use super::{Location, Style, json, text};
use crate::model::RuntimeAddr;
use crate::symbols::{Mapped, Miss, Place};

/// When this much has been rendered, it all starts afresh.
const MAX_BYTES: usize = 32 << 20;
const MAX_PLACES: usize = 400_000;

/// One rendered address.
#[derive(Clone, Copy, Debug)]
pub struct Piece {
    start: u32,
    end: u32,
    /// How many columns it takes up in a terminal.
    pub width: u32,
}

#[derive(PartialEq, Eq, Hash)]
struct Key {
    place: Place,
    /// Stands for the path, and for whether the address is a return address.
    variant: u64,
}

pub struct Rendered {
    pub style: Style,
    bytes: Vec<u8>,
    pieces: HashMap<Key, Piece>,
}

impl Rendered {
    pub fn new(style: Style) -> Self {
        Self {
            style,
            bytes: Vec::new(),
            pieces: HashMap::default(),
        }
    }

    /// Keeps within the bounds. Pieces from before are void.
    pub fn trim(&mut self) {
        if self.bytes.len() > MAX_BYTES || self.pieces.len() > MAX_PLACES {
            self.bytes.clear();
            self.pieces.clear();
        }
    }

    pub fn bytes(&self, piece: Piece) -> &[u8] {
        &self.bytes[piece.start as usize..piece.end as usize]
    }

    /// Renders `addr`, which is part of the instruction at `inside`, or just past it.
    #[inline]
    pub fn piece(
        &mut self,
        mapped: Result<&Mapped, Miss>,
        addr: RuntimeAddr,
        inside: RuntimeAddr,
    ) -> Piece {
        let render = |bytes: &mut Vec<u8>| render(bytes, self.style, mapped.ok(), addr, inside);
        match mapped {
            Ok(mapped) if mapped.binary().has_file_offsets() => {
                let key = Key {
                    place: mapped.place(addr),
                    variant: mapped.path_hash() ^ u64::from(addr != inside),
                };
                match self.pieces.entry(key) {
                    Entry::Occupied(known) => *known.get(),
                    Entry::Vacant(new) => *new.insert(render(&mut self.bytes)),
                }
            }
            _ => render(&mut self.bytes),
        }
    }
}

fn render(
    bytes: &mut Vec<u8>,
    style: Style,
    mapped: Option<&Mapped>,
    addr: RuntimeAddr,
    inside: RuntimeAddr,
) -> Piece {
    let location = mapped.map(|mapped| Location {
        dso: mapped.path().to_owned(),
        ..Location::within(
            mapped.binary(),
            mapped.place(addr).offset,
            mapped.place(inside).offset,
            style.lines,
        )
    });
    let start = bytes.len() as u32;
    let mut width = 0;
    if style.json {
        json::location(bytes, location.as_ref());
    } else {
        width = text::location(bytes, addr, location.as_ref(), style.colour) as u32;
    }
    Piece {
        start,
        end: bytes.len() as u32,
        width,
    }
}
