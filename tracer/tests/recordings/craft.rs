//! Builds perf.data byte by byte from the documented layouts, with none of tracer's writing code.

#![allow(
    dead_code,
    reason = "the tests of recordings and of reports each use a part of this"
)]

pub const MMAP: u32 = 1;
pub const LOST: u32 = 2;
pub const COMM: u32 = 3;
pub const EXIT: u32 = 4;
pub const FORK: u32 = 7;
pub const SAMPLE: u32 = 9;
pub const MMAP2: u32 = 10;
pub const ATTR: u32 = 64;
pub const TRACING_DATA: u32 = 66;
pub const BUILD_ID: u32 = 67;
pub const ROUND: u32 = 68;
pub const AUXTRACE: u32 = 71;
pub const EVENT_UPDATE: u32 = 78;
pub const FEATURE: u32 = 80;
pub const COMPRESSED: u32 = 81;
pub const COMPRESSED2: u32 = 83;

pub const IP_TID_TIME: u64 = 0b111;
pub const READ: u64 = 1 << 4;
pub const CALLCHAIN: u64 = 1 << 5;
pub const BRANCH_STACK: u64 = 1 << 11;
pub const REGS_USER: u64 = 1 << 12;
pub const STACK_USER: u64 = 1 << 13;
pub const IDENTIFIER: u64 = 1 << 16;
pub const REGS_INTR: u64 = 1 << 18;

/// Process and thread 7, as one word.
pub const TASK: u64 = 7 << 32 | 7;

pub fn words(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

pub fn record(kind: u32, misc: u16, body: &[u8]) -> Vec<u8> {
    let size = u16::try_from(8 + body.len()).unwrap();
    [
        &kind.to_le_bytes()[..],
        &misc.to_le_bytes(),
        &size.to_le_bytes(),
        body,
    ]
    .concat()
}

/// A user-mode sample.
pub fn sample(fields: &[u64]) -> Vec<u8> {
    record(SAMPLE, 2, &words(fields))
}

pub fn round() -> Vec<u8> {
    record(ROUND, 0, &[])
}

/// A string of a feature section.
pub fn string(text: &str) -> Vec<u8> {
    [
        &64u32.to_le_bytes()[..],
        text.as_bytes(),
        &vec![0; 64 - text.len()],
    ]
    .concat()
}

pub fn feature(id: u64, body: &[u8]) -> Vec<u8> {
    record(FEATURE, 0, &[&words(&[id]), body].concat())
}

/// A `perf_event_attr` with `sample_id_all`.
#[derive(Clone)]
pub struct RawAttr(pub Vec<u8>);

impl RawAttr {
    pub fn new(size: u32, sample_type: u64) -> Self {
        Self(vec![0; size as usize])
            .with(4, &size.to_le_bytes())
            .word(24, sample_type)
            .word(40, 1 << 18)
    }

    pub fn with(mut self, offset: usize, bytes: &[u8]) -> Self {
        self.0[offset..][..bytes.len()].copy_from_slice(bytes);
        self
    }

    pub fn word(self, offset: usize, value: u64) -> Self {
        self.with(offset, &value.to_le_bytes())
    }

    pub fn record(&self, id: u64) -> Vec<u8> {
        record(ATTR, 0, &[self.0.clone(), words(&[id])].concat())
    }
}

/// A recording in pipe mode from an x86-64 machine. Its first event has ID 1.
pub fn pipe(attr: &RawAttr, records: &[Vec<u8>]) -> Vec<u8> {
    let start = [
        b"PERFILE2".to_vec(),
        words(&[16]),
        attr.record(1),
        feature(6, &string("x86_64")),
    ];
    [&start, records].concat().concat()
}

/// A recording in file mode, with no features.
pub fn file(attr: &RawAttr, records: &[Vec<u8>]) -> Vec<u8> {
    let (data, entry) = (records.concat(), attr.0.len() as u64 + 16);
    let header = words(&[
        104,
        entry,
        104,
        entry,
        104 + entry,
        data.len() as u64,
        0,
        0,
        0,
        0,
        0,
        0,
    ]);
    [
        b"PERFILE2".to_vec(),
        header,
        attr.0.clone(),
        words(&[0, 0]),
        data,
    ]
    .concat()
}

/// `stream` as zstd data, cut into records of `kind` that hold `piece` bytes of it each.
pub fn compressed(kind: u32, stream: impl std::io::Read, piece: usize) -> Vec<Vec<u8>> {
    let packed = zstd::encode_all(stream, 1).unwrap();
    let wrap = |piece: &[u8]| match kind {
        COMPRESSED2 => record(
            kind,
            0,
            &[&words(&[piece.len() as u64]), piece, &[0; 5]].concat(),
        ),
        _ => record(kind, 0, piece),
    };
    packed.chunks(piece).map(wrap).collect()
}
