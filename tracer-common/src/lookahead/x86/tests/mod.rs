//! The interpreter against things that it shares no code with: the CPU, and iced-x86.

mod accesses;
mod any_code;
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
    let mut words = [0; 2];
    let length = bytes.len().min(16);
    bytemuck::bytes_of_mut(&mut words)[..length].copy_from_slice(&bytes[..length]);
    machine.core.code.window[..2].copy_from_slice(&words);
    machine.decoded_to = 0;
    machine.decode_next(0).unwrap();
    machine.instruction
}
