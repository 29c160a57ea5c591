//! Decodes machine code from its first byte to its last, as objdump does.

use std::ops::Range;

use anyhow::{Result, bail};
use iced_x86::{DecoderOptions, Formatter, IntelFormatter, MemorySizeOptions};
use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64;

use crate::isa::{arm64_branch, x86_kind};
use crate::model::{Arch, BranchKind, Vaddr};

/// One instruction, or bytes that are none.
pub struct Decoded {
    /// Where it is in the code that was given.
    pub bytes: Range<usize>,
    pub text: String,
    pub kind: Option<BranchKind>,
    /// Where a direct branch leads.
    pub target: Option<Vaddr>,
}

pub fn disassemble(arch: Arch, code: &[u8], start: Vaddr) -> Result<Vec<Decoded>> {
    Ok(match arch {
        Arch::X86_64 => x86(64, code, start),
        Arch::X86 => x86(32, code, start),
        Arch::Arm64 => arm64(code, start),
        Arch::Unknown => bail!("only x86 and arm64 code can be disassembled"),
    })
}

fn x86(bitness: u32, code: &[u8], start: Vaddr) -> Vec<Decoded> {
    let mut formatter = IntelFormatter::new();
    let options = formatter.options_mut();
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_branch_leading_zeros(false);
    options.set_show_branch_size(false);
    options.set_space_after_operand_separator(true);
    options.set_memory_size_options(MemorySizeOptions::Minimal);

    let (mut all, mut at) = (Vec::new(), 0);
    while at < code.len() {
        let ip = start.0.wrapping_add(at as u64);
        let instruction =
            iced_x86::Decoder::with_ip(bitness, &code[at..], ip, DecoderOptions::NONE).decode();
        let decoded = if instruction.is_invalid() {
            byte(code, at)
        } else {
            let mut text = String::new();
            formatter.format(&instruction, &mut text);
            let target = instruction.near_branch_target();
            Decoded {
                bytes: at..at + instruction.len(),
                text,
                kind: x86_kind(&instruction),
                target: (target != 0).then_some(Vaddr(target)),
            }
        };
        at = decoded.bytes.end;
        all.push(decoded);
    }
    all
}

fn arm64(code: &[u8], start: Vaddr) -> Vec<Decoded> {
    let (words, rest) = code.as_chunks();
    let instructions = words.iter().zip((0..).step_by(4)).map(|(bytes, at)| {
        let (pc, word) = (start.0.wrapping_add(at as u64), u32::from_le_bytes(*bytes));
        let branch = arm64_branch(word);
        let distance = branch.and_then(|(_, distance)| distance);
        Decoded {
            bytes: at..at + 4,
            text: arm64_text(bytes, pc).unwrap_or_else(|| format!(".inst {word:#010x}")),
            kind: branch.map(|(kind, _)| kind),
            target: distance.map(|distance| Vaddr(pc.wrapping_add_signed(distance.into()))),
        }
    });
    let leftover = (code.len() - rest.len()..code.len()).map(|at| byte(code, at));
    instructions.chain(leftover).collect()
}

fn arm64_text(bytes: &[u8], pc: u64) -> Option<String> {
    let decoder = a64::InstDecoder::default();
    let instruction = decoder.decode(&mut U8Reader::new(bytes)).ok()?;
    let mut text = instruction.to_string();
    // The decoder does not know where the instruction is, and writes `$+0x10`.
    for operand in instruction.operands {
        if let a64::Operand::PCOffset(distance) = operand {
            let is_paged = instruction.opcode == a64::Opcode::ADRP;
            let base = if is_paged { pc & !0xfff } else { pc };
            let address = format!("{:#x}", base.wrapping_add_signed(distance));
            text = text.replace(&operand.to_string(), &address);
        }
    }
    Some(text)
}

fn byte(code: &[u8], at: usize) -> Decoded {
    Decoded {
        bytes: at..at + 1,
        text: format!(".byte {:#04x}", code[at]),
        kind: None,
        target: None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_bytes_are_covered_once_and_in_order() {
        let mut random = fastrand::Rng::with_seed(6);
        let code = Vec::from_iter((0..800_003).map(|_| random.u8(..)));
        for (arch, len) in [
            (Arch::X86_64, 50_000),
            (Arch::X86, 50_000),
            (Arch::Arm64, code.len()),
        ] {
            let mut next = 0;
            for decoded in disassemble(arch, &code[..len], Vaddr(u64::MAX - 99)).unwrap() {
                assert_eq!(decoded.bytes.start, next);
                assert!(!decoded.text.is_empty());
                next = decoded.bytes.end;
            }
            assert_eq!(next, len);
        }
    }
}
