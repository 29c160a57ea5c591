//! The functions that the sites of one window are in, as its rows spell them.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use crate::binary::{BinaryId, NameRequest, PlaceNamer, Symbol};
use crate::model::FileOffset;
use crate::profile::Site;

/// A name takes at most this many bytes of JSON, so that the names of a deep call stack stay within
/// a reader's limit on one text.
const MAX_NAME: usize = 512;
const ELLIPSIS: &str = "...";

pub(super) struct Function {
    pub name: String,
    pub range: Range<FileOffset>,
}

#[derive(Default)]
pub(super) struct Functions {
    all: Vec<Function>,
    /// Each binary's named offsets in order, with their indexes in `all`.
    indexes: HashMap<BinaryId, Vec<(FileOffset, usize)>>,
}

impl Functions {
    /// Also returns what the user should know of names that could not be had.
    pub(super) fn read(namer: &mut PlaceNamer, requests: Vec<NameRequest>) -> (Self, Vec<String>) {
        let (mut functions, mut last) = (Self::default(), None::<Arc<Symbol>>);
        let notices = namer.answer(requests, |binary, offset, symbol| {
            if !last.as_ref().is_some_and(|it| Arc::ptr_eq(it, symbol)) {
                last = Some(symbol.clone());
                functions.all.push(Function {
                    name: shortened(&symbol.name),
                    range: symbol.range.clone(),
                });
            }
            let indexes = functions.indexes.entry(binary).or_default();
            indexes.push((offset, functions.all.len() - 1));
        });
        (functions, notices)
    }

    pub(super) fn at(&self, site: Site) -> Option<&Function> {
        let place = site.place()?;
        let indexes = self.indexes.get(&place.binary)?;
        let found = indexes.binary_search_by_key(&place.offset, |it| it.0);
        Some(&self.all[indexes[found.ok()?].1])
    }
}

fn shortened(name: &str) -> String {
    let mut size = 0;
    let excess = name.char_indices().find(|&(_, letter)| {
        size += match letter {
            ..' ' => r"\u0000".len(),
            '"' | '\\' => 2,
            _ => letter.len_utf8(),
        };
        size > MAX_NAME
    });
    excess.map_or(name.into(), |(end, _)| name[..end].to_owned() + ELLIPSIS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_takes_a_bounded_part_of_a_call_stack() {
        assert_eq!(shortened("a::b<\"é\">"), "a::b<\"é\">");
        for letter in ["a", "é", "\"", "\u{1}"] {
            let short = shortened(&letter.repeat(9000));
            assert!(short.starts_with(letter) && short.ends_with(ELLIPSIS));
            let json = serde_json::to_string(&short).unwrap();
            assert!(json.len() <= MAX_NAME + "\"...\"".len(), "{json}");
        }
    }
}
