//! `top` on a live program, in tmux.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::{Child, Command};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::{self, compile, fail, installed, privileged, succeed};
use crate::tmux::{Tmux, wait_for_exit};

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

/// The lines between the headings and the details of the chosen row.
fn rows(screen: &str) -> Vec<&str> {
    let lines = screen.lines().take(screen.lines().count() - 3).skip(3);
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
    // A stray sample in the kernel would change the paused screen while its symbols are read.
    start(&tmux, &format!("-e cpu-clock:u -p {}", target.0.id()));
    tmux.wait_until(|screen| screen.contains("grow<Shape>") && screen.contains("ind_jump"));
    tmux.wait_until(|screen| samples(screen) > 50 && !screen.contains("reading"));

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
    tmux.press(&["c"]);
    let callers = tmux.wait_for("Callers of grow<Shape>");
    let words = Vec::from_iter(rows(&callers).iter().flat_map(|it| it.split_whitespace()));
    assert!(
        matches!(words[..], ["100.0%", _, "main", "shapes"]),
        "{callers}"
    );
    tmux.press(&["Enter"]);
    tmux.wait_for("grow(a, step);");
    for page in ["Callers of", "grow<Shape> in shapes"] {
        tmux.press(&["Escape"]);
        tmux.wait_for(page);
    }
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

/// A debuginfod server that has one file, and holds that back until it is sent to the server.
fn slow_server(build_id: String) -> (String, mpsc::Sender<Vec<u8>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let (release, file) = mpsc::channel();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let request = String::from_iter(lines.take_while(|line| !line.is_empty()));
            let (status, body) = match request.contains(&build_id) {
                true => ("200 OK", file.recv().unwrap_or_default()),
                false => ("404 Not Found", Vec::new()),
            };
            let length = body.len();
            let head = format!(
                "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n"
            );
            let _ = stream.write_all(&[head.as_bytes(), &body].concat());
        }
    });
    (url, release)
}

#[test]
fn rows_and_keys_do_not_wait_for_symbols() {
    let Some(tmux) = set_up() else { return };
    let unstripped = fs::read(tmux.path("shapes")).unwrap();
    succeed(Command::new("strip").arg(tmux.path("shapes")));
    let build_id = object::Object::build_id(&object::File::parse(&*unstripped).unwrap());
    let build_id = build_id
        .unwrap()
        .unwrap()
        .iter()
        .map(|it| format!("{it:02x}"));
    let (url, release) = slow_server(build_id.collect());
    let variables =
        format!("DEBUGINFOD_URLS={url} DEBUGINFOD_CACHE_PATH=$PWD/cache DEBUGINFOD_TIMEOUT=600");
    tmux.press(&[&format!("export {variables}"), "Enter"]);
    tmux.run(&["resize-window", "-x", "80", "-y", "24"]);
    let target = busy(&tmux);
    start(&tmux, &format!("-p {}", target.0.id()));

    let is_unnamed =
        |screen: &str| screen.contains("shapes+0x") && screen.contains("reading the symbols");
    let first = tmux.wait_until(is_unnamed);
    tmux.wait_until(|screen| is_unnamed(screen) && rows(screen)[0] != rows(&first)[0]);
    tmux.press(&["Enter"]);
    tmux.wait_for("reading the code");
    tmux.press(&["Escape"]);
    tmux.wait_for("Indirect targets");
    tmux.press(&["2"]);
    tmux.wait_until(|screen| is_unnamed(screen) && screen.contains("Of branches"));

    release.send(unstripped).unwrap();
    tmux.wait_until(|screen| screen.contains("grow<Shape>") && !screen.contains("shapes+0x"));
    tmux.press(&["q"]);
    wait_for_exit(&tmux, 0);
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
    tmux.run(&["resize-window", "-x", "80", "-y", "50"]);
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
    let mut table = screen.lines().filter(|line| !line.starts_with("tracer:"));
    assert!(table.all(|line| line.chars().count() <= 80), "{screen}");

    start(&tmux, "-- ./absent");
    assert!(wait_for_exit(&tmux, 1).contains("cannot run ./absent"));
}

#[test]
fn a_pipe_is_refused() {
    let message = fail(support::tracer().args(["top", "--", "true"]));
    assert!(message.contains("needs a terminal"), "{message}");
}
