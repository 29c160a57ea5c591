//! A client of gdb's remote protocol, as far as single steps through QEMU's guest need it.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;

use anyhow::{Context, Result, ensure};

pub struct Debugger(BufReader<UnixStream>);

/// The general registers of x86-64 in the protocol's order, and then the instruction pointer.
pub struct Registers([u64; 17]);

impl Registers {
    pub fn fourth_argument(&self) -> u64 {
        self.0[2]
    }

    pub fn sp(&self) -> u64 {
        self.0[7]
    }

    pub fn ip(&self) -> u64 {
        self.0[16]
    }
}

fn word(hex: &str, index: usize) -> Option<u64> {
    let digits = hex.get(16 * index..)?.get(..16)?;
    Some(u64::from_str_radix(digits, 16).ok()?.swap_bytes())
}

impl Debugger {
    /// Connecting stops the guest.
    pub fn connect(socket: &Path) -> Result<Self> {
        let mut debugger = Self(BufReader::new(UnixStream::connect(socket)?));
        debugger.reply()?;
        Ok(debugger)
    }

    fn reply(&mut self) -> Result<String> {
        let mut packet = Vec::new();
        self.0.skip_until(b'$')?;
        self.0.read_until(b'#', &mut packet)?;
        ensure!(
            packet.pop().is_some() && !packet.starts_with(b"W"),
            "the guest has ended"
        );
        self.0.read_exact(&mut [0; 2])?;
        Ok(String::from_utf8(packet)?)
    }

    fn ask(&mut self, request: &str) -> Result<String> {
        let sum = request.bytes().fold(0, u8::wrapping_add);
        (self.0.get_mut()).write_all(format!("+${request}#{sum:02x}").as_bytes())?;
        self.reply()
    }

    fn registers(&mut self) -> Result<Registers> {
        let hex = self.ask("g")?;
        let words = Option::<Vec<_>>::from_iter((0..17).map(|index| word(&hex, index)));
        Ok(Registers(
            words
                .and_then(|it| it.try_into().ok())
                .context("registers are missing")?,
        ))
    }

    pub fn read_word(&mut self, address: u64) -> Result<u64> {
        word(&self.ask(&format!("m{address:x},8"))?, 0).context("the memory cannot be read")
    }

    /// Runs one instruction, with interrupts and timers held back.
    pub fn step(&mut self) -> Result<Registers> {
        self.ask("s")?;
        self.registers()
    }

    /// Lets the guest run on.
    pub fn detach(mut self) -> Result<()> {
        self.ask("D").map(drop)
    }

    pub fn run_to(&mut self, address: u64) -> Result<Registers> {
        self.ask(&format!("Z1,{address:x},1"))?;
        self.ask("c")?;
        self.ask(&format!("z1,{address:x},1"))?;
        self.registers()
    }
}
