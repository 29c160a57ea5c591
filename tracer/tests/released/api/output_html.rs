//! `tracer::output::html` as it was released.

use tracer::output::annotate::Annotator;
use tracer::output::html::Page;
use tracer::output::report::{Sort, Summary};
use tracer::profile::Profile;
use tracer::symbols::Symbolizer;

fn page<'a>() {
    all_fields!(Page<'a> {
        title: &'a str,
        profile: &'a Profile,
        symbolizer: &'a Symbolizer,
        summary: &'a Summary,
        sort: Sort,
        limit: usize,
        lines: bool,
    });
    implements!(Page<'a>: Clone, Copy);
    let _: fn(&Page<'a>, &mut Annotator) -> anyhow::Result<String> = Page::render;
}
