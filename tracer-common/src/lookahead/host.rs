//! What the interpreter needs from the place where it runs.

use super::machine::{Machine, Step};

/// The kernel, or a test.
pub trait Host: Sized {
    /// Fills `words` from the thread's memory, and says whether it could. The range starts at a
    /// multiple of eight and lies within one page.
    fn read(&mut self, address: u64, words: &mut [u64]) -> bool;

    /// Calls [`Routine::run`]. The eBPF program does so through one global function for each
    /// routine, so that the verifier checks it once and not on every path that leads to it.
    #[inline]
    fn call(&mut self, routine: Routine, machine: &mut Machine, first: u64, second: u64) -> Step {
        routine.run(self, machine, first, second)
    }
}

/// Passes the list of routines to the macro `$then`: for each its name, the name of its function
/// in the eBPF object, and what it does.
#[macro_export]
macro_rules! with_routines {
    ($then:ident) => {
        $then! {
            ReadCode, read_code, "Reads a chunk of code.";
            Decode, decode, "Decodes one instruction.";
            FindLine, find_line, "Finds or reads a line of data.";
            Load, load, "Loads up to eight bytes.";
            Store, store, "Stores up to eight bytes.";
            Shift, shift, "Runs a shift or rotation.";
            Product, product, "Runs a multiplication or division.";
            Bits, bits, "Runs an instruction that counts, tests or picks bits.";
            String, string, "Runs a string instruction.";
            Rare, rare, "Runs one of the remaining integer instructions.";
            Vector, vector, "Runs a vector or floating-point instruction.";
            LoadVector, load_vector, "Loads a vector operand.";
            WriteVector, write_vector, "Writes a vector result.";
            Lane, lane, "Computes one lane of element-wise arithmetic.";
            MaskLane, mask_lane, "Applies a write mask to one lane.";
            Shuffle, shuffle, "Computes one element of a shuffle.";
            Element, element, "Moves one element.";
            Float, float, "Runs a scalar floating-point instruction.";
            FloatBound, float_bound, "Computes one bound of a floating-point result.";
        }
    };
}

macro_rules! declare_routines {
    ($($routine:ident, $function:ident, $job:literal;)*) => {
        /// A part of the interpreter that can be verified on its own. Its inputs are two words and
        /// the [`Machine`], in which it leaves its results.
        #[derive(Clone, Copy, Debug)]
        pub enum Routine {
            $(#[doc = $job] $routine,)*
        }
    };
}
with_routines!(declare_routines);

impl Routine {
    /// Does the routine's work.
    #[cfg_attr(target_arch = "bpf", inline(always))]
    pub fn run(self, host: &mut impl Host, machine: &mut Machine, first: u64, second: u64) -> Step {
        // Where a trace ends must not depend on what earlier ones left in the cache.
        if !matches!(self, Self::Decode) {
            machine.spend_on_call();
        }
        match self {
            Self::ReadCode => machine.read_code(host, first, second),
            Self::Decode => machine.decode(first, second),
            Self::FindLine => machine.find_line(host, first, second != 0),
            Self::Load => machine.load_bytes(host, first, second),
            Self::Store => machine.store_bytes(host, first, second),
            Self::Shift => machine.execute_shift(),
            Self::Product => machine.execute_product(),
            Self::Bits => machine.execute_bits(host),
            Self::String => machine.execute_string(host),
            Self::Rare => machine.execute_rare(host),
            Self::Vector => machine.execute_vector(host),
            Self::LoadVector => machine.load_vector(host),
            Self::WriteVector => machine.write_vector(host),
            Self::Lane => machine.compute_lane(first),
            Self::MaskLane => machine.mask_lane(first),
            Self::Shuffle => machine.shuffle_element(first, second),
            Self::Element => machine.execute_element(host),
            Self::Float => machine.execute_float(host),
            Self::FloatBound => machine.compute_bound(first),
        }
    }
}
