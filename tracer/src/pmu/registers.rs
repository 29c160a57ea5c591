//! Finds the registers that an event can sample, and asks for those that the user named.

use std::str::FromStr;

use anyhow::{Context, Result, ensure};

use super::{Machine, Plan, Request, Trials};
use crate::Error;
use crate::abi::attr::{Attr, SampleType};
use crate::model::{Arch, Register, RegisterLayout};

/// x86-64 refuses DS, ES, FS and GS.
const X86_GENERAL: u64 = 0xff_0fff;
const ARM64_GENERAL: u64 = (1 << 33) - 1;
const LEGACY_XMM: u64 = u64::MAX << 32;
const APX: u64 = 0xffff << 24;
const SHADOW_STACK: u64 = 1 << 40;
/// Each width of vector register in 64-bit words, with the registers that come with it.
const VECTORS: [(u16, u64); 3] = [(2, 0xffff), (4, 0xffff), (8, 0xffff_ffff)];

/// The value of `--regs` or `--user-regs`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RegisterList {
    /// All that the event offers.
    All,
    /// These, in lower case. `xmm`, `ymm`, `zmm` and `opmask` stand for whole banks.
    Named(Vec<String>),
}

impl FromStr for RegisterList {
    type Err = Error;

    fn from_str(list: &str) -> std::result::Result<Self, Error> {
        Self::parse(list).map_err(Error::wrapping(Error::Setting))
    }
}

impl RegisterList {
    fn parse(list: &str) -> Result<Self> {
        let names = list
            .split([',', ' '])
            .map(|name| name.trim().trim_start_matches('%'));
        let names: Vec<_> = names
            .filter(|it| !it.is_empty())
            .map(str::to_ascii_lowercase)
            .collect();
        ensure!(!names.is_empty(), "the list names no register");
        Ok(if names.iter().any(|name| name == "all") {
            Self::All
        } else {
            Self::Named(names)
        })
    }
}

/// The two sets of registers in a sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RegisterSet {
    /// At the interrupt.
    Interrupt,
    /// The task's user-mode registers.
    User,
}

/// The fields of an attr that ask for a set of registers.
#[derive(Clone, Copy, Debug, Default)]
struct RegisterMasks {
    mask: u64,
    simd_layout: bool,
    vector_words: u16,
    vectors: u64,
    opmasks: u32,
}

impl RegisterMasks {
    fn is_legacy_xmm(&self, arch: Arch) -> bool {
        arch == Arch::X86_64 && !self.simd_layout && self.mask & LEGACY_XMM != 0
    }

    fn apply(&self, attr: &mut Attr, set: RegisterSet, arch: Arch) {
        let (field, mask, vectors, opmasks) = match set {
            RegisterSet::Interrupt => (
                SampleType::REGS_INTR,
                &mut attr.sample_regs_intr,
                &mut attr.sample_simd_vec_reg_intr,
                &mut attr.sample_simd_pred_reg_intr,
            ),
            RegisterSet::User => (
                SampleType::REGS_USER,
                &mut attr.sample_regs_user,
                &mut attr.sample_simd_vec_reg_user,
                &mut attr.sample_simd_pred_reg_user,
            ),
        };
        (*mask, *vectors, *opmasks) = (
            *mask | self.mask,
            *vectors | self.vectors,
            *opmasks | self.opmasks,
        );
        attr.sample_type |= field;
        attr.sample_simd_regs_enabled |= u16::from(self.simd_layout);
        attr.sample_simd_vec_reg_qwords = attr.sample_simd_vec_reg_qwords.max(self.vector_words);
        attr.sample_simd_pred_reg_qwords |= u16::from(self.opmasks != 0);
        // Only a PEBS record holds XMM registers in the legacy layout.
        if self.is_legacy_xmm(arch) {
            attr.set_precise_ip(attr.precise_ip().max(1));
        }
    }

    /// Each register in the set, with the masks that ask for it alone.
    fn each(self, arch: Arch) -> impl Iterator<Item = (Register, Self)> {
        let layout = match arch {
            Arch::Arm64 => RegisterLayout::Arm64,
            _ if self.simd_layout => RegisterLayout::X86Simd,
            _ => RegisterLayout::X86,
        };
        let none = Self {
            simd_layout: self.simd_layout,
            ..Self::default()
        };
        let numbers = |mask: u64| (0..32).filter(move |number| mask >> number & 1 != 0);
        let masked = layout
            .registers(self.mask)
            .map(move |(it, mask)| (it, Self { mask, ..none }));
        let vectors = numbers(self.vectors).map(move |number| {
            let one = Self {
                vectors: 1 << number,
                vector_words: self.vector_words,
                ..none
            };
            (Register::x86_vector(number, self.vector_words.into()), one)
        });
        let opmasks = numbers(self.opmasks.into()).map(move |number| {
            (
                Register::x86_opmask(number),
                Self {
                    opmasks: 1 << number,
                    ..none
                },
            )
        });
        masked.chain(vectors).chain(opmasks)
    }
}

