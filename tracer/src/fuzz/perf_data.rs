//! A whole recording, all the way to the output of `script` and `report`.

use std::collections::BTreeMap;
use std::io::{Seek, Write};

use crate::analysis::report::{Options, Report, Summary, View};
use crate::binary::Search;
use crate::model::{Event, Selection, StackKind};
use crate::perfdata::Reader;
use crate::process::Symbolizer;
use crate::profile::Aggregator;
use crate::refine::Refiner;
use crate::render::samples::{Printer, Style};

/// Returns whether the input held a sample.
pub fn check(data: &[u8]) -> bool {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(data).and_then(|()| file.rewind()).unwrap();
    let Ok(mut reader) = Reader::new(file, "input") else {
        return false;
    };
    let mut refiner = Refiner::new(Symbolizer::new(Search::default()), Selection::default());
    let mut aggregator = Aggregator::with_stacks();
    let style = Style {
        json: data.len().is_multiple_of(2),
        ..Style::default()
    };
    let (mut shown, mut executed) = (Vec::new(), BTreeMap::new());
    let mut printer = Printer::new(&mut shown, style);
    while let Ok(Some(event)) = reader.next_event() {
        // A made-up path must lead to none of this machine's files.
        if let Event::Mapping(mapping) = event
            && let Ok(relative) = mapping.path.strip_prefix("/")
        {
            mapping.path = relative.into();
        }
        refiner.refine(event);
        aggregator.add(event, refiner.symbolizer());
        if let Event::Sample(sample) = event {
            printer.print(sample, refiner.symbolizer()).unwrap();
            let space = refiner.symbolizer().space(sample);
            for branch in &sample.branches {
                let ends = [branch.from, branch.to].map(|addr| space.locate(addr).ok());
                if sample.event.stack != StackKind::CallStack && !branch.flags.is_wrong_path() {
                    *executed.entry(ends).or_insert(0) += 1;
                }
            }
        }
    }
    printer.flush().unwrap();

    let (profile, repeats) = aggregator.into_profile_and_repeats(refiner.symbolizer());
    // The aggregator's shortcuts must agree with looking up each address by itself.
    let mut counted = BTreeMap::new();
    for edge in profile.edges.iter().chain(&repeats) {
        let ends = [edge.from.place(), edge.to.place()];
        *counted.entry(ends).or_insert(0) += edge.tally.count;
    }
    assert_eq!(counted, executed);
    assert_eq!(
        profile.totals.branches.count + profile.totals.repeated,
        executed.values().sum::<u64>()
    );
    assert!(
        profile
            .edges
            .is_sorted_by(|a, b| (a.from, a.to) < (b.from, b.to))
    );
    assert!(profile.blocks.iter().all(|block| block.start <= block.end));
    write!(shown, "{}", Summary::new(&profile.totals, 0)).unwrap();
    for view in [
        View::Branch,
        View::Function,
        View::Block,
        View::Target,
        View::Flat,
    ] {
        let options = Options {
            view,
            ..Options::default()
        };
        if let Ok(report) = Report::new(&profile, refiner.symbolizer(), options) {
            assert!(report.rows().all(|row| (0.0..=1.0).contains(&row.share)));
            report
                .table(report.rows())
                .write(&mut shown, false)
                .unwrap();
            report.write_json(&mut shown, usize::MAX).unwrap();
        }
    }
    let shown = String::from_utf8(shown).unwrap();
    assert!(!shown.contains(|c: char| c.is_control() && c != '\n'));
    profile.totals.samples() != 0
}
