//! The source lines that the page shows: for each instruction, the user's own.

use serde::Serialize;

use crate::analysis::annotate::{InlineChain, Listing, OwnLines};
use crate::render::listing::file_and_line;

/// The line that a stretch of instructions was compiled from.
#[derive(Serialize)]
pub(super) struct Source {
    /// As `div.c:12`.
    position: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<String>,
    /// The inlined function that the line is in, if it is not in the listed function itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    within: Option<String>,
}

/// For each instruction, its source line if that is not the line of the one before it in its block.
pub(super) fn of_listing(listing: &Listing, own_lines: &OwnLines) -> Vec<Option<Source>> {
    let mut before = None;
    let sources = listing.instructions.iter().enumerate().map(|(index, it)| {
        let chain = InlineChain::of(&it.location);
        let own = chain.as_ref().map(InlineChain::own);
        let here = own.map(|own| (it.block, own.file, own.line));
        let is_new = std::mem::replace(&mut before, here) != here;
        let (chain, own) = chain.zip(own).filter(|_| is_new)?;
        Some(Source {
            position: file_and_line(own),
            text: match chain.is_innermost() {
                true => it.source.clone(),
                false => own_lines.get(index).map(String::from),
            },
            within: own.function.map(String::from),
        })
    });
    sources.collect()
}
