//! Events as perf spells them: `cycles:u`, `r00c4`, `cpu/event=0xc4,umask=0x20/pp`.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};

use super::{Machine, Pmu};
use crate::Error;
use crate::abi::attr::{Attr, AttrFlags, TYPE_HARDWARE, TYPE_HW_CACHE, TYPE_SOFTWARE};
use crate::abi::names::{HARDWARE, SOFTWARE};

const CACHES: [&str; 7] = [
    "l1-dcache",
    "l1-icache",
    "llc",
    "dtlb",
    "itlb",
    "branch",
    "node",
];
/// Each operation's name for all accesses, and for the misses.
const CACHE_OPERATIONS: [[&str; 2]; 3] = [
    ["loads", "load-misses"],
    ["stores", "store-misses"],
    ["prefetches", "prefetch-misses"],
];

/// An event that the user named.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EventSpec {
    text: String,
    selector: Selector,
    excluded: AttrFlags,
    precise: u8,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Selector {
    /// One of the kernel's generic events, by attr type and config.
    Generic(u32, u64),
    Raw(u64),
    /// Terms or an event name from sysfs, for the named PMU or else each core PMU.
    Terms(Option<String>, String),
}

impl FromStr for EventSpec {
    type Err = Error;

    fn from_str(typed: &str) -> std::result::Result<Self, Error> {
        Self::parse(typed).map_err(Error::wrapping(Error::Setting))
    }
}

impl EventSpec {
    fn parse(typed: &str) -> Result<Self> {
        let text = typed
            .split_whitespace()
            .collect::<String>()
            .to_ascii_lowercase();
        let (selector, modifiers) = if let Some((pmu, rest)) = text.split_once('/') {
            let (terms, modifiers) = rest.split_once('/').context("the closing `/` is missing")?;
            (
                Selector::Terms(Some(pmu.into()), terms.into()),
                modifiers.trim_start_matches(':'),
            )
        } else {
            let (name, modifiers) = text.split_once(':').unwrap_or((&text, ""));
            ensure!(!name.is_empty(), "the event has no name");
            (Selector::by_name(name), modifiers)
        };
        let is_list = matches!(&selector, Selector::Terms(None, name) if name.contains(','));
        ensure!(
            !is_list && !modifiers.contains(','),
            "name one event, not a list"
        );
        if let Some(other) = modifiers.chars().find(|letter| !"ukp".contains(*letter)) {
            ensure!(
                modifiers.len() <= "ukppp".len(),
                "`{modifiers}` is no list of modifiers, and tracer cannot sample on tracepoints"
            );
            bail!("`{other}` is none of the modifiers u, k and p");
        }
        let precise = modifiers.matches('p').count();
        ensure!(precise <= 3, "`ppp` is the most precise");
        let excluded = match (modifiers.contains('u'), modifiers.contains('k')) {
            (true, false) => AttrFlags::EXCLUDE_KERNEL | AttrFlags::EXCLUDE_HV,
            (false, true) => AttrFlags::EXCLUDE_USER | AttrFlags::EXCLUDE_HV,
            _ => AttrFlags::empty(),
        };
        Ok(Self {
            text,
            selector,
            excluded,
            precise: precise as u8,
        })
    }
}

impl Selector {
    fn by_name(name: &str) -> Self {
        let generic = |type_, names: &[&[&str]]| {
            let config = names.iter().position(|aliases| aliases.contains(&name))?;
            Some(Self::Generic(type_, config as u64))
        };
        let cache = || {
            let mut caches = CACHES.iter().zip(0..);
            let (rest, cache) = caches.find_map(|(it, n)| Some((name.strip_prefix(it)?, n)))?;
            let mut operations = CACHE_OPERATIONS.as_flattened().iter().zip(0..);
            let (_, n) = operations.find(|(it, _)| rest.strip_prefix('-') == Some(it))?;
            Some(Self::Generic(
                TYPE_HW_CACHE,
                cache | (n / 2) << 8 | (n % 2) << 16,
            ))
        };
        let raw = || {
            let digits = name.strip_prefix('r')?.trim_start_matches("0x");
            u64::from_str_radix(digits, 16).ok().map(Self::Raw)
        };
        generic(TYPE_HARDWARE, &HARDWARE)
            .or_else(|| generic(TYPE_SOFTWARE, &SOFTWARE))
            .or_else(cache)
            .or_else(raw)
            .unwrap_or_else(|| Self::Terms(None, name.into()))
    }
}

impl EventSpec {
    /// An event that tracer chooses itself, by its plain name.
    pub(super) fn named(name: &str) -> Self {
        let selector = Selector::by_name(name);
        Self {
            text: name.into(),
            selector,
            excluded: AttrFlags::empty(),
            precise: 0,
        }
    }

