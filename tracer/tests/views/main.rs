//! `annotate`, `report --html` and `top`: beside objdump, in browsers and in tmux.

mod annotate;
mod browser;
mod disassembly;
mod firefox;
mod fixtures;
mod html;
mod html_answers;
mod html_calls;
mod html_code;
mod html_names;
mod inlined;
mod namesakes;
mod naming;
#[path = "../recordings/scene.rs"]
mod scene;
#[path = "../support/mod.rs"]
mod support;
mod tmux;
mod top;
