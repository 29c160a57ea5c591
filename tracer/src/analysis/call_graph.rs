//! Adds call stacks up by function, and by caller and callee. Reports, diffs, `top` and the page all
//! take their time with callees from here.
//!
//! A stack counts once for each function on it and once for each call in it, however often a
//! recursion repeats them. So no sum is larger than the whole, but the callers of a recursive
//! function can add up to more than its total.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::profile::{Site, Stack, Weight};

/// The sums of some call stacks. `K` is whatever the user of the graph knows a function by.
pub(crate) struct CallGraph<K> {
    /// For each function, the stacks that it is on. [`Site::CUT`] is no function, and is not here.
    pub totals: BTreeMap<K, Weight>,
    /// By caller and callee. The caller can be [`Site::CUT`].
    pub calls: BTreeMap<[K; 2], Call>,
    /// The stacks that were cut short.
    pub cut: Weight,
}

/// The stacks in which one function directly calls another.
#[derive(Default)]
pub(crate) struct Call {
    pub weight: Weight,
    /// The samples for each place in the caller that made the call.
    pub sites: BTreeMap<Site, u64>,
}

impl Call {
    /// The place in the caller that made the call most often.
    pub(crate) fn hottest_site(&self) -> Option<Site> {
        Some(*self.sites.iter().max_by_key(|(_, samples)| **samples)?.0)
    }
}

/// A sum, and the number of the last stack that was added to it.
#[derive(Default)]
struct OncePerStack<T> {
    sum: T,
    last_stack: Option<usize>,
}

impl<T> OncePerStack<T> {
    /// The sum, unless this stack has been added to it.
    fn for_stack(&mut self, number: usize) -> Option<&mut T> {
        (self.last_stack.replace(number) != Some(number)).then_some(&mut self.sum)
    }
}

impl<K: Ord + Clone> CallGraph<K> {
    /// `functions_at` gives the function that holds a site, after any inlined ones that should count
    /// as its callees. It is asked once for each site.
    pub(crate) fn new<'a, F: IntoIterator<Item = K>>(
        stacks: impl IntoIterator<Item = &'a Stack>,
        mut functions_at: impl FnMut(Site) -> F,
    ) -> Self {
        // Stacks are many and deep, so functions go by numbers while they are counted.
        let mut numbers = BTreeMap::<K, usize>::new();
        let mut numbers_at = HashMap::<Site, Vec<usize>>::default();
        let mut functions = Vec::<(K, OncePerStack<Weight>)>::new();
        let mut calls = HashMap::<[usize; 2], OncePerStack<Call>>::default();
        let mut cut = Weight::default();
        for (stack_number, stack) in stacks.into_iter().enumerate() {
            let mut callee = None;
            for &site in stack.frames.iter() {
                let number = |key: K| {
                    *numbers.entry(key).or_insert_with_key(|key| {
                        functions.push((key.clone(), OncePerStack::default()));
                        functions.len() - 1
                    })
                };
                let look_up = || functions_at(site).into_iter().map(number).collect();
                for &function in numbers_at.entry(site).or_insert_with(look_up).iter() {
                    if site != Site::CUT
                        && let Some(total) = functions[function].1.for_stack(stack_number)
                    {
                        *total += stack.weight;
                    }
                    if let Some(callee) = callee.replace(function)
                        && let call = calls.entry([function, callee]).or_default()
                        && let Some(call) = call.for_stack(stack_number)
                    {
                        call.weight += stack.weight;
                        *call.sites.entry(site).or_default() += stack.weight.samples;
                    }
                }
            }
            if stack.frames.last() == Some(&Site::CUT) {
                cut += stack.weight;
            }
        }
        let with_keys = |(ends, call): ([usize; 2], OncePerStack<Call>)| {
            (ends.map(|it| functions[it].0.clone()), call.sum)
        };
        let calls = calls.into_iter().map(with_keys).collect();
        let counted = functions.into_iter().filter(|it| it.1.last_stack.is_some());
        let totals = counted.map(|(key, total)| (key, total.sum)).collect();
        Self { totals, calls, cut }
    }

    /// The stacks that `function` is on.
    pub(crate) fn total(&self, function: &K) -> Weight {
        self.totals.get(function).copied().unwrap_or_default()
    }
}
