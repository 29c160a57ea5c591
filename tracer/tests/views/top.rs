//! `top` on a live program, in tmux.

use std::fs;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::{self, compile, fail, installed, privileged};
use crate::tmux::Tmux;

/// `shapes`, running until this is dropped.
struct Busy(Child);

impl Drop for Busy {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

fn set_up() -> Option<Tmux> {
    let tmux = (privileged() && installed(&["tmux"])).then(Tmux::new)?;
    compile("g++ -O2 -g", "shapes.cpp", tmux.path("shapes"));
    Some(tmux)
}

fn busy(tmux: &Tmux) -> Busy {
    Busy(Command::new(tmux.path("shapes")).spawn().unwrap())
}

/// Starts `top`. The shell notes its ID, its status and whether the terminal's modes came back.
fn start(tmux: &Tmux, arguments: &str) {
    let script = format!(
        "clear; modes=$(stty -g)
        sh -c 'echo $$ > pid; exec \"$@\"' - '{}' top {arguments}
        status=$?; [ $modes = $(stty -g) ] && echo restored $status",
        env!("CARGO_BIN_EXE_tracer")
    );
    fs::write(tmux.path("script"), script).unwrap();
    tmux.press(&["bash script", "Enter"]);
}

fn pid(tmux: &Tmux) -> Pid {
    let text = fs::read_to_string(tmux.path("pid")).unwrap();
    Pid::from_raw(text.trim().parse().unwrap())
}

#[track_caller]
fn wait_for_exit(tmux: &Tmux, status: u8) -> String {
    let screen = tmux.wait_for(&format!("restored {status}"));
    let modes = tmux.run(&["display-message", "-p", "#{alternate_on} #{cursor_flag}"]);
    assert_eq!(modes.trim(), "0 1");
    screen
}

/// The lines between the headings and the keys.
fn rows(screen: &str) -> Vec<&str> {
    let lines = screen.lines().take(49).skip(3);
    lines.filter(|line| !line.trim().is_empty()).collect()
}

fn samples(screen: &str) -> u64 {
    let before = screen.split(" samples").next().unwrap();
    before.rsplit(' ').next().unwrap().parse().unwrap_or(0)
}

#[test]
fn keys_pause_sort_search_and_open_the_code() {
    let Some(tmux) = set_up() else { return };
    let target = busy(&tmux);
    start(&tmux, &format!("-p {}", target.0.id()));
    tmux.wait_until(|screen| screen.contains("ind_jump") && samples(screen) > 50);

    tmux.press(&["p"]);
    tmux.wait_until(|screen| screen.contains("PAUSED") && screen.contains("q quit"));
    let paused = tmux.screen();
    std::thread::sleep(Duration::from_millis(1500));
    assert_eq!(tmux.screen(), paused);
    let count = |row: &&str| {
        row.split_whitespace()
            .nth(1)
            .unwrap()
            .parse::<u64>()
            .unwrap()
    };
    assert!(
        rows(&paused).iter().map(count).rev().is_sorted(),
        "{paused}"
    );

    tmux.press(&["6"]);
    tmux.wait_until(|screen| screen.contains("Est. misses") && screen.contains("ind_jump"));
    tmux.press(&["1", "Tab"]);
    tmux.wait_for("Of branches");
    // With branch hardware there are more orders to pass.
    let mut order = paused.lines().next().unwrap().to_owned();
    while !order.contains("by name") {
        tmux.press(&["s"]);
        let screen = tmux.wait_until(|screen| !screen.starts_with(&order));
        order = screen.lines().next().unwrap().to_owned();
    }
    tmux.wait_until(|screen| {
        let places = ["grow<Shape>", "main", "measure", "operator<"].map(|it| screen.find(it));
        places[0].is_some() && places.is_sorted()
    });

    tmux.press(&["/", "GROW", "Enter"]);
    tmux.wait_until(|screen| screen.contains("/GROW  q quit") && rows(screen).len() == 1);
    tmux.press(&["Enter"]);
    let code = tmux.wait_for("Esc back");
    for expected in ["grow<Shape>", "switch (step % 7) {", "►", "→"] {
        assert!(code.contains(expected), "{expected}\n{code}");
    }
    tmux.press(&["/", "<measure>", "Enter", "Enter"]);
    tmux.wait_for("measure in shapes");
    tmux.press(&["Escape"]);
    tmux.wait_for("grow<Shape> in shapes");
    tmux.press(&["Escape"]);
    tmux.wait_for("Of branches");

    for (width, height) in [("1", "1"), ("30", "5"), ("160", "50")] {
        tmux.run(&["resize-window", "-x", width, "-y", height]);
        tmux.press(&["End"]);
    }
    tmux.press(&["p"]);
    tmux.wait_until(|screen| samples(screen) > samples(&paused));
    tmux.press(&["q"]);
    assert!(wait_for_exit(&tmux, 0).contains("0 lost"));
}

#[test]
fn ctrl_c_and_signals_restore_the_terminal_and_a_hang_up_ends_it() {
    let Some(tmux) = set_up() else { return };
    let mut target = busy(&tmux);
    let arguments = format!("-p {}", target.0.id());
    for signal in [None, Some(Signal::SIGTERM), Some(Signal::SIGQUIT)] {
        start(&tmux, &arguments);
        tmux.wait_for("Indirect targets");
        match signal {
            Some(signal) => kill(pid(&tmux), signal).unwrap(),
            None => tmux.press(&["C-c"]),
        }
        wait_for_exit(&tmux, 0);
    }
    start(&tmux, &arguments);
    tmux.wait_for("Indirect targets");
    let (top, start) = (pid(&tmux), Instant::now());
    drop(tmux);
    while fs::read_link(format!("/proc/{top}/exe")).is_ok() {
        assert!(start.elapsed().as_secs() < 30, "it outlived its terminal");
        std::thread::sleep(Duration::from_millis(50));
    }
    assert!(target.0.try_wait().unwrap().is_none());
}

#[test]
fn a_command_that_ends_leaves_its_rows_its_errors_and_its_status() {
    let Some(tmux) = set_up() else { return };
    start(
        &tmux,
        "-- sh -c './shapes 50000000; echo out; echo oops >&2; exit 3'",
    );
    let screen = wait_for_exit(&tmux, 3);
    assert!(
        screen.contains("operator<") && screen.contains("the command said: oops"),
        "{screen}"
    );
    assert!(!screen.lines().any(|line| line.trim() == "out"), "{screen}");

    start(&tmux, "-- ./absent");
    assert!(wait_for_exit(&tmux, 1).contains("cannot run ./absent"));
}

#[test]
fn a_pipe_is_refused() {
    let message = fail(support::tracer().args(["top", "--", "true"]));
    assert!(message.contains("needs a terminal"), "{message}");
}

/// Not a test by itself: the next one runs it in tmux.
#[test]
#[ignore = "takes the terminal and panics"]
fn panics_on_the_screen() {
    let mut screen = tracer::output::top::Screen::take().unwrap();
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