    /// Parses a comma-separated list of events. A comma between slashes, as in
    /// `cpu/event=1,umask=2/`, belongs to its event.
    pub(crate) fn parse_list(list: &str) -> Result<Vec<Self>> {
        let mut in_terms = false;
        let events = list.split(|c| {
            in_terms ^= c == '/';
            c == ',' && !in_terms
        });
        let events = events
            .filter(|event| !event.trim().is_empty())
            .map(EventSpec::parse);
        let events = events.collect::<Result<Vec<_>>>()?;
        ensure!(!events.is_empty(), "the list names no event");
        Ok(events)
    }

    /// Whether the kernel counts this itself, with no PMU.
    pub(super) fn is_software(&self) -> bool {
        matches!(self.selector, Selector::Generic(TYPE_SOFTWARE, _))
    }

    /// Whether it has the modifier `p`.
    pub(super) fn is_precise(&self) -> bool {
        self.precise > 0
    }

    /// Whether it has the modifier `k`, and not `u`.
    pub(super) fn is_kernel_only(&self) -> bool {
        self.excluded.contains(AttrFlags::EXCLUDE_USER)
    }

    /// Whether it counts nanoseconds.
    pub(super) fn is_clock(&self) -> bool {
        ["cpu-clock", "task-clock"]
            .map(Selector::by_name)
            .contains(&self.selector)
    }

    /// The PMUs that count this event, with `None` for the kernel itself.
    pub(super) fn pmus<'a>(&self, machine: &'a Machine) -> Result<Vec<Option<&'a Pmu>>> {
        if self.is_software() {
            return Ok(vec![None]);
        }
        if let Selector::Terms(Some(name), _) = &self.selector {
            let names = || {
                machine
                    .pmus
                    .iter()
                    .map(|pmu| pmu.name.as_str())
                    .collect::<Vec<_>>()
            };
            let pmu = machine
                .pmus
                .iter()
                .find(|pmu| pmu.name.eq_ignore_ascii_case(name));
            let missing = || format!("there is no PMU `{name}`, only {}", names().join(", "));
            return Ok(vec![Some(pmu.with_context(missing)?)]);
        }
        let cores = machine.all_core_pmus();
        if let Selector::Terms(None, name) = &self.selector {
            ensure!(
                cores.iter().any(|pmu| pmu.events.contains_key(name)),
                "there is no event `{name}`: give one of perf's generic names, rNNN or pmu/term=value/"
            );
        }
        ensure!(
            !cores.is_empty(),
            "`{self}` needs a PMU, and this machine has none: use -e cpu-clock"
        );
        Ok(cores.into_iter().map(Some).collect())
    }

    /// The attr that counts this event on one of its [`pmus`](Self::pmus).
    pub(crate) fn attr(&self, pmu: Option<&Pmu>, machine: &Machine) -> Result<Attr> {
        let mut attr = Attr {
            flags: self.excluded,
            ..Attr::default()
        };
        attr.set_precise_ip(self.precise);
        match (&self.selector, pmu) {
            (Selector::Generic(type_, config), pmu) => {
                let hybrid = pmu.filter(|_| machine.all_core_pmus().len() > 1);
                attr.type_ = *type_;
                attr.config = config | hybrid.map_or(0, |pmu| u64::from(pmu.type_) << 32);
            }
            (Selector::Raw(config), Some(pmu)) => (attr.type_, attr.config) = (pmu.type_, *config),
            (Selector::Terms(_, terms), Some(pmu)) => {
                attr.type_ = pmu.type_;
                for term in terms.split(',').filter(|term| !term.is_empty()) {
                    let terms = pmu.events.get(term).map_or(term, String::as_str);
                    terms
                        .split(',')
                        .try_for_each(|term| set_term(&mut attr, pmu, term))?;
                }
            }
            (_, None) => bail!("`{self}` needs a PMU"),
        }
        Ok(attr)
    }
}

fn set_term(attr: &mut Attr, pmu: &Pmu, term: &str) -> Result<()> {
    let (name, text) = term.split_once('=').unwrap_or((term, "1"));
    let value = crate::model::parse_number(text);
    let mut value = value.with_context(|| format!("`{text}` in `{term}` is not a number"))?;
    let format = pmu.formats.get(name).map_or(name, String::as_str);
    let (word, ranges) = format.split_once(':').unwrap_or((format, "0-63"));
    let word = match word {
        "config" => &mut attr.config,
        "config1" => &mut attr.config1,
        "config2" => &mut attr.config2,
        "config3" => &mut attr.config3,
        _ => {
            let known: Vec<_> = pmu
                .formats
                .keys()
                .map(String::as_str)
                .chain(["config"])
                .collect();
            bail!(
                "PMU {} has no event or term `{name}`; its terms are {}",
                pmu.name,
                known.join(", ")
            )
        }
    };
    for range in ranges.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        for bit in first.parse::<u32>()?..=last.parse::<u32>()?.min(63) {
            *word = *word & !(1 << bit) | (value & 1) << bit;
            value >>= 1;
        }
    }
    ensure!(
        value == 0,
        "{text} is too large for `{name}`, which has bits {ranges}"
    );
    Ok(())
}

impl fmt::Display for EventSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}
