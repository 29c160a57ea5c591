//! One hot function on the page: its control-flow graph beside its annotated code.

use maud::{Markup, html};

use super::graph;
use crate::analysis::annotate::Listing;
use crate::model::Printable;
use crate::render::listing::{Detail, Line, Role, Sheet};

/// The ID of a basic block's lines.
pub fn anchor(function: usize, block: usize) -> String {
    format!("f{function}b{block}")
}

pub fn render(number: usize, listing: &Listing) -> Markup {
    let sheet = Sheet::new(listing, Detail::Hot);
    let hottest = listing.instructions[listing.hottest()].block;
    html! {
        details open[number == 0] {
            summary {
                b { (listing.name) }
                span { (Printable(listing.name.short_dso())) }
                span.shares { (listing.shares()) }
            }
            div.function {
                div.graph { (graph::render(number, listing)) }
                div.listing {
                    pre.heading { (sheet.heading) }
                    @for lines in sheet.lines.chunk_by(|a, b| a.block == b.block) {
                        @let block = lines[0].block;
                        pre.hottest[block == Some(hottest)] id=[block.map(|it| anchor(number, it))] {
                            @for line in lines { (spans(line)) "\n" }
                        }
                    }
                }
            }
        }
    }
}

fn spans(line: &Line) -> Markup {
    let class = |role| match role {
        Role::Hot => Some("hot"),
        Role::Warm => Some("warm"),
        Role::Plain => None,
        Role::Faint => Some("faint"),
        Role::Arrow => Some("arrow"),
        Role::Name => Some("name"),
        Role::Source => Some("source"),
        Role::Type => Some("type"),
    };
    html! {
        @for (role, text) in &line.spans {
            @match class(*role).filter(|_| !text.trim().is_empty()) {
                Some(class) => span class=(class) { (text) },
                None => (text),
            }
        }
    }
}
