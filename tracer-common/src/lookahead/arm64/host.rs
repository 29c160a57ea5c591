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

/// Like [`with_memory_routines`](crate::with_memory_routines), for the routines of arm64.
#[macro_export]
macro_rules! with_arm64_routines {
    ($then:ident, $($first:tt)*) => {
        $then! {
            $($first)*;
            ReadCode, read_code, "Reads a line of the thread's code.";
            Decode, decode, "Finds an instruction's form.";
            FindStack, find_stack, "Finds where the thread's stack ends.";
            Pace, pace, "Notes the time that an instruction takes.";
            Sum, sum, "Runs an addition, subtraction or comparison.";
            Integer, integer, "Runs a move, a choice, logic or a shift.";
            Bits, bits, "Runs an instruction that counts or reorders bits.";
            Product, product, "Runs a multiplication or division.";
            System, system, "Reads or writes a system register.";
            Signature, signature, "Signs or authenticates a pointer.";
            PlanTransfer, plan_transfer, "Finds what a load or store accesses.";
            CheckTransfer, check_transfer, "Checks that access's address, and lists it.";
            LoadPiece, load_piece, "Loads up to eight bytes into a register.";
            StorePiece, store_piece, "Stores up to eight bytes of a register.";
            Atomic, atomic, "Runs an atomic update of memory.";
            Combine, combine, "Computes what an atomic stores.";
            Move, move_bits, "Moves bits into or out of a vector register.";
            Vector, vector, "Runs a vector instruction.";
            PlanLanes, plan_lanes, "Finds where a vector instruction's elements are.";
            Lane, lane, "Computes one element of a vector.";
            Scalable, scalable, "Runs an SVE instruction that counts or makes a predicate.";
            Order, order, "Runs a floating-point comparison.";
            UseOrder, use_order, "Sets the flags or the result of that comparison.";
            Float, float, "Runs floating-point arithmetic.";
            FloatOperands, float_operands, "Picks the operands of floating-point arithmetic.";
            CountBounds, count_bounds, "Decides how much of its result can be known.";
            FloatBound, float_bound, "Computes one bound of a floating-point result.";
        }
    };
}

with_arm64_routines!(
    declare_routines,
    /// A part of the interpreter that can be verified on its own. Its inputs are two words and the
    /// [`Machine`], in which it leaves its results.
    Routine
);

impl Routine {
    /// Does the routine's work.
    #[cfg_attr(target_arch = "bpf", inline(always))]
    pub fn run(self, host: &mut impl Host, machine: &mut Machine, first: u64, _: u64) -> Step {
        // The other routines are the plain work of an instruction, which is paid for already.
        if matches!(
            self,
            Self::ReadCode | Self::LoadPiece | Self::StorePiece | Self::Lane | Self::PlanLanes
        ) {
            machine.core.spend_on_call();
        }
        match self {
            Self::ReadCode => machine.read_code(host),
            Self::Decode => machine.decode(),
            Self::FindStack => machine.find_stack(host),
            Self::Pace => machine.pace(),
            Self::Sum => machine.execute_sum(),
            Self::Integer => machine.execute_integer(),
            Self::Bits => machine.execute_bits(),
            Self::Product => machine.execute_product(),
            Self::System => machine.execute_system(host),
            Self::Signature => machine.execute_signature(),
            Self::PlanTransfer => machine.plan_transfer(),
            Self::CheckTransfer => machine.check_transfer(host),
            Self::LoadPiece => machine.load_piece(host, first),
            Self::StorePiece => machine.store_piece(host, first),
            Self::Atomic => machine.execute_atomic(host),
            Self::Combine => machine.combine(),
            Self::Move => machine.execute_move(),
            Self::Vector => machine.execute_vector(host),
            Self::PlanLanes => machine.plan_lanes(),
            Self::Lane => machine.compute_lane(first),
            Self::Scalable => machine.execute_scalable(),
            Self::Order => machine.execute_order(host),
            Self::UseOrder => machine.use_order(),
            Self::Float => machine.execute_float(host),
            Self::FloatOperands => machine.pick_float_operands(host),
            Self::CountBounds => machine.count_bounds(),
            Self::FloatBound => machine.compute_bound(first),
        }
    }
}
