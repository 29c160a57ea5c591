//! Names the frames of call stacks, and adds up the stacks that have the same names. Folded stacks,
//! pprof and the flame graph all take their names from here.

use std::collections::BTreeMap;
use std::rc::Rc;

use foldhash::HashMap;

use crate::binary::Frame;
use crate::model::CUT_NAME;
use crate::process::{Place, Symbolizer};
use crate::profile::{Profile, Site, Stack, Weight};

const UNKNOWN: &str = "[unknown]";

/// One level of a folded stack.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub(crate) struct Label {
    /// The name of a thread or a function. Untrusted.
    pub name: Rc<str>,
    /// What the name stands for.
    pub kind: LabelKind,
}

/// What a [`Label`] stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub(crate) enum LabelKind {
    /// The thread, which is the root of every stack.
    Thread,
    /// A function of the kernel or of a module.
    Kernel,
    /// Any other code.
    User,
}

/// The samples of one event whose call stacks have the same names.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub(crate) struct FoldedStack {
    /// The thread, and then the functions from the outermost to the innermost.
    pub labels: Vec<Label>,
    /// How many samples there were.
    pub weight: Weight,
}

/// Says which functions a site is in. It looks each site up once.
pub(crate) struct StackNamer<'a> {
    symbolizer: &'a Symbolizer,
    lines: bool,
    labels: HashMap<Site, Vec<Label>>,
}

impl<'a> StackNamer<'a> {
    /// With `lines`, it reads DWARF for source lines and inlined functions.
    pub(crate) fn new(symbolizer: &'a Symbolizer, lines: bool) -> Self {
        Self {
            symbolizer,
            lines,
            labels: HashMap::default(),
        }
    }

    /// The symbolizer that it names sites with.
    pub(crate) fn symbolizer(&self) -> &'a Symbolizer {
        self.symbolizer
    }

    /// The profile's call stacks, in order of event and then of names.
    pub(crate) fn fold(&mut self, profile: &Profile) -> Vec<FoldedStack> {
        let mut sums = BTreeMap::<_, Weight>::new();
        for stack in &profile.stacks {
            let mut labels = vec![thread_label(stack)];
            for &site in stack.frames.iter().rev() {
                labels.extend_from_slice(self.labels(site));
            }
            *sums.entry((stack.event, labels)).or_default() += stack.weight;
        }
        let folded = |((_, labels), weight)| FoldedStack { labels, weight };
        sums.into_iter().map(folded).collect()
    }

    /// The name of the function that holds `site`. A function without a symbol is named by its
    /// start, as `app+0x1120`. Code in no known function is named by its binary, as `[app]`.
    pub(crate) fn function_name(&mut self, site: Site) -> Rc<str> {
        self.labels(site)[0].name.clone()
    }

    /// The frames at `site` that a symbol or DWARF names: the innermost function, and then each that
    /// it was inlined into. The end of a cut stack is named as a frame too.
    pub(crate) fn frames(&self, site: Site) -> Vec<Frame> {
        if site == Site::CUT {
            return vec![Frame {
                function: Some(CUT_NAME.into()),
                ..Frame::default()
            }];
        }
        let Some(place) = site.place() else {
            return Vec::new();
        };
        let binary = self.symbolizer.binary(place.binary);
        let mut frames = match self.lines {
            true => binary.frames(place.offset),
            false => Vec::new(),
        };
        // The symbol names the outermost frame, so that `lines` does not change a function's name.
        if let Ok(symbol) = binary.symbol(place.offset) {
            let outermost = frames.pop().unwrap_or_default();
            frames.push(Frame {
                function: Some(symbol.name.clone()),
                ..outermost
            });
        }
        frames.retain(|frame| frame.function.is_some());
        frames
    }

    /// The labels of `site`, outermost first. There is at least one.
    pub(crate) fn labels(&mut self, site: Site) -> &[Label] {
        if !self.labels.contains_key(&site) {
            let frames = self.frames(site).into_iter().rev();
            let mut names = Vec::from_iter(frames.filter_map(|it| it.function).map(Rc::from));
            if names.is_empty() {
                names.push(self.name_without_symbol(site).into());
            }
            let binary = site.place().map(|it| self.symbolizer.binary(it.binary));
            let kind = match binary.is_some_and(|binary| binary.is_kernel()) {
                true => LabelKind::Kernel,
                false => LabelKind::User,
            };
            let labels = names.into_iter().map(|name| Label { name, kind });
            self.labels.insert(site, labels.collect());
        }
        &self.labels[&site]
    }

    /// The name never holds the site's own address, which would cut one function into many.
    fn name_without_symbol(&self, site: Site) -> String {
        let place = match site {
            Site::Code(binary, offset) => Place { binary, offset },
            Site::Unmapped(_) => return UNKNOWN.into(),
            Site::Guest(_) => return "[guest]".into(),
            Site::Hypervisor(_) => return "[hypervisor]".into(),
        };
        let binary = self.symbolizer.binary(place.binary);
        let by_binary = || format!("[{}]", binary.short_name().trim_matches(['[', ']']));
        binary.function_name(place.offset).unwrap_or_else(by_binary)
    }
}

fn thread_label(stack: &Stack) -> Label {
    let name = stack.comm.as_deref().map(str::trim);
    Label {
        name: name.filter(|it| !it.is_empty()).unwrap_or(UNKNOWN).into(),
        kind: LabelKind::Thread,
    }
}
