//! Writes JSON that is safe to show in a terminal.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};

use crate::model::Printable;

/// Writes a value on one line. Beyond what JSON demands, it escapes all that a terminal acts on.
pub(crate) fn write_json<W: Write + ?Sized>(
    out: &mut W,
    value: &(impl Serialize + ?Sized),
) -> io::Result<()> {
    Ok(value.serialize(&mut Serializer::with_formatter(out, Escaping))?)
}

/// Writes each value as one line of JSON.
pub(crate) fn write_json_lines(
    out: &mut impl Write,
    values: impl IntoIterator<Item: Serialize>,
) -> io::Result<()> {
    values.into_iter().try_for_each(|value| {
        write_json(out, &value)?;
        out.write_all(b"\n")
    })
}

fn is_acted_on(c: char) -> bool {
    !matches!(c, ' '..='~')
        && Printable(c.encode_utf8(&mut [0; 4]))
            .to_string()
            .starts_with('\\')
}

struct Escaping;

impl Formatter for Escaping {
    fn write_string_fragment<W: Write + ?Sized>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        let mut written = 0;
        for (at, found) in text.match_indices(is_acted_on) {
            out.write_all(&text.as_bytes()[written..at])?;
            found
                .encode_utf16()
                .try_for_each(|unit| write!(out, "\\u{unit:04x}"))?;
            written = at + found.len();
        }
        out.write_all(&text.as_bytes()[written..])
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn control_characters_are_escaped_and_read_back() {
        let (text, mut json) = ("é\x1b\u{9b}2J\x7f\u{202e}\"", Vec::new());
        super::write_json(&mut json, text).unwrap();
        assert_eq!(
            str::from_utf8(&json),
            Ok(r#""é\u001b\u009b2J\u007f\u202e\"""#)
        );
        assert_eq!(serde_json::from_slice::<String>(&json).unwrap(), text);
    }
}
