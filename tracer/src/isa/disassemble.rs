//! Decodes machine code from its first byte to its last, as objdump does.

use std::ops::Range;

use iced_x86::{DecoderOptions, Formatter, IntelFormatter, MemorySizeOptions};
use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64;

use super::{Control, Node, arm64, arm64_branch, x86, x86_kind};
use crate::model::{Arch, BranchKind, Vaddr};

/// One instruction, or some bytes that do not decode.
pub(crate) struct Decoded {
    /// Where it is in the code that was given.
    pub bytes: Range<usize>,
    pub text: String,
    pub kind: Option<BranchKind>,
    pub address: Vaddr,
    pub control: Control,
}

impl Node for Decoded {
    fn addresses(&self) -> Range<Vaddr> {
        self.address..Vaddr(self.address.0.saturating_add(self.bytes.len() as u64))
    }

    fn control(&self) -> Control {
        self.control
    }
}

/// Decodes `code`, whose first byte is at `start`. `None` if the architecture is unknown.
pub(crate) fn disassemble(arch: Arch, code: &[u8], start: Vaddr) -> Option<Vec<Decoded>> {
    Some(match arch {
        Arch::X86_64 => x86_code(64, code, start),
        Arch::X86 => x86_code(32, code, start),
        Arch::Arm64 => arm64_code(code, start),
        Arch::Unknown => return None,
    })
}

fn x86_code(bitness: u32, code: &[u8], start: Vaddr) -> Vec<Decoded> {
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
            lone_byte(code, at, start)
        } else {
            let mut text = String::new();
            formatter.format(&instruction, &mut text);
            Decoded {
                bytes: at..at + instruction.len(),
                text,
                kind: x86_kind(&instruction),
                address: Vaddr(ip),
                control: x86::control(&instruction),
            }
        };
        at = decoded.bytes.end;
        all.push(decoded);
    }
    all
}

fn arm64_code(code: &[u8], start: Vaddr) -> Vec<Decoded> {
    let (words, rest) = code.as_chunks();
    let instructions = words.iter().zip((0..).step_by(4)).map(|(bytes, at)| {
        let (pc, word) = (start.0.wrapping_add(at as u64), u32::from_le_bytes(*bytes));
        Decoded {
            bytes: at..at + 4,
            text: arm64_text(bytes, pc).unwrap_or_else(|| format!(".inst {word:#010x}")),
            kind: arm64_branch(word).map(|(kind, _)| kind),
            address: Vaddr(pc),
            control: arm64::control(word, Vaddr(pc)),
        }
    });
    let leftover = (code.len() - rest.len()..code.len()).map(|at| lone_byte(code, at, start));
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

fn lone_byte(code: &[u8], at: usize, start: Vaddr) -> Decoded {
    Decoded {
        bytes: at..at + 1,
        text: format!(".byte {:#04x}", code[at]),
        kind: None,
        address: Vaddr(start.0.wrapping_add(at as u64)),
        control: Control::Next,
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
