//! Downloads from elfutils' debuginfod, and from servers that misbehave. All are on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::{fs, thread};

use crate::lab::{Lab, assert_says, names};
use crate::stage::{Running, eventually};
use crate::support::{Finished, finish};

/// Records a stripped program, whose whole and debug files are in `served`.
fn recorded(tools: &[&str]) -> Option<Lab> {
    let lab = Lab::live(tools)?;
    lab.run(
        "mkdir served; gcc -O2 -g $SRC/inlining.c -o app; objcopy --only-keep-debug app served/app.debug
         strip app; cp app served; tracer run --lbr -F 1000 -N -o a.data -- ./app",
    );
    Some(lab)
}

fn script(lab: &Lab, variables: &str) -> Finished {
    lab.run(&format!(
        "{variables} tracer script a.data --json --lines --dso app"
    ))
}

/// A server that sends `response` to each request, and then keeps the connection open.
fn serving(response: Vec<u8>) -> String {
    serving_only("GET ", response)
}

/// Like [`serving`], but a request is forbidden unless one of its lines starts with `wanted`.
fn serving_only(wanted: &'static str, response: Vec<u8>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        let mut open = Vec::new();
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let lines = Vec::from_iter(lines.take_while(|it| !it.is_empty()));
            let _ = stream.write_all(match lines.iter().any(|it| it.starts_with(wanted)) {
                true => &response,
                false => {
                    b"HTTP/1.1 403 Forbidden\r\nConnection: close\r\nContent-Length: 0\r\n\r\n"
                }
            });
            open.push(stream);
        }
    });
    url
}

fn response(length: usize, body: &[u8]) -> Vec<u8> {
    let head = format!("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n");
    [head.as_bytes(), body].concat()
}

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port()
}

