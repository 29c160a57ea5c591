//! perf's `-j` names, and what they mean to hardware and to a filter in software.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, ensure};
use tracer_common::filter::{BranchFilter, KindSet};

use crate::Error;
use crate::abi::attr::BranchSampleType as Bits;
use crate::model::BranchKind::{self, *};

const NAMES: [(&str, Bits); 20] = [
    ("any", Bits::ANY),
    ("any_call", Bits::ANY_CALL),
    ("any_ret", Bits::ANY_RETURN),
    ("call", Bits::CALL),
    ("ind_call", Bits::IND_CALL),
    ("ind_jmp", Bits::IND_JUMP),
    ("cond", Bits::COND),
    ("abort_tx", Bits::ABORT_TX),
    ("in_tx", Bits::IN_TX),
    ("no_tx", Bits::NO_TX),
    ("stack", Bits::CALL_STACK),
    ("u", Bits::USER),
    ("k", Bits::KERNEL),
    ("hv", Bits::HV),
    ("no_flags", Bits::NO_FLAGS),
    ("no_cycles", Bits::NO_CYCLES),
    ("save_type", Bits::TYPE_SAVE),
    ("hw_index", Bits::HW_INDEX),
    ("priv", Bits::PRIV_SAVE),
    ("counter", Bits::COUNTERS),
];

const KINDS: [(Bits, &[BranchKind]); 6] = [
    (
        Bits::ANY_CALL,
        &[
            Call, IndCall, CondCall, Syscall, Irq, FaultAlign, FaultData, FaultInst,
        ],
    ),
    (Bits::ANY_RETURN, &[Ret, CondRet, Sysret, Eret]),
    (Bits::CALL, &[Call, CondCall]),
    (Bits::IND_CALL, &[IndCall]),
    (Bits::IND_JUMP, &[IndJump]),
    (Bits::COND, &[Cond, CondCall, CondRet]),
];

/// A list of `-j` names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BranchTypes(pub Bits);

impl BranchTypes {
    /// The names that choose kinds of branch. A branch needs to match only one of them.
    pub(super) const KINDS: Bits = Bits::ANY_CALL
        .union(Bits::ANY_RETURN)
        .union(Bits::CALL)
        .union(Bits::IND_CALL)
        .union(Bits::IND_JUMP)
        .union(Bits::COND)
        .union(Bits::ABORT_TX);
    /// The names that choose privilege levels.
    pub(super) const PRIVILEGE: Bits = Bits::USER.union(Bits::KERNEL).union(Bits::HV);
    /// The names that ask about transactions.
    pub(super) const TRANSACTIONS: Bits = Bits::ABORT_TX.union(Bits::IN_TX).union(Bits::NO_TX);

    /// The test that picks the same branches in software.
    pub fn filter(self) -> BranchFilter {
        let mut bits = self.0;
        if bits.contains(Bits::ANY) {
            bits -= Self::KINDS;
        }
        let named = KINDS.iter().filter(|(name, _)| bits.contains(*name));
        let kinds = named.fold(KindSet::default(), |set, (_, kinds)| {
            set.union(KindSet::of(kinds))
        });
        // Asking for both of two opposites, such as `u` and `k`, filters nothing.
        let one_of = |(a, if_a), (b, if_b)| match (bits.intersects(a), bits.intersects(b)) {
            (true, false) => if_a,
            (false, true) => if_b,
            _ => 0,
        };
        let conditions = one_of(
            (Bits::USER, BranchFilter::USER),
            (Bits::KERNEL | Bits::HV, BranchFilter::KERNEL),
        ) | one_of(
            (Bits::IN_TX, BranchFilter::IN_TRANSACTION),
            (Bits::NO_TX, BranchFilter::OUTSIDE_TRANSACTION),
        ) | if bits.contains(Bits::ABORT_TX) {
            BranchFilter::ABORT
        } else {
            0
        };
        BranchFilter {
            kinds,
            conditions,
            ..BranchFilter::default()
        }
    }

    /// The list with the defaults that the kernel needs: `any` if no kind is named, and `u` for
    /// call-stack mode if no privilege level is named.
    pub(super) fn completed(self) -> Bits {
        match self.0 {
            bits if bits.contains(Bits::CALL_STACK) && !bits.intersects(Self::PRIVILEGE) => {
                bits | Bits::USER
            }
            bits if bits.intersects(Self::KINDS | Bits::CALL_STACK) => bits,
            bits => bits | Bits::ANY,
        }
    }

    /// Each name in the list, with its bit.
    pub(crate) fn names(self) -> impl Iterator<Item = (&'static str, Bits)> {
        NAMES
            .into_iter()
            .filter(move |(_, bit)| self.0.contains(*bit))
    }
}

impl FromStr for BranchTypes {
    type Err = Error;

    fn from_str(list: &str) -> Result<Self, Error> {
        Self::parse(list).map_err(Error::wrapping(Error::Setting))
    }
}

impl BranchTypes {
    fn parse(list: &str) -> anyhow::Result<Self> {
        let mut bits = Bits::empty();
        for word in list
            .split(',')
            .map(str::trim)
            .filter(|word| !word.is_empty())
        {
            let known = NAMES
                .iter()
                .find(|(name, _)| name.eq_ignore_ascii_case(word));
            let all = Self(Bits::all());
            bits |= known
                .with_context(|| format!("`{word}` is none of {all}"))?
                .1;
        }
        ensure!(!bits.is_empty(), "the list names no branch type");
        Ok(Self(bits))
    }
}

impl fmt::Display for BranchTypes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(
            &self
                .names()
                .map(|(name, _)| name)
                .collect::<Vec<_>>()
                .join(","),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Branch, BranchFlags};

    fn kept(list: &str) -> Vec<BranchKind> {
        let filter = list.parse::<BranchTypes>().unwrap().filter();
        let branch = |kind| Branch {
            flags: BranchFlags(0).with_kind(kind),
            ..Branch::default()
        };
        let kinds = [
            Cond, Jump, IndJump, Call, IndCall, Ret, Syscall, Sysret, Eret, Irq,
        ];
        kinds
            .into_iter()
            .filter(|kind| filter.keeps(&branch(*kind)))
            .collect()
    }

    #[test]
    fn names_cover_the_kinds_that_the_kernel_gives_them() {
        assert_eq!(kept("any_call"), [Call, IndCall, Syscall, Irq]);
        assert_eq!(kept("any_ret"), [Ret, Sysret, Eret]);
        assert_eq!(kept("call,ind_jmp"), [IndJump, Call]);
        assert_eq!(kept("any,cond").len(), 10);
    }

    #[test]
    fn letter_case_and_spaces_do_not_matter() {
        let typed: BranchTypes = " Any_Call , U,\r\n".parse().unwrap();
        assert_eq!(typed.to_string(), "any_call,u");
    }

    #[test]
    fn an_unknown_name_is_quoted() {
        let error = "cond,jumps".parse::<BranchTypes>().unwrap_err().to_string();
        assert!(
            error.starts_with("`jumps` is none of any,any_call,"),
            "{error}"
        );
    }

    #[test]
    fn both_privilege_levels_are_no_filter() {
        assert!(
            "any,u,k,save_type"
                .parse::<BranchTypes>()
                .unwrap()
                .filter()
                .is_empty()
        );
    }
}
