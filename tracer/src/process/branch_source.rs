//! Tells a branch's kind from the instruction at its source, where the hardware gave none.

use foldhash::HashMap;

use super::{Place, Space};
use crate::binary::Binary;
use crate::isa::{NearbyBranch, SOURCE_BYTES};
use crate::model::{Branch, BranchKind, FileOffset, RuntimeAddr};

/// How many decoded sources are cached.
const MAX_CACHED: usize = 400_000;

/// A branch's kind, as its instruction gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Classified {
    /// Its kind.
    pub kind: BranchKind,
    /// What to add to `from` to reach the branch instruction. It is not zero where an AMD CPU
    /// fused the branch with the instruction before it.
    pub shift: u8,
}

/// The decoded code at one source address. It serves every branch that was taken from there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct BranchSource {
    instruction: Option<NearbyBranch>,
    in_kernel: bool,
}

/// A cache of decoded sources.
#[derive(Debug, Default)]
pub(crate) struct BranchSources(HashMap<Place, Option<BranchSource>>);

impl BranchSources {
    #[inline(always)]
    pub(crate) fn at(&mut self, space: &Space, from: RuntimeAddr) -> Option<BranchSource> {
        let mapped = space.mapping(from).ok()?;
        let place = mapped.place(from);
        match self.0.get(&place) {
            Some(&source) => source,
            None => self.add(mapped.binary(), place),
        }
    }

    #[cold]
    fn add(&mut self, binary: &Binary, place: Place) -> Option<BranchSource> {
        if self.0.len() > MAX_CACHED {
            self.0.clear();
        }
        let source = BranchSource::read(binary, place.offset);
        self.0.insert(place, source);
        source
    }
}

impl BranchSource {
    /// `None` if the code cannot be read or decoded.
    pub(crate) fn read(binary: &Binary, offset: FileOffset) -> Option<Self> {
        let end = FileOffset(offset.0.saturating_add(SOURCE_BYTES));
        let code = binary.code(offset..end).ok()?;
        Some(Self {
            instruction: NearbyBranch::find(binary.arch().ok()?, &code).ok()?,
            in_kernel: binary.is_kernel(),
        })
    }

    /// The length of the instruction here, if it is a call.
    pub(crate) fn call_length(self) -> Option<u8> {
        let call = self.instruction?;
        let is_call = matches!(call.kind, BranchKind::Call | BranchKind::IndCall);
        (is_call && call.shift == 0).then_some(call.length)
    }

    pub(crate) fn classify(self, branch: &Branch) -> Option<Classified> {
        if !self.in_kernel && !branch.from.in_kernel_half() && branch.to.in_kernel_half() {
            let kind = match self.instruction {
                Some(it) if it.kind == BranchKind::Syscall && it.shift == 0 => BranchKind::Syscall,
                _ => BranchKind::Irq,
            };
            return Some(Classified { kind, shift: 0 });
        }
        // A transaction can abort at any instruction, so the instruction says nothing of the kind.
        let NearbyBranch {
            kind,
            shift,
            distance,
            ..
        } = self.instruction.filter(|_| !branch.flags.aborted())?;
        let reaches_target =
            distance.map(|it| branch.from.0.wrapping_add_signed(it.into()) == branch.to.0);
        let is_credible = match shift {
            // The kernel rewrites its code at boot and can be interrupted, so a kernel branch that
            // went elsewhere than its instruction says is left unclassified.
            0 => !self.in_kernel || reaches_target != Some(false),
            // Only AMD's LBR v2 fuses, and only it reports speculation. Early kernels drop the
            // speculation bits, and then the instruction must lead to the recorded target.
            _ => branch.flags.speculation().is_some() || reaches_target == Some(true),
        };
        is_credible.then_some(Classified { kind, shift })
    }
}
