//! The page in a second browser. Firefox is not driven: a script in the page follows every link,
//! and prints what it found.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::{fs, thread};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use serde_json::json;
use tracer::model::StackKind;

use crate::browser::{PATIENCE, PRELUDE};
use crate::fixtures::{Program, spinning};
use crate::html::page_of;
use crate::html_answers::diff_page;
use crate::scene::Scene;
use crate::support::{self, installed};

/// They let the page print, let it change its address freely, and keep Firefox off the network.
const PREFERENCES: &str = r#"
user_pref("browser.dom.window.dump.enabled", true);
user_pref("dom.navigation.navigationRateLimit.count", 0);
user_pref("dom.navigation.locationChangeRateLimit.count", 0);
user_pref("network.dns.disabled", true);
user_pref("network.proxy.type", 0);
"#;
const CRAWL: &str = r#"crawl().then(
    (found) => dump(`\nfound ${JSON.stringify({ ...found, errors })}\n`),
    (error) => dump(`\nfound ${JSON.stringify({ errors: [String(error)] })}\n`))"#;

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn every_view_of_a_report_and_of_a_diff_opens_in_firefox() {
    if !installed(&["firefox-esr"]) {
        return;
    }
    let scene = Scene::new();
    let program = Program::open(&scene.binary);
    let stacks = [("old", "main spin leaf"), ("new", "[cut] spin other")];
    let [old, new] =
        stacks.map(|(name, stack)| program.record_folded(scene.path(name), &[(9, stack)]));
    let pages = [
        page_of(&spinning(&scene, StackKind::Consecutive), ""),
        diff_page(&old, &new, ""),
    ];
    for page in &pages {
        let text = fs::read_to_string(page).unwrap();
        let text = text.replacen("<body>", &format!("<body><script>{PRELUDE}</script>"), 1);
        fs::write(page, format!("{text}<script>{CRAWL}</script>")).unwrap();
    }
    let profile = tempfile::tempdir().unwrap();
    fs::write(profile.path().join("user.js"), PREFERENCES).unwrap();
    let mut command = Command::new("firefox-esr");
    command.args(["--headless", "--offline", "--no-remote", "--profile"]);
    command
        .arg(profile.path())
        .args(&pages)
        .env("HOME", profile.path());
    command
        .process_group(0)
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    let mut firefox = command.spawn().unwrap();
    let lines = BufReader::new(firefox.stdout.take().unwrap()).lines();
    let (send, results) = mpsc::channel();
    thread::spawn(move || {
        let lines = lines.map_while(Result::ok);
        let mut found = lines.filter_map(|it| Some(support::json(it.strip_prefix("found ")?)));
        found.try_for_each(|it| send.send(it))
    });
    let results = pages.map(|_| results.recv_timeout(PATIENCE));
    let _ = killpg(Pid::from_raw(firefox.id().cast_signed()), Signal::SIGKILL);
    firefox.wait().unwrap();
    for found in results.map(|it| it.expect("Firefox did not answer")) {
        assert_eq!(
            [&found["dead"], &found["errors"]],
            [&json!([]); 2],
            "{found}"
        );
        assert!(found["links"].as_u64() > Some(20), "{found}");
    }
}
