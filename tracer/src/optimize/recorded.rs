//! Finds the recorded build whose profile serves an original best.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashSet;

use super::{Build, ENOUGH_SAMPLES};
use crate::binary::{Binary, BinaryKind};
use crate::model::FileOffset;
use crate::process::Symbolizer;
use crate::profile::Profile;

/// How many binaries with other names are looked into. A fleet's profile has thousands.
const MAX_STRANGERS: usize = 16;

impl Build {
    /// Another build of this program that has more to tell than this one's own samples, if the
    /// profile has one. It is known by its file name, or else by the names of its functions.
    pub(crate) fn relative_in<'a>(
        &self,
        profile: &Profile,
        symbolizer: &'a Symbolizer,
    ) -> Option<&'a Binary> {
        let mut hits = BTreeMap::<_, Vec<_>>::new();
        for hit in &profile.hits {
            if let Some(place) = hit.site.place() {
                let of_binary = hits.entry(place.binary).or_default();
                of_binary.push((place.offset, hit.weight.samples));
            }
        }
        let total = |hits: &[(FileOffset, u64)]| hits.iter().map(|it| it.1).sum::<u64>();
        let ranked = hits
            .iter()
            .map(|(&id, hits)| (&**symbolizer.binary(id), hits));
        let mut ranked = Vec::from_iter(ranked.filter(|it| it.0.kind() == BinaryKind::File));
        ranked.sort_by_key(|it| Reverse(total(it.1)));
        let own = ranked.iter().find(|it| self.file.is(it.0));
        if own.is_some_and(|it| total(it.1) >= ENOUGH_SAMPLES) {
            return None;
        }
        let is_namesake = |binary: &Binary| self.file.is(binary) || self.file.has_name_of(binary);
        let by_functions = || {
            let names = HashSet::from_iter(self.binary.symbols().map(|it| it.name.clone()));
            ranked.iter().take(MAX_STRANGERS).find(|(binary, hits)| {
                let is_shared = |offset| {
                    binary
                        .symbol(offset)
                        .is_ok_and(|it| names.contains(&it.name))
                };
                let shared = hits.iter().filter(|it| is_shared(it.0));
                shared.map(|it| it.1).sum::<u64>() > total(hits) / 2
            })
        };
        let found = ranked
            .iter()
            .find(|it| is_namesake(it.0))
            .or_else(by_functions);
        found.map(|it| it.0).filter(|it| !self.file.is(it))
    }
}
