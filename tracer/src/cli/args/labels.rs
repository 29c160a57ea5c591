//! Reads the `KEY=VALUE` pairs of `--label` and `--where`.

use anyhow::{Context, Result, ensure};

/// One pair, or several with commas between them. Keys are in lower case.
#[derive(Clone, Debug)]
pub(crate) struct Pairs(Vec<(String, String)>);

impl Pairs {
    /// The pairs of a flag that was given several times.
    pub(crate) fn all(lists: &[Self]) -> impl Iterator<Item = (String, String)> {
        lists.iter().flat_map(|list| list.0.iter().cloned())
    }

    /// The pairs of `own`, and those of `shared` whose key is not among them.
    pub(crate) fn overriding(own: &[Self], shared: &[Self]) -> Self {
        let is_overridden = |key: &str| Self::all(own).any(|it| it.0 == key);
        let kept = Self::all(shared).filter(|it| !is_overridden(&it.0));
        Self(kept.chain(Self::all(own)).collect())
    }
}

pub(crate) fn pairs(text: &str) -> Result<Pairs> {
    // A value may hold a comma, as long as what follows it does not look like a pair.
    let mut pieces = Vec::<String>::new();
    for piece in text.split(',').filter(|it| !it.trim().is_empty()) {
        match pieces.last_mut() {
            Some(last) if !piece.contains('=') => *last += &format!(",{piece}"),
            _ => pieces.push(piece.into()),
        }
    }
    ensure!(!pieces.is_empty(), "write it as KEY=VALUE");
    let pair = |text: String| {
        let (key, value) = text.split_once('=').context("write it as KEY=VALUE")?;
        let (key, value) = (key.trim().to_lowercase(), value.trim());
        // An unset shell variable must not pass for a version.
        ensure!(
            !key.is_empty() && !value.is_empty(),
            "neither KEY nor VALUE may be empty"
        );
        Ok((key, value.to_owned()))
    };
    Ok(Pairs(pieces.into_iter().map(pair).collect::<Result<_>>()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_side_replaces_the_shared_values_of_its_keys() {
        let [own, shared] = ["v=2", "v=1,zone=a"].map(|it| [pairs(it).unwrap()]);
        let joined = Pairs::overriding(&own, &shared);
        assert_eq!(joined.0, pairs("zone=a,v=2").unwrap().0);
    }

    #[test]
    fn commas_divide_pairs_but_not_values() {
        let read = |text| format!("{:?}", pairs(text).unwrap().0);
        assert_eq!(
            read("Zone = A, v=1=2\r"),
            r#"[("zone", "A"), ("v", "1=2")]"#
        );
        assert_eq!(read("note=a, b"), r#"[("note", "a, b")]"#);
        assert_eq!(
            read("v=1,note=a, b,w=2,"),
            r#"[("v", "1"), ("note", "a, b"), ("w", "2")]"#
        );
        for wrong in [",", "version", "=1", "version="] {
            assert!(pairs(wrong).is_err(), "{wrong}");
        }
    }
}
