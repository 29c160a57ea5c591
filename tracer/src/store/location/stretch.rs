//! A range of the names in one folder, so that a large folder can be listed in pieces side by side.
//!
//! A bucket gives 1,000 names at a time, in order, and each page leads to the next. But a listing
//! can start after any name. So one page is used to guess where the rest can be cut:
//!
//! ```text
//! first page: web-0000 ... web-0999        cuts: web-1 | web-2 | ... | web-9
//! ```
//!
//! The pieces cover every name whatever the cuts are. A bad guess only costs requests.

use super::Listing;

/// One letter or digit gives at most this many cuts.
const MAX_CUTS: usize = 9;

/// Here a folder's name ends in `/`, which is how it sorts in a bucket.
#[derive(Clone, Debug, Default)]
pub(crate) struct Stretch {
    pub folder: String,
    /// How all of its names start.
    pub prefix: String,
    /// How many names to ask for, if not as many as the server gives.
    pub page_len: Option<usize>,
    /// Its names come after this one,
    pub(super) after: Option<String>,
    /// up to and including this one.
    until: Option<String>,
    /// The server's mark for the next page.
    pub(super) token: Option<String>,
    /// The first name of the page before, whose last name is `after`.
    first_seen: Option<String>,
}

impl Stretch {
    pub(crate) fn whole(folder: &str) -> Self {
        Self::starting(folder, String::new())
    }

    pub(crate) fn starting(folder: &str, prefix: String) -> Self {
        Self {
            folder: folder.into(),
            prefix,
            ..Self::default()
        }
    }

    /// Sorts out the names of one page. Returns them, and the rest of the stretch if there is more.
    pub(super) fn take(
        &self,
        mut names: Vec<String>,
        token: Option<String>,
        is_sorted: bool,
    ) -> (Listing, Option<Self>) {
        let is_beyond = |name: &String| self.until.as_ref().is_some_and(|until| name > until);
        let token = token.filter(|_| !names.iter().any(is_beyond));
        names.retain(|name| !is_beyond(name) && Some(name) > self.after.as_ref());
        let rest = token.map(|token| Self {
            after: names
                .iter()
                .max()
                .filter(|_| is_sorted)
                .or(self.after.as_ref())
                .cloned(),
            first_seen: names.iter().min().cloned(),
            token: Some(token),
            page_len: None,
            ..self.clone()
        });
        let mut listing = Listing::default();
        for name in names.into_iter().filter(|it| !it.starts_with(['.', '_'])) {
            match name.strip_suffix('/') {
                Some(folder) => listing.folders.push(folder.into()),
                None => listing.files.push(name),
            }
        }
        (listing, rest)
    }

    /// Pieces that together hold the same names.
    pub(crate) fn split(self) -> Vec<Self> {
        let (mut pieces, cuts, mut rest) = (Vec::new(), self.cuts(), self);
        for cut in cuts {
            pieces.push(Self {
                until: Some(cut.clone()),
                ..rest.clone()
            });
            (rest.after, rest.token, rest.first_seen) = (Some(cut), None, None);
        }
        pieces.push(rest);
        pieces
    }

    /// Counts on from the last letter or digit that stayed the same throughout the page before.
    fn cuts(&self) -> Vec<String> {
        let (Some(first), Some(last)) = (&self.first_seen, &self.after) else {
            return Vec::new();
        };
        let shared = first
            .bytes()
            .zip(last.bytes())
            .take_while(|(a, b)| a == b)
            .count();
        let cuts_at = |at: usize| {
            let (stem, now) = (last.get(..at)?, *last.as_bytes().get(at)?);
            let end = match now {
                b'0'..=b'9' => b'9',
                b'a'..=b'z' => b'z',
                b'A'..=b'Z' => b'Z',
                _ => return None,
            };
            let cuts = (now + 1..=end).map(|it| format!("{stem}{}", char::from(it)));
            let cuts = cuts.filter(|cut| self.until.as_ref().is_none_or(|until| cut < until));
            Some(Vec::from_iter(cuts.take(MAX_CUTS)))
        };
        let before = |steps| {
            shared
                .checked_sub(steps)
                .filter(|at| *at >= self.prefix.len())
        };
        let Some(mut cuts) = before(1).and_then(cuts_at) else {
            return cuts_at(shared).unwrap_or_default();
        };
        // A number goes on in the digit before, as from 099 to 100.
        let tens = before(2).filter(|at| last.as_bytes()[*at].is_ascii_digit());
        cuts.extend(tens.and_then(cuts_at).unwrap_or_default());
        cuts
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// Lists with pages of ten names. Returns the names, and how many rounds of requests it took.
    fn list(all: &BTreeSet<String>) -> (Vec<String>, usize) {
        let (mut found, mut stretches, mut rounds) = (Vec::new(), vec![Stretch::whole("")], 0);
        while !stretches.is_empty() {
            rounds += 1;
            for stretch in std::mem::take(&mut stretches) {
                let start = stretch.token.as_ref().or(stretch.after.as_ref());
                let mut names = all.iter().filter(|it| Some(*it) > start).cloned();
                let page = Vec::from_iter(names.by_ref().take(10));
                let token = names.next().and(page.last().cloned());
                let (listing, rest) = stretch.take(page, token, true);
                found.extend(listing.files);
                found.extend(listing.folders.into_iter().map(|it| it + "/"));
                stretches.extend(rest.into_iter().flat_map(Stretch::split));
            }
        }
        found.sort();
        (found, rounds)
    }

    #[test]
    fn the_pieces_hold_every_name_once() {
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..200 {
            let name = |_| {
                let letters = (0..random.usize(1..5))
                    .map(|_| random.choice(['0', '1', '9', 'a', 'b', 'Z', '-', 'é', 'è']));
                let name = String::from_iter(letters.flatten());
                name + ["", "/"][random.usize(..2)]
            };
            let all = BTreeSet::from_iter((0..300).map(name));
            assert_eq!(list(&all).0, Vec::from_iter(all));
        }
    }

    #[test]
    fn a_hundred_pages_take_few_rounds() {
        let all = BTreeSet::from_iter((0..1000).map(|it| format!("web-{it:03}-x.parquet")));
        let (found, rounds) = list(&all);
        assert_eq!(found.len(), all.len());
        assert!(rounds <= 5, "{rounds}");
    }
}
