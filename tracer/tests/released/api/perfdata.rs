//! `tracer::perfdata` as it was released.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

use tracer::abi::attr::Attr;
use tracer::model::{Event, EventInfo, Sink};
use tracer::perfdata::{MAGIC, Reader, Writer};

fn constants() {
    let _: [u8; 8] = MAGIC;
}

fn reader() {
    implements!(Reader: Send, Sync);
    let _: fn(&Path) -> anyhow::Result<Reader> = Reader::open;
    let _: fn(File, &str) -> anyhow::Result<Reader> = Reader::new;
    let _: fn(&Reader) -> &str = Reader::name;
    let _: fn(&Reader) -> Vec<Arc<EventInfo>> = Reader::events;
    let _: fn(&Reader) -> (u64, Option<u64>) = Reader::progress;
    let _: fn(&mut Reader) -> Vec<String> = Reader::take_notices;
    let _: fn(&mut Reader) -> anyhow::Result<Option<&mut Event>> = Reader::next_event;
    fn read_all(
        this: Reader,
        notices: &mut Vec<String>,
        take: impl FnMut(&mut [Event], u64) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        Reader::read_all(this, notices, take)
    }
}

fn writer() {
    implements!(Writer: Sink, Send);
    let _: fn(File, Attr, Arc<EventInfo>) -> anyhow::Result<Writer> = Writer::file;
    let _: fn(Writer) -> anyhow::Result<()> = Writer::finish;
    fn pipe(
        pipe: impl io::Write + Send + 'static,
        attr: Attr,
        event: Arc<EventInfo>,
    ) -> anyhow::Result<Writer> {
        Writer::pipe(pipe, attr, event)
    }
}
