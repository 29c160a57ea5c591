//! Prints samples one by one, as text or JSON Lines.
//!
//! The caller's thread finds the names for a batch of samples, while another prints the batch before.

mod forms;
mod json;
mod namer;
mod output;
mod text;
mod words;

use std::io::{self, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::{mem, panic};

use crate::model::Sample;
use crate::process::Symbolizer;
use forms::Forms;
use namer::{Batch, Namer};
use output::Output;
use words::Words;

/// A batch of this [size](Batch::size) is worth the start of a thread.
const BATCH: usize = 24 << 10;
/// All names are forgotten once they take this many bytes.
const MAX_TEXT: usize = 16 << 20;

/// How samples are shown.
#[derive(Clone, Copy, Debug, Default)]
pub struct Style {
    /// JSON Lines in place of text.
    pub json: bool,
    /// Colour the text.
    pub colour: bool,
    /// Add source lines and inlined frames.
    pub lines: bool,
}

/// Writes samples to `W`, in batches of whole samples. Call [`Self::flush`] at the end.
pub struct Printer<W> {
    out: W,
    style: Style,
    namer: Namer,
    press: Arc<Mutex<Press>>,
    printing: Option<JoinHandle<io::Result<()>>>,
}

/// Turns a batch into text.
struct Press {
    batch: Batch,
    forms: Forms,
    words: Words,
    text: Output,
}

impl Press {
    fn lock(press: &Mutex<Self>) -> MutexGuard<'_, Self> {
        press.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn print(&mut self, style: Style) -> io::Result<()> {
        let word = if style.json {
            json::wording
        } else {
            text::wording
        };
        for stretch in &self.batch.new_stretches {
            self.forms.add(stretch, word, style.colour);
        }
        for named in self.batch.samples() {
            match style.json {
                true => json::sample(&mut self.text, &named, &self.forms)?,
                false => text::sample(&mut self.text, &named, &self.forms, &self.words),
            }
        }
        Ok(())
    }
}

impl<W: Write> Printer<W> {
    /// A printer that has printed nothing.
    pub fn new(out: W, style: Style) -> Self {
        let press = Press {
            batch: Batch::default(),
            forms: Forms::default(),
            words: Words::new(style.colour),
            text: Output::default(),
        };
        Self {
            out,
            style,
            namer: Namer::new(style.lines),
            press: Arc::new(press.into()),
            printing: None,
        }
    }

    /// Prints the sample that `symbolizer` has just observed.
    pub fn print(&mut self, sample: &Sample, symbolizer: &Symbolizer) -> io::Result<()> {
        self.namer.add(sample, symbolizer);
        if self.namer.batch.size() < BATCH {
            return Ok(());
        }
        self.write_last_batch()?;
        if self.is_full() {
            return self.flush();
        }
        self.take_batch();
        let (press, style) = (self.press.clone(), self.style);
        let work = move || Press::lock(&press).print(style);
        self.printing = Some(thread::Builder::new().spawn(work)?);
        Ok(())
    }

    /// Writes out all that has been printed.
    pub fn flush(&mut self) -> io::Result<()> {
        self.write_last_batch()?;
        self.take_batch();
        Press::lock(&self.press).print(self.style)?;
        self.write_last_batch()?;
        if self.is_full() {
            self.namer = Namer::new(self.style.lines);
            Press::lock(&self.press).forms = Forms::default();
        }
        self.out.flush()
    }

    fn is_full(&self) -> bool {
        self.namer.is_full() || Press::lock(&self.press).forms.size() > MAX_TEXT
    }

    /// Gives the press the batch that has been named.
    fn take_batch(&mut self) {
        mem::swap(&mut Press::lock(&self.press).batch, &mut self.namer.batch);
        self.namer.batch.clear();
    }

    fn write_last_batch(&mut self) -> io::Result<()> {
        if let Some(thread) = self.printing.take() {
            thread
                .join()
                .unwrap_or_else(|cause| panic::resume_unwind(cause))?;
        }
        let text = &mut Press::lock(&self.press).text;
        let written = self.out.write_all(text.text());
        text.len = 0;
        written
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::binary::Search;
    use crate::model::{
        Arch, Event, EventInfo, FileOffset, Mapping, Mode, Origin, Pid, RuntimeAddr, Sample,
        StackKind, Task, Timestamp,
    };

    #[test]
    fn keeps_the_order_and_lets_go_of_binaries_that_come_and_go() {
        let mut symbolizer = Symbolizer::new(Search::default());
        let (mut printer, mut expected) = (Printer::new(Vec::new(), Style::default()), Vec::new());
        let (task, addr) = (Task::leader(Pid(7)), RuntimeAddr(0x1000));
        let mut sample = Sample::new(Arc::new(EventInfo {
            name: "cycles".into(),
            arch: Arch::X86_64,
            source: None,
            stack: StackKind::Consecutive,
            counters: None,
        }));
        (sample.task, sample.ip) = (Some(task), Some(addr));
        for round in 0..5000 {
            symbolizer.observe(&Event::Mapping(Mapping {
                time: Timestamp(0),
                task,
                mode: Mode::User,
                range: addr..RuntimeAddr(0x2000),
                offset: FileOffset(0),
                executable: true,
                path: format!("/nowhere/{round}").into(),
                build_id: None,
                digest: None,
                inode: None,
                origin: Origin::Recorded,
            }));
            printer.print(&sample, &symbolizer).unwrap();
            expected.push(format!("? 7/7 cycles  {round}+0x0"));
        }
        printer.flush().unwrap();
        assert!(!printer.is_full());
        assert!(str::from_utf8(&printer.out).unwrap().lines().eq(expected));
    }
}
