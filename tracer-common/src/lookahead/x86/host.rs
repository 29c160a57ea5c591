//! What the interpreter needs from the place where it runs.

use super::machine::Machine;
use crate::lookahead::core::host::{MemoryHost, declare_routines};
use crate::lookahead::core::trace::Step;

/// The kernel, or a test.
pub trait Host: MemoryHost {
    /// Calls [`Routine::run`], as [`MemoryHost::call_memory`] does for the core's routines.
    #[inline]
    fn call(&mut self, routine: Routine, machine: &mut Machine, first: u64, second: u64) -> Step {
        routine.run(self, machine, first, second)
    }
}

/// Like [`with_memory_routines`](crate::with_memory_routines), for the routines of x86-64.
#[macro_export]
macro_rules! with_routines {
    ($then:ident, $($first:tt)*) => {
        $then! {
            $($first)*;
            FindBlock, find_block, "Finds a block, and compares it with the thread's code.";
            DecodeInWindow, decode_in_window, "Decodes an instruction near the end of a page.";
            Translate, translate, "Translates more of a block.";
            Decode, decode, "Decodes one instruction of a block.";
            AppendMicroOps, append_micro_ops, "Translates one instruction.";
            FindStack, find_stack, "Finds where the thread's stack ends.";
            ListOperand, list_operand, "Lists the accesses to the memory operand.";
            Shift, shift, "Runs a shift or rotation.";
            Product, product, "Runs a multiplication or division.";
            Bits, bits, "Runs an instruction that counts, tests or picks bits.";
            String, string, "Runs a string instruction.";
            Rare, rare, "Runs one of the remaining integer instructions.";
            Vector, vector, "Runs a vector or floating-point instruction.";
            RefreshVectors, refresh_vectors, "Marks vector registers as unknown at their first use.";
            LoadVector, load_vector, "Loads a vector operand.";
            WriteVector, write_vector, "Writes a vector result.";
            Lane, lane, "Computes one lane of element-wise arithmetic.";
            MaskLane, mask_lane, "Applies a write mask to one lane.";
            Shuffle, shuffle, "Computes one element of a shuffle.";
            EachElement, each_element, "Computes one element of packed integer arithmetic.";
            Text, text, "Runs a string comparison of SSE4.2.";
            TextElement, text_element, "Looks for one element of a pattern.";
            Element, element, "Moves one element.";
            Float, float, "Runs a floating-point instruction.";
            FloatOperands, float_operands, "Picks the operands of one floating-point element.";
            FloatResult, float_result, "Delivers a floating-point result.";
            FloatBound, float_bound, "Computes one bound of a floating-point result.";
        }
    };
}

with_routines!(
    declare_routines,
    /// A part of the interpreter that can be verified on its own. Its inputs are two words and the
    /// [`Machine`], in which it leaves its results.
    Routine
);

impl Routine {
    /// Does the routine's work.
    #[cfg_attr(target_arch = "bpf", inline(always))]
    pub fn run(self, host: &mut impl Host, machine: &mut Machine, first: u64, second: u64) -> Step {
        // Where a trace ends must not depend on the cache of blocks, or on listing accesses.
        if !matches!(
            self,
            Self::FindBlock
                | Self::DecodeInWindow
                | Self::Translate
                | Self::Decode
                | Self::AppendMicroOps
                | Self::ListOperand
        ) {
            machine.core.spend_on_call();
        }
        match self {
            Self::FindBlock => machine.find_block(host, first),
            Self::DecodeInWindow => machine.decode_in_window(),
            Self::Translate => machine.translate(host),
            Self::Decode => machine.decode_in_block(first),
            Self::AppendMicroOps => machine.append_micro_ops(first),
            Self::FindStack => machine.find_stack(host),
            Self::ListOperand => machine.list_operand(host),
            Self::Shift => machine.execute_shift(),
            Self::Product => machine.execute_product(),
            Self::Bits => machine.execute_bits(host),
            Self::String => machine.execute_string(host),
            Self::Rare => machine.execute_rare(host),
            Self::Vector => machine.execute_vector(host),
            Self::RefreshVectors => machine.refresh_vectors(),
            Self::LoadVector => machine.load_vector(host),
            Self::WriteVector => machine.write_vector(host),
            Self::Lane => machine.compute_lane(first),
            Self::MaskLane => machine.mask_lane(first),
            Self::Shuffle => machine.shuffle_element(first, second),
            Self::Element => machine.execute_element(),
            Self::Float => machine.execute_float(host),
            Self::FloatOperands => machine.pick_float_operands(first),
            Self::FloatBound => machine.compute_bound(first, second),
            Self::FloatResult => machine.deliver_float(first),
            Self::EachElement => machine.compute_element(second),
            Self::Text => machine.compare_text(host),
            Self::TextElement => machine.match_text_element(first, second),
        }
    }
}
