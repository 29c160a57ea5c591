//! The terminal that `top` takes over.

use crate::support::installed;
use crate::tmux::{Tmux, wait_for_exit};

/// Not a test by itself: the next one runs it in tmux.
#[test]
#[ignore = "takes the terminal and panics"]
fn panics_on_the_screen() {
    let mut screen = crate::render::top::Screen::take().unwrap();
    screen.draw(|_| {}).unwrap();
    screen.draw(|_| panic!("on purpose")).unwrap();
}

#[test]
fn a_panic_restores_the_terminal_and_can_be_read() {
    if !installed(&["tmux"]) {
        return;
    }
    let tmux = Tmux::new();
    let line = format!(
        "modes=$(stty -g); RUST_BACKTRACE=0 '{}' --ignored --nocapture panics_on_the_screen; \
         status=$?; [ $modes = $(stty -g) ] && echo restored $status",
        std::env::current_exe().unwrap().display()
    );
    tmux.press(&[&line, "Enter"]);
    assert!(wait_for_exit(&tmux, 101).contains("on purpose"));
}