fn general(arch: Arch) -> RegisterMasks {
    RegisterMasks {
        mask: if arch == Arch::Arm64 {
            ARM64_GENERAL
        } else {
            X86_GENERAL
        },
        ..RegisterMasks::default()
    }
}

/// The registers that the plan's event can sample. The legacy and SIMD layouts give the same mask
/// bits different meanings, so the result never mixes them.
fn offer(
    plan: &Plan,
    set: RegisterSet,
    machine: &Machine,
    trials: &dyn Trials,
) -> Vec<(Register, RegisterMasks)> {
    let arch = machine.arch;
    let opens = |masks: &RegisterMasks| {
        let mut trial = plan.clone();
        trial.change(|attr| masks.apply(attr, set, arch));
        trial.check(machine, trials, Into::into).is_ok()
    };
    let mut banks = Vec::new();
    if arch == Arch::X86_64 {
        let simd = RegisterMasks {
            simd_layout: true,
            ..RegisterMasks::default()
        };
        banks.extend([APX, SHADOW_STACK].map(|mask| RegisterMasks { mask, ..simd }));
        banks.extend(VECTORS.map(|(vector_words, vectors)| RegisterMasks {
            vector_words,
            vectors,
            ..simd
        }));
        banks.push(RegisterMasks {
            opmasks: 0xff,
            ..simd
        });
        banks.retain(opens);
        if banks.is_empty() && set == RegisterSet::Interrupt {
            banks.extend(
                Some(RegisterMasks {
                    mask: LEGACY_XMM,
                    ..RegisterMasks::default()
                })
                .filter(opens),
            );
        }
    }
    [general(arch)]
        .into_iter()
        .chain(banks)
        .flat_map(|bank| bank.each(arch))
        .collect()
}

/// The names of the registers that the plan's event can sample.
pub(crate) fn offered_registers(
    plan: &Plan,
    set: RegisterSet,
    machine: &Machine,
    trials: &dyn Trials,
) -> Vec<String> {
    offer(plan, set, machine, trials)
        .into_iter()
        .map(|(register, _)| register.name)
        .collect()
}

/// Adds the user registers that unwinding starts from.
pub(super) fn add_general(plan: &mut Plan, arch: Arch) {
    plan.change(|attr| general(arch).apply(attr, RegisterSet::User, arch));
}

/// Adds the registers that `request` asks for to `plan`.
pub(super) fn add(
    plan: &mut Plan,
    request: &Request,
    machine: &Machine,
    trials: &dyn Trials,
) -> Result<()> {
    let arch = machine.arch;
    let sets = [
        (RegisterSet::Interrupt, &request.regs, "--regs"),
        (RegisterSet::User, &request.user_regs, "--user-regs"),
    ];
    for (set, list, flag) in sets {
        let Some(list) = list else { continue };
        let offer = offer(plan, set, machine, trials);
        let mut chosen: Vec<_> = offer.iter().map(|(_, masks)| masks).collect();
        if let RegisterList::Named(names) = list {
            chosen.clear();
            for name in names {
                let mut found = offer
                    .iter()
                    .filter(|(it, _)| stands_for(name, &it.name))
                    .peekable();
                found.peek().with_context(|| {
                    let (event, why) = (&plan.info.name, why_not(name, set));
                    format!(
                        "`{event}` cannot sample `{name}` here{why}; {flag} '?' lists what it can"
                    )
                })?;
                chosen.extend(found.map(|(_, masks)| masks));
            }
        }
        plan.change(|attr| chosen.iter().for_each(|masks| masks.apply(attr, set, arch)));
    }
    plan.pass_through = plan.recorded.sample_simd_regs_enabled != 0;
    // The kernel writes no sample of its own for a retrace.
    plan.retraces &= !plan.pass_through;
    Ok(())
}

/// Whether `typed` means the register `name`: by perf's name, an assembler's, or its bank's.
fn stands_for(typed: &str, name: &str) -> bool {
    let bank = name.trim_end_matches(|c: char| c.is_ascii_digit());
    match typed {
        "xmm" | "ymm" | "zmm" => typed == bank,
        "opmask" => bank == "k",
        _ => typed == name || (bank == name && typed.strip_prefix(['r', 'e']) == Some(name)),
    }
}

/// What the register `name` needs, as the end of an error message.
fn why_not(name: &str, set: RegisterSet) -> &'static str {
    let is_apx = name
        .strip_prefix('r')
        .and_then(|it| it.parse().ok())
        .is_some_and(|n: u8| n >= 16);
    match name.trim_end_matches(|c: char| c.is_ascii_digit()) {
        "xmm" if set == RegisterSet::Interrupt => {
            ": XMM needs a precise event on Intel Ice Lake or later"
        }
        bank if is_apx || ["xmm", "ymm", "zmm", "k", "opmask", "ssp"].contains(&bank) => {
            ": it needs a PMU and a kernel with the SIMD register layout"
        }
        _ => "",
    }
}
