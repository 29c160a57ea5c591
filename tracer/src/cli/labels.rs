//! Reads the `KEY=VALUE` pairs of `--label` and `--where`.

use anyhow::{Context, Result, ensure};

/// One pair, or several with commas between them. Keys are in lower case.
#[derive(Clone, Debug)]
pub struct Pairs(Vec<(String, String)>);

impl Pairs {
    /// The pairs of a flag that was given several times.
    pub fn all(lists: &[Self]) -> impl Iterator<Item = (String, String)> {
        lists.iter().flat_map(|list| list.0.iter().cloned())
    }
}

pub fn pairs(text: &str) -> Result<Pairs> {
    // A value may hold a comma, as long as what follows it does not look like a pair.
    let pieces = match text.split(',').all(|piece| piece.contains('=')) {
        true => text.split(',').collect(),
        false => vec![text],
    };
    let pair = |text: &str| {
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
    fn commas_divide_pairs_but_not_values() {
        let read = |text| format!("{:?}", pairs(text).unwrap().0);
        assert_eq!(
            read("Zone = A, v=1=2\r"),
            r#"[("zone", "A"), ("v", "1=2")]"#
        );
        assert_eq!(read("note=a, b"), r#"[("note", "a, b")]"#);
        for wrong in ["version", "=1", "version="] {
            assert!(pairs(wrong).is_err(), "{wrong}");
        }
    }
}
