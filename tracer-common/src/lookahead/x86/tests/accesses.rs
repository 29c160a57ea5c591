//! Compares a trace's memory accesses with those that iced-x86 finds at each single step.

use std::collections::VecDeque;

use iced_x86::{Instruction, InstructionInfoFactory, Mnemonic, OpAccess, Register};
use libc::user_regs_struct;

use super::tracee::thread;
use crate::branch::RuntimeAddr;
use crate::lookahead::{AccessKind, MAX_ACCESSES, PackedAccess};

#[derive(Default)]
pub struct AccessCheck {
    expected: VecDeque<PackedAccess>,
    is_cut_short: bool,
    stack_end: u64,
    listed: usize,
    unlisted: usize,
}

impl AccessCheck {
    /// Starts on another trace.
    pub fn expect(&mut self, accesses: &[PackedAccess], stack_end: u64) {
        self.expected = accesses.iter().copied().collect();
        (self.is_cut_short, self.stack_end) = (accesses.len() == MAX_ACCESSES, stack_end);
    }

    /// Call this before each step. If the next listed access is of this instruction, it must be right.
    pub fn compare(&mut self, instruction: &Instruction, regs: user_regs_struct, name: &str) {
        // The rounds of a long copy are not listed, so those that are cannot be told from them.
        let is_repeated = instruction.is_string_instruction();
        let real = self.real_accesses(instruction, regs);
        let mut listed = 0;
        while listed < real.len()
            && let Some(next) = self
                .expected
                .front()
                .filter(|it| it.ip.0 == instruction.ip())
        {
            if !real.contains(next) {
                assert!(
                    is_repeated,
                    "{name}: {instruction} did {real:x?}, not {next:x?}"
                );
                break;
            }
            self.expected.pop_front();
            listed += 1;
        }
        self.listed += listed;
        if !(is_repeated || self.is_cut_short && self.expected.is_empty()) {
            self.unlisted += real.len() - listed;
        }
    }

    /// A false entry would block the list, and leave all later accesses unlisted.
    pub fn assert_nearly_all_were_listed(&self, name: &str) {
        let (listed, unlisted) = (self.listed, self.unlisted);
        assert!(
            listed > 100 && unlisted * 20 < listed,
            "{name}: {listed} accesses were listed, and {unlisted} not"
        );
        println!("accesses {name} {listed} {unlisted}");
    }

    fn real_accesses(
        &self,
        instruction: &Instruction,
        regs: user_regs_struct,
    ) -> Vec<PackedAccess> {
        let general = thread(regs).registers;
        let value = |register: Register, _, _| match register {
            Register::FS => Some(regs.fs_base),
            _ if register.is_segment_register() => Some(0),
            _ => general.get(register.full_register().number()).copied(),
        };
        let is_atomic = instruction.has_lock_prefix() || instruction.mnemonic() == Mnemonic::Xchg;
        let mut accesses = Vec::new();
        for used in InstructionInfoFactory::new()
            .info(instruction)
            .used_memory()
        {
            let address = used.virtual_address(0, value).unwrap_or(0);
            if used.base() == Register::RSP || (regs.rsp - 128..self.stack_end).contains(&address) {
                continue;
            }
            let kinds: &[_] = match used.access() {
                _ if is_atomic => &[AccessKind::Atomic],
                OpAccess::Read | OpAccess::CondRead => &[AccessKind::Load],
                OpAccess::Write | OpAccess::CondWrite => &[AccessKind::Store],
                OpAccess::ReadWrite | OpAccess::ReadCondWrite => {
                    &[AccessKind::Load, AccessKind::Store]
                }
                _ => &[],
            };
            let size = used
                .memory_size()
                .size()
                .max(instruction.memory_size().size());
            let (ip, address) = (RuntimeAddr(instruction.ip()), RuntimeAddr(address));
            accesses.extend(
                kinds
                    .iter()
                    .map(|&kind| PackedAccess::new(ip, address, size as u64, kind)),
            );
        }
        accesses
    }
}
