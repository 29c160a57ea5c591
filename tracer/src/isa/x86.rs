//! x86 instructions, in 32-bit and 64-bit code.

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind};

use super::branch::{Control, NearbyBranch, Undecodable};
use crate::model::{BranchKind, Vaddr};

/// How many bytes after the first instruction of a fused pair its branch can start.
pub(crate) const FUSION_REACH: u64 = 14;
/// No instruction of any architecture that is decoded has more bytes than this.
pub(crate) const LONGEST_INSTRUCTION: u64 = 15;

/// The kind of branch that an x86 instruction is, as the kernel names it. Unlike the kernel, this
/// counts a call to the next instruction as a call.
pub(crate) fn x86_kind(instruction: &Instruction) -> Option<BranchKind> {
    use Mnemonic::*;
    Some(match (instruction.mnemonic(), instruction.flow_control()) {
        (Syscall | Sysenter, _) | (_, FlowControl::Interrupt) => BranchKind::Syscall,
        (Sysret | Sysretq | Sysexit | Sysexitq, _) => BranchKind::Sysret,
        (Iret | Iretd | Iretq | Uiret | Erets | Eretu, _) => BranchKind::Eret,
        (Ret | Retf, _) => BranchKind::Ret,
        (Call, FlowControl::Call) => BranchKind::Call,
        (_, FlowControl::IndirectCall) => BranchKind::IndCall,
        (_, FlowControl::UnconditionalBranch) => BranchKind::Jump,
        (_, FlowControl::IndirectBranch) => BranchKind::IndJump,
        (_, FlowControl::ConditionalBranch) => BranchKind::Cond,
        _ => return None,
    })
}

/// Where control goes after an instruction.
pub(crate) fn control(instruction: &Instruction) -> Control {
    match (instruction.mnemonic(), x86_kind(instruction)) {
        (Mnemonic::Nop, _) => Control::Padding,
        // Compilers put `int3` where control must never arrive.
        (Mnemonic::Int3, _) => Control::Stop,
        (_, Some(kind)) => Control::of_branch(kind, direct_target(instruction)),
        _ if instruction.flow_control() == FlowControl::Exception => Control::Stop,
        _ => Control::Next,
    }
}

fn direct_target(instruction: &Instruction) -> Option<Vaddr> {
    use OpKind::{NearBranch16, NearBranch32, NearBranch64};
    let is_direct = matches!(
        instruction.op0_kind(),
        NearBranch16 | NearBranch32 | NearBranch64
    );
    is_direct.then(|| Vaddr(instruction.near_branch_target()))
}

pub(super) fn nearby_branch(
    bitness: u32,
    code: &[u8],
) -> Result<Option<NearbyBranch>, Undecodable> {
    // With the source at address 0, each address is a distance from the source.
    let mut decoder = Decoder::with_ip(bitness, code, 0, DecoderOptions::NONE);
    while decoder.ip() <= FUSION_REACH {
        let instruction = decoder.decode();
        if instruction.is_invalid() {
            return if instruction.ip() == 0 {
                Err(Undecodable)
            } else {
                Ok(None)
            };
        }
        if let Some(kind) = x86_kind(&instruction) {
            return Ok(Some(NearbyBranch {
                kind,
                shift: instruction.ip() as u8,
                length: instruction.len() as u8,
                distance: direct_target(&instruction).map(|target| target.0 as i32),
            }));
        }
    }
    Ok(None)
}
