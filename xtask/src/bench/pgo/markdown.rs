//! Renders a Markdown file as HTML, a hundred times in each round. It is no module of xtask.

use std::hash::{DefaultHasher, Hash, Hasher};

use pulldown_cmark::{Options, Parser, html};

fn main() {
    let arguments = Vec::from_iter(std::env::args());
    let text = std::fs::read_to_string(&arguments[1]).unwrap();
    let mut page = String::new();
    for _ in 0..100 * arguments[2].parse::<u32>().unwrap() {
        page.clear();
        html::push_html(&mut page, Parser::new_ext(&text, Options::all()));
    }
    let mut checksum = DefaultHasher::new();
    page.hash(&mut checksum);
    println!("{:x}", checksum.finish());
}
