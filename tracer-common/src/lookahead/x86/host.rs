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
            Translate, translate, "Finds a block, and translates more of it.";
            Decode, decode, "Decodes one instruction.";
            FindStack, find_stack, "Finds where the thread's stack ends.";
            Pace, pace, "Notes the time that an instruction takes, and lists its accesses.";
            Shift, shift, "Runs a shift or rotation.";
            Product, product, "Runs a multiplication or division.";
            Bits, bits, "Runs an instruction that counts, tests or picks bits.";
            String, string, "Runs a string instruction.";
            Rare, rare, "Runs one of the remaining integer instructions.";
            Kernel, kernel, "Runs an instruction that is modelled in the kernel alone.";
            Vector, vector, "Runs one of the remaining vector instructions.";
            LoadVector, load_vector, "Prepares the operands of a vector instruction.";
            WriteVector, write_vector, "Writes a vector result through a mask, or to memory.";
            Lanes, lanes, "Computes lanes of element-wise arithmetic.";
            MaskLane, mask_lane, "Applies a write mask to one lane.";
            Shuffle, shuffle, "Computes elements of a shuffle.";
            EachElement, each_element, "Computes elements of packed integer arithmetic.";
            Text, text, "Runs a string comparison of SSE4.2.";
            TextElement, text_element, "Looks for one element of a pattern.";
            Element, element, "Moves one element.";
            Float, float, "Computes one element of floating-point arithmetic.";
            FloatResult, float_result, "Delivers a floating-point result that is no vector.";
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
        if !matches!(self, Self::Translate | Self::Decode | Self::Pace) {
            machine.core.spend_on_call();
        }
        match self {
            Self::Translate => machine.translate(host),
            Self::Decode => machine.decode(first),
            Self::FindStack => machine.find_stack(host),
            Self::Pace => machine.pace(host),
            Self::Shift => machine.execute_shift(),
            Self::Product => machine.execute_product(),
            Self::Bits => machine.execute_bits(host),
            Self::String => machine.execute_string(host),
            Self::Rare => machine.execute_rare(host),
            Self::Kernel => machine.execute_in_kernel(host),
            Self::Vector => machine.execute_vector(host),
            Self::LoadVector => machine.load_vector(host),
            Self::WriteVector => machine.write_vector(host),
            Self::Lanes => machine.for_parts_left(host, Machine::compute_lane),
            Self::MaskLane => machine.mask_lane(first),
            Self::Shuffle => machine.for_parts_left(host, Machine::shuffle_element),
            Self::Element => machine.execute_element(),
            Self::Float => machine.compute_float(),
            Self::FloatResult => machine.deliver_float(first),
            Self::EachElement => machine.for_parts_left(host, Machine::compute_element),
            Self::Text => machine.compare_text(host),
            Self::TextElement => machine.match_text_element(first, second),
        }
    }
}
