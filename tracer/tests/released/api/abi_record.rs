//! `tracer::abi::record` as it was released.

use std::fmt::Debug;

use bytemuck::{Pod, Zeroable};
use tracer::abi::record::Header;
use tracer::model::Mode;

fn header() {
    all_fields!(Header {
        kind: u32,
        misc: u16,
        size: u16,
    });
    implements!(Header: Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable, Send, Sync);
    let _: usize = Header::LEN;
    let _: fn(&[u8]) -> Option<Header> = Header::peek;
    let _: fn(Header) -> Option<Mode> = Header::mode;
}
