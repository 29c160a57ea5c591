//! The interpreter against things that it shares no code with: the CPU, and iced-x86.

mod accesses;
mod any_code;
mod blocks;
mod census;
mod instructions;
mod libraries;
mod programs;
mod tracee;
mod traces;
mod xsave;

use super::decode::Instruction;
use super::machine::Machine;

fn machine() -> Box<Machine> {
    Box::new(bytemuck::Zeroable::zeroed())
}

/// Decodes the instruction at the start of `bytes`.
fn decode(machine: &mut Machine, bytes: &[u8]) -> Instruction {
    let mut words = [0; 3];
    let length = bytes.len().min(16);
    bytemuck::bytes_of_mut(&mut words)[..length].copy_from_slice(&bytes[..length]);
    machine.instruction.decode(words, 0);
    machine.instruction
}
