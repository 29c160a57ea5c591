//! Helpers for messages: other people's text made safe for a terminal, and counts with their nouns.

use std::fmt::{self, Write};

/// Shows text with its control characters and direction overrides escaped, so that a name can
/// neither move the cursor nor reorder a line. Honours width and alignment.
#[derive(Clone, Copy, Debug)]
pub struct Printable<'a>(pub &'a str);

fn needs_escape(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

impl Printable<'_> {
    /// The loop has no early exit, so that the compiler can vectorize it.
    pub(crate) fn is_plain_ascii(self) -> bool {
        let bytes = self.0.bytes();
        bytes.fold(true, |plain, byte| plain & matches!(byte, b' '..=b'~'))
    }
}

impl fmt::Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_plain_ascii() || !self.0.contains(needs_escape) {
            return f.pad(self.0);
        }
        let mut escaped = String::new();
        for c in self.0.chars() {
            if needs_escape(c) {
                write!(escaped, "{}", c.escape_default())?;
            } else {
                escaped.push(c);
            }
        }
        f.pad(&escaped)
    }
}

/// A number and its noun, which is given in the singular: `1 sample`, `2 branches`, `0 entries`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Quantity<'a>(pub u64, pub &'a str);

impl Quantity<'_> {
    /// The quantity and then the form of a verb that agrees with it: `1 sample was`.
    pub(crate) fn with_verb(self, singular: &str, plural: &str) -> String {
        format!("{self} {}", if self.0 == 1 { singular } else { plural })
    }
}

impl fmt::Display for Quantity<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(count, noun) = *self;
        match noun.strip_suffix("ry") {
            _ if count == 1 => write!(f, "1 {noun}"),
            Some(stem) => write!(f, "{count} {stem}ries"),
            None if noun.ends_with("ch") || noun.ends_with('s') => write!(f, "{count} {noun}es"),
            None => write!(f, "{count} {noun}s"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_noun_is_plural_unless_its_count_is_one() {
        let shown = [
            (1, "branch"),
            (2, "branch"),
            (0, "entry"),
            (3, "process"),
            (2, "row"),
        ]
        .map(|(count, noun)| Quantity(count, noun).to_string());
        assert_eq!(
            shown.join(", "),
            "1 branch, 2 branches, 0 entries, 3 processes, 2 rows"
        );
    }

    #[test]
    fn escapes_only_what_a_terminal_would_act_on() {
        let shown = Printable("é<\x1b[2J\n\u{9b}\u{202e}").to_string();
        assert_eq!(shown, r"é<\u{1b}[2J\n\u{9b}\u{202e}");
    }
}
