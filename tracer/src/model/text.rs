//! Makes other people's text safe to show in a terminal.

use std::fmt::{self, Write};

/// Shows text with its control characters and direction overrides escaped, so that a name can
/// neither move the cursor nor reorder a line. Honours width and alignment.
#[derive(Clone, Copy, Debug)]
pub struct Printable<'a>(pub &'a str);

fn needs_escape(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

impl fmt::Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.0.contains(needs_escape) {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_only_what_a_terminal_would_act_on() {
        let shown = Printable("é<\x1b[2J\n\u{9b}\u{202e}").to_string();
        assert_eq!(shown, r"é<\u{1b}[2J\n\u{9b}\u{202e}");
    }
}
