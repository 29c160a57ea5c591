//! `tracer::abi` as it was released.

use std::fmt::{Debug, Display};
use std::sync::Arc;

use tracer::abi::attr::Attr;
use tracer::abi::{Decoder, Malformed};
use tracer::model::{Event, EventInfo, Sample, Timestamp};

fn decoder() {
    implements!(Decoder: Clone, Debug, Send, Sync);
    let _: fn(Attr, Arc<EventInfo>) -> Decoder = Decoder::new;
    let _: fn(&Decoder) -> &Arc<EventInfo> = Decoder::event;
    let _: fn(&Decoder, &[u8]) -> Result<Option<Event>, Malformed> = Decoder::decode;
    let _: fn(&Decoder, &[u8]) -> Option<Timestamp> = Decoder::time;
    let _: fn(&Decoder, &[u8], &mut Sample) -> Result<(), Malformed> = Decoder::decode_sample;
}

fn malformed() {
    let _: Malformed = Malformed;
    implements!(Malformed:
        Clone, Copy, Debug, PartialEq, Eq, Display, std::error::Error, Send, Sync,
    );
}
