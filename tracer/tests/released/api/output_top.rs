//! `tracer::output::top` as it was released.

use std::fmt::Debug;
use std::io;
use std::ops::ControlFlow;
use std::time::Duration;

use ratatui::Frame;
use ratatui::crossterm::event::{Event, KeyEvent};
use tracer::output::annotate::Annotator;
use tracer::output::pane::Order;
use tracer::output::report::Table;
use tracer::output::top::{Screen, Settings, Top};
use tracer::symbols::Symbolizer;

fn screen() {
    implements!(Screen: Send);
    let _: fn() -> io::Result<Screen> = Screen::take;
    let _: fn(&Screen) -> bool = Screen::is_interrupted;
    let _: fn(&Screen, Duration) -> io::Result<Vec<Event>> = Screen::input;
    fn draw(this: &mut Screen, draw: impl FnOnce(&mut Frame<'_>)) -> io::Result<()> {
        Screen::draw(this, draw)
    }
}

fn settings() {
    all_fields!(Settings {
        title: String,
        order: Order,
        window: Duration,
        lines: bool,
    });
    implements!(Settings: Clone, Debug, Send, Sync);
}

fn top() {
    let _: fn(&mut Top, &mut Frame<'_>) = Top::draw;
    let _: fn(&mut Top, KeyEvent, &Symbolizer) -> ControlFlow<()> = Top::press;
    let _: fn(Settings, Annotator, bool) -> Top = Top::new;
    let _: fn(&mut Top, &tracer::model::Event, &Symbolizer) = Top::add;
    let _: fn(&mut Top, &Symbolizer, u64) -> bool = Top::tick;
    let _: fn(&mut Top, String) = Top::tell;
    let _: fn(&mut Top, &Symbolizer) -> bool = Top::end;
    let _: fn(Top, &Symbolizer, usize) -> Table = Top::into_table;
}
