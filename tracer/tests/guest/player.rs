//! The program that gets the scripted samples, and a library with one branch of each kind.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use object::{Object, ObjectSymbol};

use crate::script::{Branch, Script};
use crate::support::{compile, succeed};

/// Both have fixed addresses, so that a script can name their code before they run.
pub static PLAYER: LazyLock<PathBuf> = LazyLock::new(|| {
    let gcc = "gcc -O1 -fno-omit-frame-pointer -ffixed-r12 -ffixed-xmm7 -no-pie -Wl,-Ttext-segment=0x30000000";
    compile(gcc, "player.c", "/run/player")
});
pub static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let gcc = "gcc -shared -nostdlib -Wl,-Bsymbolic,-z,noexecstack,-Ttext-segment=0x50000000";
    compile(gcc, "branch_kinds.S", "/run/libkinds.so")
});

/// The address of a symbol in the player or its library.
pub fn address(binary: &Path, name: &str) -> u64 {
    let bytes = std::fs::read(binary).unwrap();
    let elf = object::File::parse(&*bytes).unwrap();
    elf.symbol_by_name(name).expect(name).address()
}

/// A player that runs already, for tracer to attach to.
pub struct Player(Child);

impl Player {
    pub fn start() -> Self {
        let mut command = Command::new(&*PLAYER);
        command
            .arg(&*LIBRARY)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        Self(command.spawn().unwrap())
    }

    pub fn pid(&self) -> u32 {
        self.0.id()
    }

    pub fn load_library(&mut self) {
        self.obey(b'l');
    }

    /// Returns when the script has been played, which needs someone to sample the player.
    pub fn play(&mut self, script: &Script) {
        script.load();
        self.obey(b'p');
    }

    /// Keeps the player in its loop, on a script that never ends unless the PMU samples it.
    pub fn spin(&self) {
        Script::of::<Branch>(&[[]]).load();
        self.tell(b'p');
    }

    pub fn move_to_cpu(&self, cpu: u32) {
        succeed(Command::new("taskset").args(["-pc", &cpu.to_string(), &self.pid().to_string()]));
    }

    fn tell(&self, letter: u8) {
        self.0.stdin.as_ref().unwrap().write_all(&[letter]).unwrap();
    }

    fn obey(&mut self, letter: u8) {
        self.tell(letter);
        let answer = self.0.stdout.as_mut().unwrap().read_exact(&mut [0]);
        answer.expect("the player gave up: nobody took its samples");
    }
}

impl Drop for Player {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
