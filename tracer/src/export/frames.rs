//! Names the frames of call stacks, each address once.

use foldhash::HashMap;

use crate::binary::Frame;
use crate::process::Symbolizer;
use crate::profile::Site;

/// Says which functions a site is in.
pub struct Namer<'a> {
    pub(super) symbolizer: &'a Symbolizer,
    lines: bool,
    known: HashMap<Site, Vec<Frame>>,
}

impl<'a> Namer<'a> {
    /// With `lines`, it reads DWARF for source lines and inlined functions.
    pub fn new(symbolizer: &'a Symbolizer, lines: bool) -> Self {
        Self {
            symbolizer,
            lines,
            known: HashMap::default(),
        }
    }

    /// The innermost function, then each that it was inlined into. Empty if nothing is known.
    pub(super) fn frames(&mut self, site: Site) -> &[Frame] {
        self.known.entry(site).or_insert_with(|| {
            let Some(place) = site.place() else {
                return Vec::new();
            };
            let binary = self.symbolizer.binary(place.binary);
            let mut frames = match self.lines {
                true => binary.frames(place.offset),
                false => Vec::new(),
            };
            // The symbol names the outermost, so that a function has one name with or without lines.
            if let Ok(symbol) = binary.symbol(place.offset) {
                let outermost = frames.pop().unwrap_or_default();
                frames.push(Frame {
                    function: Some(symbol.name.clone()),
                    ..outermost
                });
            }
            frames.retain(|frame| frame.function.is_some());
            frames
        })
    }
}
