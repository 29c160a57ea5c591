//! A shell in a tmux server of the test's own.

use std::process::Command;
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::support::succeed;

const PATIENCE: Duration = Duration::from_secs(60);

pub struct Tmux(TempDir);

impl Tmux {
    pub fn new() -> Self {
        let tmux = Self(tempfile::tempdir().unwrap());
        let folder = tmux.0.path().to_str().unwrap();
        tmux.run(&[
            "new-session",
            "-d",
            "-x160",
            "-y50",
            "-c",
            folder,
            "bash --norc",
        ]);
        tmux
    }

    pub fn path(&self, name: &str) -> std::path::PathBuf {
        self.0.path().join(name)
    }

    fn command(&self) -> Command {
        let mut command = Command::new("tmux");
        command.envs(crate::support::ISOLATION);
        command
            .args(["-u", "-f", "/dev/null", "-S"])
            .arg(self.path("socket"));
        command.env("HISTFILE", "").env_remove("SUDO_UID");
        command
    }

    pub fn run(&self, arguments: &[&str]) -> String {
        succeed(self.command().args(arguments)).stdout
    }

    /// Presses keys, by tmux's names. Any other word is typed.
    pub fn press(&self, keys: &[&str]) {
        self.run(&[&["send-keys"], keys].concat());
    }

    pub fn screen(&self) -> String {
        self.run(&["capture-pane", "-pJ"])
    }

    #[track_caller]
    pub fn wait_until(&self, is_there: impl Fn(&str) -> bool) -> String {
        let start = Instant::now();
        loop {
            let screen = self.screen();
            if is_there(&screen) {
                return screen;
            }
            assert!(start.elapsed() < PATIENCE, "still at:\n{screen}");
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) -> String {
        self.wait_until(|screen| screen.contains(text))
    }
}

impl Drop for Tmux {
    fn drop(&mut self) {
        let _ = self.command().arg("kill-server").output();
    }
}

#[track_caller]
pub fn wait_for_exit(tmux: &Tmux, status: u8) -> String {
    let screen = tmux.wait_for(&format!("restored {status}"));
    let modes = tmux.run(&["display-message", "-p", "#{alternate_on} #{cursor_flag}"]);
    assert_eq!(modes.trim(), "0 1");
    screen
}
