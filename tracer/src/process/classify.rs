//! Tells a branch's kind from the instruction at its source, where the hardware gave none.

use foldhash::HashMap;
use iced_x86::{Decoder, DecoderOptions};

use super::{Place, Space};
use crate::binary::Binary;
use crate::isa::{arm64_branch, x86_kind};
use crate::model::{Arch, Branch, BranchKind, FileOffset, RuntimeAddr};

/// How far past the first instruction of a fused pair its branch can start.
const FUSION_REACH: u64 = 14;
const LONGEST_X86: u64 = 15;
/// How many decoded sites are remembered.
const MAX_SITES: usize = 400_000;

/// What a branch turned out to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Classified {
    /// Its kind.
    pub kind: BranchKind,
    /// What to add to `from` to reach the branch instruction, where AMD fused it with the one before.
    pub shift: u8,
}

/// A branch instruction at or soon after a site.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Transfer {
    kind: BranchKind,
    /// How far after the site it starts.
    shift: u8,
    length: u8,
    /// How far from the site a direct branch leads.
    target: Option<i32>,
}

/// What the code at one source address says, for any branch from there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Site {
    transfer: Option<Transfer>,
    in_kernel: bool,
}

/// The sites that have been decoded.
#[derive(Debug, Default)]
pub struct Sites(HashMap<Place, Option<Site>>);

impl Sites {
    #[inline(always)]
    pub fn at(&mut self, space: &Space, from: RuntimeAddr) -> Option<Site> {
        let mapped = space.mapping(from).ok()?;
        let place = mapped.place(from);
        match self.0.get(&place) {
            Some(&site) => site,
            None => self.add(mapped.binary(), place),
        }
    }

    #[cold]
    fn add(&mut self, binary: &Binary, place: Place) -> Option<Site> {
        if self.0.len() > MAX_SITES {
            self.0.clear();
        }
        let site = Site::read(binary, place.offset);
        self.0.insert(place, site);
        site
    }
}

impl Site {
    /// `None` if the code cannot be read or decoded.
    pub fn read(binary: &Binary, offset: FileOffset) -> Option<Self> {
        let end = FileOffset(offset.0.saturating_add(FUSION_REACH + LONGEST_X86));
        let code = binary.code(offset..end).ok()?;
        let transfer = match binary.arch().ok()? {
            Arch::X86_64 => x86_site(64, &code)?,
            Arch::X86 => x86_site(32, &code)?,
            Arch::Arm64 => {
                arm64_branch(u32::from_le_bytes(*code.first_chunk()?)).map(|(kind, target)| {
                    Transfer {
                        kind,
                        shift: 0,
                        length: 4,
                        target,
                    }
                })
            }
            Arch::Unknown => return None,
        };
        Some(Self {
            transfer,
            in_kernel: binary.is_kernel(),
        })
    }

    /// The length of the call instruction here, if it is one.
    pub fn call_length(self) -> Option<u8> {
        let call = self
            .transfer
            .filter(|call| matches!(call.kind, BranchKind::Call | BranchKind::IndCall))?;
        (call.shift == 0).then_some(call.length)
    }

    pub fn classify(self, branch: &Branch) -> Option<Classified> {
        let unmoved = |kind| Some(Classified { kind, shift: 0 });
        if !self.in_kernel && !branch.from.in_kernel_half() && branch.to.in_kernel_half() {
            return match self.transfer {
                Some(Transfer {
                    kind: BranchKind::Syscall,
                    shift: 0,
                    ..
                }) => unmoved(BranchKind::Syscall),
                _ => unmoved(BranchKind::Irq),
            };
        }
        // An abort leaves a transaction from any instruction at all.
        let Transfer {
            kind,
            shift,
            target,
            ..
        } = self.transfer.filter(|_| !branch.flags.aborted())?;
        let lands =
            target.map(|target| branch.from.0.wrapping_add_signed(target.into()) == branch.to.0);
        let is_credible = match shift {
            // The kernel rewrites its code at boot, and takes interrupts within itself.
            0 => !self.in_kernel || lands != Some(false),
            // Only AMD's LBR v2 fuses, and only it reports speculation. Where a kernel does not
            // pass that on, the branch has to lead where the entry says.
            _ => branch.flags.speculation().is_some() || lands == Some(true),
        };
        is_credible.then_some(Classified { kind, shift })
    }
}

/// The first branch within reach, or `None` if the first instruction does not decode.
fn x86_site(bitness: u32, code: &[u8]) -> Option<Option<Transfer>> {
    let mut decoder = Decoder::with_ip(bitness, code, 0, DecoderOptions::NONE);
    while decoder.ip() <= FUSION_REACH {
        let instruction = decoder.decode();
        if instruction.is_invalid() {
            return (instruction.ip() > 0).then_some(None);
        }
        if let Some(kind) = x86_kind(&instruction) {
            let is_direct = instruction.op0_kind() == iced_x86::OpKind::NearBranch64
                || instruction.op0_kind() == iced_x86::OpKind::NearBranch32;
            let target = is_direct.then(|| instruction.near_branch_target() as i32);
            return Some(Some(Transfer {
                kind,
                shift: instruction.ip() as u8,
                length: instruction.len() as u8,
                target,
            }));
        }
    }
    Some(None)
}
