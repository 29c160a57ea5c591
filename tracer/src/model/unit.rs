//! What the period of an event counts.

use super::EventInfo;

/// The unit of a sample's period.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub(crate) enum Unit<'a> {
    /// The event is a clock.
    Nanoseconds,
    /// The event counts CPU cycles.
    Cycles,
    /// Occurrences of any other event, which has this name.
    Other(&'a str),
}

impl<'a> Unit<'a> {
    /// The unit of an event. The PMU and the modifiers in its name make no difference, so `cycles:u`
    /// and `cpu_core/cycles/` have the same unit.
    pub(crate) fn of(event: &'a EventInfo) -> Self {
        let name = match event.name.split_once('/') {
            // Terms can follow the event's name, as in `cpu-clock/period=1000/`.
            Some((name, _)) if Self::of_time(name).is_some() => name,
            Some((_pmu, rest)) => rest.split('/').next().unwrap_or(rest),
            None => &event.name,
        };
        let first_word = name.split([':', ',']).next().unwrap_or(name);
        Self::of_time(first_word).unwrap_or(Self::Other(without_modifiers(name)))
    }

    fn of_time(name: &str) -> Option<Self> {
        match name {
            "cpu-clock" | "task-clock" => Some(Self::Nanoseconds),
            "cycles" | "cpu-cycles" | "cpu_cycles" => Some(Self::Cycles),
            _ => None,
        }
    }

    /// Whether shares in this unit are shares of CPU time.
    pub(crate) fn is_time(self) -> bool {
        matches!(self, Self::Nanoseconds | Self::Cycles)
    }
}

/// Cuts `:upp` from `branches:upp`, but leaves the tracepoint `sched:sched_switch` whole.
fn without_modifiers(name: &str) -> &str {
    match name.rsplit_once(':') {
        Some((event, letters)) if letters.chars().all(|it| "ukhIGHpPSDWeb".contains(it)) => event,
        _ => name,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Arch, StackKind};

    #[test]
    fn an_events_unit_ignores_its_pmu_and_modifiers() {
        for (name, unit) in [
            ("task-clock:u", Unit::Nanoseconds),
            ("cpu-clock/period=1000/", Unit::Nanoseconds),
            ("cycles:ppp", Unit::Cycles),
            ("cpu_atom/cycles:P/", Unit::Cycles),
            ("cpu/cpu-cycles,period=7/u", Unit::Cycles),
            ("branches:upp", Unit::Other("branches")),
            ("cpu_core/branches/u", Unit::Other("branches")),
            ("sched:sched_switch", Unit::Other("sched:sched_switch")),
        ] {
            let event = EventInfo {
                name: name.into(),
                arch: Arch::X86_64,
                source: None,
                stack: StackKind::Consecutive,
                counters: None,
            };
            assert_eq!(Unit::of(&event), unit, "{name}");
        }
    }
}
