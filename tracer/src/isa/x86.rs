//! x86 instructions, in 32-bit and 64-bit code.

use iced_x86::{FlowControl, Instruction, Mnemonic};

use crate::model::BranchKind;

/// The kind that the kernel gives an x86 instruction. A zero-length call is a call like any other.
pub fn x86_kind(instruction: &Instruction) -> Option<BranchKind> {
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
