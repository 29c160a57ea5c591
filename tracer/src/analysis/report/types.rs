//! The report by data type, and how much of a profile it accounts for. `docs/json.md` lists the
//! JSON's keys.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use crate::datatypes::{Access, Unknown};
use crate::model::Source;
use crate::profile::{Totals, Traffic, TypeProfile, TypeTraffic, Weight};

/// The samples of one event at one member, or else the recorded accesses to it.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct TypeRow<'a> {
    #[serde(flatten)]
    pub(crate) access: &'a Access,
    pub(crate) count: u64,
    /// The row's share of all of the event's occurrences, whether or not they were resolved.
    pub(crate) share: f64,
    pub(crate) event: &'a str,
    #[serde(flatten)]
    pub(crate) traffic: Option<TrafficFigures>,
}

/// What a row of accesses has besides their count.
#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct TrafficFigures {
    pub reads: u64,
    pub writes: u64,
    /// The samples that are charged to the member.
    pub samples: u64,
}

impl<'a> TypeRow<'a> {
    /// The rows and their summary: of the accesses if any were recorded, and else of the samples.
    pub(crate) fn with_summary(
        traffic: Option<&'a TypeTraffic>,
        sampled: &'a TypeProfile,
        totals: &'a Totals,
    ) -> (Vec<Self>, TypeSummary) {
        match traffic {
            Some(traffic) => (
                Self::of_accesses(traffic, sampled, totals),
                TypeSummary::of_accesses(traffic),
            ),
            None => (Self::all(sampled, totals), TypeSummary::new(sampled)),
        }
    }

    /// All rows, hottest first.
    pub(crate) fn all(profile: &'a TypeProfile, totals: &'a Totals) -> Vec<Self> {
        let row = |((event, access), weight): (&'a (usize, Access), &Weight)| Self {
            access,
            count: weight.samples,
            share: weight.period as f64 / totals.events[*event].weight.period.max(1) as f64,
            event: &totals.events[*event].info.name,
            traffic: None,
        };
        let mut rows = Vec::from_iter(profile.touched.iter().map(row));
        rows.sort_by(|a, b| b.share.total_cmp(&a.share).then(b.count.cmp(&a.count)));
        rows
    }

    /// A row for each member that was accessed or sampled, the most accessed first.
    pub(crate) fn of_accesses(
        traffic: &'a TypeTraffic,
        sampled: &'a TypeProfile,
        totals: &'a Totals,
    ) -> Vec<Self> {
        let mut members =
            BTreeMap::from_iter(traffic.touched.iter().map(|(data, it)| (data, (*it, 0))));
        for ((_, data), weight) in &sampled.touched {
            members.entry(data).or_default().1 += weight.samples;
        }
        let known = traffic.touched.values().map(|it| it.total());
        let all: u64 = known.chain(traffic.unknown.values().copied()).sum();
        let mut events = totals.events.iter().map(|it| &it.info);
        let event = events.find(|it| it.source == Some(Source::Lookahead));
        let row = |(access, (traffic, samples)): (_, (Traffic, u64))| Self {
            access,
            count: traffic.total(),
            share: traffic.total() as f64 / all.max(1) as f64,
            event: event.map_or("", |it| &it.name),
            traffic: Some(TrafficFigures {
                reads: traffic.reads,
                writes: traffic.writes,
                samples,
            }),
        };
        let mut rows = Vec::from_iter(members.into_iter().map(row));
        rows.sort_by_key(|row| Reverse(row.count));
        rows
    }
}

/// What became of the samples. `resolved`, `no_access` and all of `unknown` add up to their number.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct TypeSummary {
    pub(crate) resolved: u64,
    pub(crate) no_access: u64,
    pub(crate) unknown: BTreeMap<&'static str, u64>,
    pub(crate) precise: u64,
    pub(crate) imprecise: u64,
    /// How imprecise samples were attributed.
    #[serde(skip_serializing_if = "Option::is_none")]
    skid: Option<&'static str>,
    /// The figures are numbers of recorded accesses, and not of samples.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) counts_accesses: bool,
    /// Most frequent first.
    #[serde(skip)]
    #[cfg_attr(not(feature = "render"), expect(dead_code))]
    pub(crate) reasons: Vec<(Unknown, u64)>,
}

impl TypeSummary {
    /// Sums a profile up.
    pub(crate) fn new(profile: &TypeProfile) -> Self {
        let mut unknown = profile.unknown.clone();
        let no_access = unknown.remove(&Unknown::NoAccess).unwrap_or(0);
        let mut reasons = Vec::from_iter(unknown);
        reasons.sort_by_key(|&(_, count)| Reverse(count));
        Self {
            resolved: profile.touched.values().map(|it| it.samples).sum(),
            no_access,
            unknown: reasons
                .iter()
                .map(|&(why, count)| (why.name(), count))
                .collect(),
            precise: profile.precise,
            imprecise: profile.imprecise,
            skid: (profile.imprecise != 0).then_some("previous_instruction"),
            counts_accesses: false,
            reasons,
        }
    }

    /// Sums the recorded accesses up.
    pub(crate) fn of_accesses(traffic: &TypeTraffic) -> Self {
        let unknown = TypeProfile {
            unknown: traffic.unknown.clone(),
            ..TypeProfile::default()
        };
        Self {
            resolved: traffic.touched.values().map(|it| it.total()).sum(),
            counts_accesses: true,
            ..Self::new(&unknown)
        }
    }
}
