//! Puts the style, the data and the script into one file.

use std::io::{self, Write};

use anyhow::Result;
use maud::{DOCTYPE, PreEscaped, html};
use serde::Serialize;
use serde_json::ser::{CharEscape, CompactFormatter, Formatter};

use super::changes::Changes;
use super::run::Run;
use crate::model::Printable;

/// The browser is told to fetch nothing, and to refuse any attempt to turn text into markup.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; \
                      img-src data:; require-trusted-types-for 'script'";

/// The files share one scope. The last one starts the page.
const SCRIPT: &str = concat!(
    "\"use strict\";\n",
    include_str!("script/elements.js"),
    include_str!("script/data.js"),
    include_str!("script/address.js"),
    include_str!("script/names.js"),
    include_str!("script/table.js"),
    include_str!("script/overview.js"),
    include_str!("script/flame.js"),
    include_str!("script/graph.js"),
    include_str!("script/listing.js"),
    include_str!("script/calls.js"),
    include_str!("script/sides.js"),
    include_str!("script/function.js"),
    include_str!("script/main.js"),
);

/// All that the script is given.
#[derive(Serialize)]
pub(super) struct Document<'a> {
    pub title: String,
    /// One profile, or the old and the new one.
    pub runs: Vec<Run<'a>>,
    pub changes: Option<Changes>,
}

impl Document<'_> {
    pub(super) fn render(&self) -> Result<String> {
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta http-equiv="Content-Security-Policy" content=(POLICY);
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    link rel="icon" href="data:,";
                    title { (Printable(&self.title)) " · tracer" }
                    style { (PreEscaped(include_str!("page.css"))) }
                }
                body {
                    header {
                        h1 { span { "tracer " } (Printable(&self.title)) }
                        nav aria-label="Views" {}
                    }
                    main { noscript { "This page needs JavaScript. It fetches nothing." } }
                    script #data type="application/json" { (PreEscaped(inert_json(self)?)) }
                    script { (PreEscaped(SCRIPT)) }
                }
            }
        };
        Ok(page.into_string())
    }
}

/// JSON that cannot end its `<script>` element, and whose strings are all [`Printable`].
fn inert_json(data: &impl Serialize) -> Result<String> {
    let mut serializer = serde_json::Serializer::with_formatter(Vec::new(), Inert);
    data.serialize(&mut serializer)?;
    Ok(String::from_utf8(serializer.into_inner())?)
}

struct Inert;

impl Formatter for Inert {
    fn write_string_fragment<W: ?Sized + Write>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        if Printable(text).is_plain_ascii() && !text.contains('<') {
            return out.write_all(text.as_bytes());
        }
        let shown = Printable(text).to_string().replace('\\', r"\\");
        out.write_all(shown.replace('<', r"\u003c").as_bytes())
    }

    fn write_char_escape<W: ?Sized + Write>(
        &mut self,
        out: &mut W,
        escape: CharEscape,
    ) -> io::Result<()> {
        let control = match escape {
            CharEscape::Backspace => '\x08',
            CharEscape::FormFeed => '\x0c',
            CharEscape::LineFeed => '\n',
            CharEscape::CarriageReturn => '\r',
            CharEscape::Tab => '\t',
            CharEscape::AsciiControl(byte) => byte.into(),
            printable => return CompactFormatter.write_char_escape(out, printable),
        };
        self.write_string_fragment(out, &control.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_end_the_script_or_reorder_a_line() {
        let text = "</script><!--\"é\\\n\x1b\u{202e}";
        let json = inert_json(&text).unwrap();
        assert!(!json.contains('<'), "{json}");
        let read: String = serde_json::from_str(&json).unwrap();
        assert_eq!(read, Printable(text).to_string());
    }
}
