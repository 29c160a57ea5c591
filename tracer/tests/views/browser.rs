//! Drives headless Chromium with real key and mouse events, over its debugging pipe.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::installed;

/// A browser that says nothing for this long has hung.
pub const PATIENCE: Duration = Duration::from_secs(120);
const CONTROL: u8 = 2;

/// Helpers for the tests' expressions, and a list of the page's errors.
pub const PRELUDE: &str = include_str!("prelude.js");

pub struct Browser {
    process: Child,
    requests: ChildStdin,
    messages: Receiver<Value>,
    session: Option<String>,
    last_id: u64,
    _profile: TempDir,
}

impl Browser {
    /// A window of 1280 by 800 pixels, or `None` if the test must be skipped.
    pub fn start() -> Option<Self> {
        let profile = installed(&["chromium"]).then(|| tempfile::tempdir().unwrap())?;
        let mut command = Command::new("sh");
        // Chromium reads requests from descriptor 3, and answers on 4.
        command.args(["-c", r#"exec chromium "$@" 3<&0 4>&1 <&- >/dev/null"#, "sh"]);
        command.args([
            "--headless",
            "--remote-debugging-pipe",
            "--disable-gpu",
            "--no-first-run",
            "--disable-quic",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--host-resolver-rules=MAP * ~NOTFOUND",
        ]);
        command.args(nix::unistd::geteuid().is_root().then_some("--no-sandbox"));
        command.arg(format!("--user-data-dir={}", profile.path().display()));
        command.arg("about:blank").process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = command.stderr(Stdio::null()).spawn().unwrap();
        let answers = BufReader::new(process.stdout.take().unwrap()).split(0);
        let (send, messages) = mpsc::channel();
        thread::spawn(move || {
            let mut answers = answers.map_while(|it| serde_json::from_slice(&it.ok()?).ok());
            answers.try_for_each(|answer| send.send(answer))
        });
        let mut browser = Self {
            requests: process.stdin.take().unwrap(),
            process,
            messages,
            session: None,
            last_id: 0,
            _profile: profile,
        };
        let target = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        let request = json!({"targetId": target["targetId"], "flatten": true});
        let attached = browser.call("Target.attachToTarget", request);
        browser.session = attached["sessionId"].as_str().map(String::from);
        browser.call("Page.enable", json!({}));
        browser.call(
            "Emulation.setFocusEmulationEnabled",
            json!({"enabled": true}),
        );
        browser.call(
            "Page.addScriptToEvaluateOnNewDocument",
            json!({"source": PRELUDE}),
        );
        browser.resize(1280);
        Some(browser)
    }

    fn send(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        let mut request = json!({"id": self.last_id, "method": method, "params": params});
        if let Some(session) = &self.session {
            request["sessionId"] = json!(session);
        }
        write!(self.requests, "{request}\0").unwrap();
        self.last_id
    }

    fn wait_for(&mut self, is_wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            let message = self.messages.recv_timeout(PATIENCE);
            let message = message.expect("Chromium did not answer");
            if is_wanted(&message) {
                return message;
            }
        }
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        let mut answer = self.wait_for(|it| it["id"] == id);
        assert!(answer["error"].is_null(), "{method}: {answer}");
        answer["result"].take()
    }

    fn load(&mut self, method: &str, params: Value) {
        self.send(method, params);
        self.wait_for(|it| it["method"] == "Page.loadEventFired");
    }

    /// Loads a page afresh. `fragment` is empty, or starts with `#`.
    pub fn open(&mut self, page: &Path, fragment: &str) {
        // The query makes each visit a load, even of the page that is open.
        let url = format!("file://{}?{}{fragment}", page.display(), self.last_id);
        self.load("Page.navigate", json!({"url": url}));
    }

    pub fn reload(&mut self) {
        self.load("Page.reload", json!({}));
    }

    pub fn back(&mut self) {
        self.see(
            "new Promise((done) => (addEventListener('hashchange', () => done()), history.back()))",
        );
    }

    pub fn resize(&mut self, width: u32) {
        let metrics =
            json!({"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", metrics);
    }

    pub fn prefer_theme(&mut self, theme: &str) {
        let features = json!([{"name": "prefers-color-scheme", "value": theme}]);
        self.call("Emulation.setEmulatedMedia", json!({"features": features}));
    }

    /// The value of an expression, once the page has settled. The page must have had no error.
    #[track_caller]
    pub fn see(&mut self, expression: &str) -> Value {
        let expression = format!("settled().then(async () => [await ({expression}), errors])");
        let request =
            json!({"expression": expression, "awaitPromise": true, "returnByValue": true});
        let mut answer = self.call("Runtime.evaluate", request);
        assert!(answer["exceptionDetails"].is_null(), "{answer:#}");
        assert_eq!(answer["result"]["value"][1], json!([]));
        answer["result"]["value"][0].take()
    }

    fn mouse(&mut self, element: &str, clicks: u8, modifiers: u8) {
        let point = self.see(&format!("pointAt({element})"));
        for count in 1..=clicks {
            for kind in ["mousePressed", "mouseReleased"] {
                let event = json!({
                    "type": kind, "x": point[0], "y": point[1],
                    "button": "left", "clickCount": count, "modifiers": modifiers,
                });
                self.call("Input.dispatchMouseEvent", event);
            }
            self.see("null");
        }
    }

    /// Clicks the middle of the element that an expression gives.
    pub fn click(&mut self, element: &str) {
        self.mouse(element, 1, 0);
    }

    pub fn double_click(&mut self, element: &str) {
        self.mouse(element, 2, 0);
    }

    /// Control-clicks an element, and returns the fragment of the tab that opens.
    pub fn open_in_new_tab(&mut self, element: &str) -> String {
        let own = self.call("Target.getTargetInfo", json!({}))["targetInfo"]["targetId"].take();
        self.mouse(element, 1, CONTROL);
        let deadline = Instant::now() + PATIENCE;
        while Instant::now() < deadline {
            let targets = self.call("Target.getTargets", json!({}));
            let all = targets["targetInfos"].as_array().unwrap().iter();
            let mut urls = all
                .filter(|it| it["targetId"] != own)
                .filter_map(|it| it["url"].as_str());
            if let Some(url) = urls.find(|it| it.starts_with("file:")) {
                return url[url.find('#').unwrap_or(url.len())..].into();
            }
            thread::sleep(Duration::from_millis(50));
        }
        panic!("no tab opened");
    }

    /// Presses a key, given as a character or by its name in the DOM.
    pub fn press(&mut self, key: &str) {
        let (code, text) = match key {
            "Tab" => (9, ""),
            "Enter" => (13, "\r"),
            "Escape" => (27, ""),
            "ArrowLeft" => (37, ""),
            "ArrowUp" => (38, ""),
            "ArrowRight" => (39, ""),
            "ArrowDown" => (40, ""),
            character => (0, character),
        };
        for (kind, text) in [("keyDown", text), ("keyUp", "")] {
            let event =
                json!({"type": kind, "key": key, "text": text, "windowsVirtualKeyCode": code});
            self.call("Input.dispatchKeyEvent", event);
        }
        self.see("null");
    }

    pub fn type_text(&mut self, text: &str) {
        text.chars().for_each(|it| self.press(&it.to_string()));
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = killpg(
            Pid::from_raw(self.process.id().cast_signed()),
            Signal::SIGKILL,
        );
        let _ = self.process.wait();
    }
}
