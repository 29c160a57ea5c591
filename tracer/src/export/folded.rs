//! Folded stacks, which flame graph tools read: `thread;outermost;...;innermost SAMPLES`.

use std::collections::BTreeMap;
use std::io::{self, Write};

use super::Namer;
use crate::model::Printable;
use crate::process::Symbolizer;
use crate::profile::{Profile, Site, Stack};

const UNKNOWN: &str = "[unknown]";

/// Writes one line for each distinct series of names, in order.
pub fn write(profile: &Profile, namer: &mut Namer, out: &mut impl Write) -> io::Result<()> {
    let mut lines = BTreeMap::<String, u64>::new();
    for stack in &profile.stacks {
        *lines.entry(fold(stack, namer)).or_default() += stack.weight.samples;
    }
    (lines.iter()).try_for_each(|(stack, samples)| writeln!(out, "{stack} {samples}"))
}

fn fold(stack: &Stack, namer: &mut Namer) -> String {
    let symbolizer = namer.symbolizer;
    let comm = stack.comm.as_deref().map(str::trim);
    let mut names = vec![clean(comm.filter(|it| !it.is_empty()).unwrap_or(UNKNOWN))];
    for &site in stack.frames.iter().rev() {
        match namer.frames(site) {
            [] => names.push(clean(&unnamed(site, symbolizer))),
            frames => {
                let functions = frames.iter().rev().filter_map(|it| it.function.as_deref());
                names.extend(functions.map(clean));
            }
        }
    }
    names.join(";")
}

/// Code in no known function is named after its binary, so that it makes one box and not thousands.
fn unnamed(site: Site, symbolizer: &Symbolizer) -> String {
    match site {
        Site::Code(binary, offset) => {
            let binary = symbolizer.binary(binary);
            let by_binary = || format!("[{}]", binary.short_name().trim_matches(['[', ']']));
            binary.function_name(offset).unwrap_or_else(by_binary)
        }
        Site::Unmapped(_) => UNKNOWN.into(),
        Site::Guest(_) => "[guest]".into(),
        Site::Hypervisor(_) => "[hypervisor]".into(),
    }
}

/// The format has no quoting, so a name must hold no line break and no semicolon (`[u8; 4]`).
fn clean(name: &str) -> String {
    Printable(name).to_string().replace(';', ":")
}