#[test]
fn elfutils_serves_debug_files_and_executables_and_shares_its_cache() {
    let Some(lab) = recorded(&["gcc", "debuginfod", "debuginfod-find", "ip", "nsenter"]) else {
        return;
    };
    // debuginfod listens on every interface, so it gets a network that has only loopback.
    let start =
        "ip link set lo up; echo; exec debuginfod -p 8002 -d :memory: -c 1 -F served 2> log";
    let mut server = Running::start(&mut lab.command(&format!("exec unshare -n sh -ec '{start}'")));
    server.await_line();
    let client = format!(
        "DEBUGINFOD_URLS=http://127.0.0.1:8002/ nsenter -n -t {}",
        server.id()
    );
    eventually("the server has both files", || {
        let find = format!("rm -rf probe; DEBUGINFOD_CACHE_PATH=probe {client} debuginfod-find");
        finish(&mut lab.command(&format!("{find} debuginfo ./app; {find} executable ./app"))).code
            == Some(0)
    });
    let script_line = format!("{client} $TRACER script a.data --json --lines --dso app");
    let fetched = lab.run(&script_line);
    assert_says(&fetched.stdout, r#""sym":"innermost""#);
    let local =
        "DEBUGINFOD_CACHE_PATH=none tracer script a.data --json --lines --dso app --symfs served";
    assert_eq!(lab.run(local).stdout, fetched.stdout);

    lab.run("mv app gone; rm -r .cache");
    assert_eq!(lab.run(&script_line).stdout, fetched.stdout);
    lab.run("cmp .cache/debuginfod_client/*/executable gone");
    drop(server);
    assert_eq!(script(&lab, "").stdout, fetched.stdout);
    let found = lab.run(&format!(
        "DEBUGINFOD_URLS=http://127.0.0.1:{} debuginfod-find debuginfo ./gone",
        free_port()
    ));
    assert_says(&found.stdout, ".cache/debuginfod_client/");
}

#[test]
fn a_bad_server_costs_a_notice_and_the_next_one_is_asked() {
    let Some(lab) = recorded(&["gcc"]) else {
        return;
    };
    let right = fs::read(lab.path("served/app.debug")).unwrap();
    lab.run("gcc -O2 -g -DWORK=wrong $SRC/inlining.c -o wrong");
    let wrong = fs::read(lab.path("wrong")).unwrap();
    let good = serving(response(right.len(), &right));
    let servers = [
        (format!("http://127.0.0.1:{}", free_port()), "refused"),
        (serving(Vec::new()), "DEBUGINFOD_TIMEOUT"),
        (
            serving(response(right.len(), &right[..2000])),
            "DEBUGINFOD_TIMEOUT",
        ),
        (
            serving(response(wrong.len(), &wrong)),
            "it sent a file with build ID",
        ),
        (
            serving(response(6, b"<html>")),
            "it sent a file without a build ID",
        ),
        (serving(response(1 << 40, b"")), "DEBUGINFOD_MAXSIZE"),
    ];
    for (url, why) in servers {
        let patience = if why == "DEBUGINFOD_TIMEOUT" { 1 } else { 60 };
        let printed = script(
            &lab,
            &format!("DEBUGINFOD_TIMEOUT={patience} DEBUGINFOD_URLS={url}"),
        );
        assert_eq!(printed.stderr.matches(why).count(), 1, "{}", printed.stderr);
        assert!(!names(&printed).contains("work") && !names(&printed).contains("wrong"));
        assert_eq!(lab.run("find . -name debuginfo").stdout, "");
        if patience > 1 {
            assert!(
                names(&script(&lab, &format!("DEBUGINFOD_URLS='{url} {good}'"))).contains("work")
            );
            lab.run("rm -r .cache");
        }
    }
}

#[test]
fn the_variables_mean_what_they_do_to_elfutils() {
    let Some(lab) = recorded(&["gcc"]) else {
        return;
    };
    let file = fs::read(lab.path("served/app.debug")).unwrap();
    let url = serving_only("x-token: a:b", response(file.len(), &file));
    fs::write(lab.path("headers"), "no header\r\nX-Token: a:b\r\n").unwrap();
    let ask = |headers: &str, urls: &str| {
        let limits = "DEBUGINFOD_TIMEOUT=0 DEBUGINFOD_MAXTIME=0 DEBUGINFOD_MAXSIZE=0";
        script(
            &lab,
            &format!("{limits} DEBUGINFOD_HEADERS_FILE={headers} DEBUGINFOD_URLS='{urls}'"),
        )
    };
    for (headers, policy, said) in [
        ("", "", "403"),
        ("absent", "", "cannot read DEBUGINFOD_HEADERS_FILE"),
        ("headers", "ima:enforcing", "skipping the debuginfod server"),
    ] {
        assert_says(&ask(headers, &format!("{policy} {url}")).stderr, said);
        assert_eq!(lab.run("find . -name debuginfo").stdout, "");
    }
    let urls = format!(
        "ima:enforcing http://127.0.0.1:{} ima:ignore {url}",
        free_port()
    );
    assert!(names(&ask("headers", &urls)).contains("work"));
}

#[test]
fn a_folder_can_stand_for_a_server() {
    let Some(lab) = recorded(&["gcc"]) else {
        return;
    };
    lab.run("id=$(readelf -n app | awk '/Build ID/ {print $3}'); install -D served/app.debug www/buildid/$id/debuginfo");
    assert!(names(&script(&lab, "DEBUGINFOD_URLS=file://$PWD/www")).contains("work"));
}

#[test]
fn a_terminal_shows_a_slow_download() {
    let Some(lab) = recorded(&["gcc", "script"]) else {
        return;
    };
    let url = serving(response(9000, &[0; 4096]));
    let variables = format!("TERM=xterm DEBUGINFOD_TIMEOUT=2 DEBUGINFOD_URLS={url}");
    let shown = lab.run(&format!(
        "{variables} script -qec '$TRACER report a.data --dso app' /dev/null < /dev/null"
    ));
    assert_says(&shown.stdout, "debuginfod: app");
}
