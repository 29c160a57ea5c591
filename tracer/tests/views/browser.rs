//! Opens a page in headless Chromium, and runs a script in it.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::support::succeed;

/// Helpers for the script, and a list of the page's errors.
const PRELUDE: &str = r#"<script>
const errors = [];
addEventListener("error", (event) => errors.push(event.message));
addEventListener("securitypolicyviolation", (event) => errors.push(event.blockedURI));
const $$ = (selector) => [...document.querySelectorAll(selector)];
const texts = (selector) => $$(selector).map((it) => it.textContent);
const named = (selector, text) => $$(selector).find((it) => it.textContent === text);
const click = (element) => element.dispatchEvent(new MouseEvent("click", { bubbles: true, cancelable: true }));
</script>"#;

/// What the body of a JavaScript function returns in the page, which must have had no error.
pub fn evaluate(page: &Path, body: &str) -> Value {
    let folder = tempfile::tempdir().unwrap();
    let probe = format!(
        r#"<script>onload = () => {{
            let value;
            try {{ value = (() => {{ {body} }})(); }} catch (error) {{ errors.push(error.stack); }}
            document.documentElement.textContent = "RESULT " + encodeURIComponent(JSON.stringify([errors, value])) + " ";
        }}</script></body>"#
    );
    let text = fs::read_to_string(page).unwrap();
    let text = text.replacen("<body>", &format!("<body>{PRELUDE}"), 1);
    let copy = folder.path().join("page.html");
    fs::write(&copy, text.replacen("</body>", &probe, 1)).unwrap();

    let mut chromium = Command::new("chromium");
    chromium.args([
        "--headless",
        "--disable-gpu",
        "--no-first-run",
        "--disable-quic",
    ]);
    chromium.args([
        "--disable-background-networking",
        "--disable-component-update",
    ]);
    chromium.args(["--disable-sync", "--window-size=1400,900", "--dump-dom"]);
    chromium.args(nix::unistd::geteuid().is_root().then_some("--no-sandbox"));
    chromium.arg(format!(
        "--user-data-dir={}/profile",
        folder.path().display()
    ));
    let dump = succeed(chromium.arg(&copy)).stdout;
    let encoded = dump
        .split(' ')
        .skip_while(|it| !it.ends_with("RESULT"))
        .nth(1);
    let mut pieces = encoded.expect("the script did not run").split('%');
    let mut json = pieces.next().unwrap().as_bytes().to_vec();
    for (code, rest) in pieces.map(|piece| piece.split_at(2)) {
        json.push(u8::from_str_radix(code, 16).unwrap());
        json.extend(rest.bytes());
    }
    let (errors, value): (Vec<String>, Value) = serde_json::from_slice(&json).unwrap();
    assert!(errors.is_empty(), "{errors:?}");
    value
}
