//! Shortens text and names to a number of terminal columns.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::binary::plain_parts;

/// A name is cut down to its last part if fewer columns than this would be left for the one before.
const LEAST_OF_SCOPE: usize = 6;

/// Cuts off the end.
pub(super) fn cut_end(text: &str, width: usize) -> String {
    cut(text, width, 0)
}

/// Cuts off the start.
pub(super) fn cut_start(text: &str, width: usize) -> String {
    cut(text, width, width)
}

/// Cuts out the middle.
fn cut_middle(text: &str, width: usize) -> String {
    cut(text, width, width / 2)
}

/// Replaces the middle with `…`, so that up to `tail` columns of the end stay.
fn cut(text: &str, width: usize, tail: usize) -> String {
    if text.width() <= width {
        return text.to_owned();
    }
    let Some(room) = width.checked_sub(1) else {
        return String::new();
    };
    let within = |mut room: usize| {
        move |c: &char| {
            let left = room.checked_sub(c.width().unwrap_or(0));
            left.inspect(|left| room = *left).is_some()
        }
    };
    let end = Vec::from_iter(text.chars().rev().take_while(within(tail.min(room))));
    let start = text.chars().take_while(within(room.saturating_sub(tail)));
    start.chain(['…']).chain(end.into_iter().rev()).collect()
}

/// Splits `main+0x9` into `main` and `+0x9`.
pub(super) fn split_offset(name: &str) -> (&str, &str) {
    let is_offset = |&at: &usize| name[at + 3..].bytes().all(|it| it.is_ascii_hexdigit());
    name.split_at(name.rfind("+0x").filter(is_offset).unwrap_or(name.len()))
}

/// Shortens a function's name, which may end in an offset. What says least goes first: generic
/// arguments and the trait, and then the outer scopes.
pub(super) fn fit_name(name: &str, width: usize) -> String {
    match name.width() <= width {
        true => name.to_owned(),
        false => shorten(name, width, usize::MAX),
    }
}

/// A function's name with only the type or module that it is in, as `Vec::push`.
pub(super) fn brief_name(name: &str, width: usize) -> String {
    shorten(name, width, 2)
}

fn shorten(name: &str, width: usize, most_parts: usize) -> String {
    let (function, offset) = split_offset(name);
    let room = width.saturating_sub(offset.len());
    let parts = readable_parts(function);
    let mut parts = &parts[parts.len().saturating_sub(most_parts)..];
    while parts.len() > 2 && parts.join("::").width() > room {
        parts = &parts[1..];
    }
    let short = match parts {
        [scope, last] if last.width() + 2 + scope.width().min(LEAST_OF_SCOPE) <= room => {
            format!("{}::{last}", cut_end(scope, room - last.width() - 2))
        }
        [] => cut_end(function, room),
        [last] | [_, last] => cut_middle(last, room),
        _ => parts.join("::"),
    };
    cut_end(&(short + offset), width)
}

/// A closure has no name of its own, so it counts as one part with the function that holds it.
fn readable_parts(name: &str) -> Vec<String> {
    let mut parts = Vec::<String>::new();
    for part in plain_parts(name) {
        let is_closure = ["{{closure", "{closure", "{lambda"].map(|it| part.starts_with(it));
        let is_call = part == "operator()";
        match parts.last_mut() {
            Some(last) if last.ends_with("::λ") && (is_call || is_closure.contains(&true)) => {}
            Some(last) if is_closure.contains(&true) => *last += "::λ",
            _ => parts.push(part),
        }
    }
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_keeps_its_type_its_function_and_its_offset_longest() {
        let name = "<core::fmt::Formatter<W> as core::fmt::Write>::write+0xc";
        let fitted = [60, 40, 26, 20, 17, 12, 8].map(|width| fit_name(name, width));
        let expected = [
            name,
            "core::fmt::Formatter::write+0xc",
            "fmt::Formatter::write+0xc",
            "Formatter::write+0xc",
            "Forma…::write+0xc",
            "write+0xc",
            "w…te+0xc",
        ];
        assert_eq!(fitted, expected);
        assert_eq!(
            brief_name("a::b::run::{{closure}}::{{closure}}", 20),
            "b::run::λ"
        );
        for width in 0..30 {
            assert!(fit_name("日本::語語語語<é>::日本語+0x10", width).width() <= width);
        }
    }
}
