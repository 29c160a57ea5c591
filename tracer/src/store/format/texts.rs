//! The texts of one Parquet file, and a limit on what the file can make a reader keep.

use std::sync::Arc;

use anyhow::{Result, ensure};
use foldhash::HashMap;
use parquet::data_type::ByteArray;

use super::decode::Cell;

const MAX_TEXT: usize = 1 << 20;
/// What a file may leave in memory for each of its bytes. Deep call stacks compress well, but many
/// small files must not add up to much.
const ALLOWANCE_PER_BYTE: usize = 1000;
const LEAST_ALLOWANCE: usize = 1 << 20;
const MOST_ALLOWANCE: usize = 512 << 20;
/// Names are fewer than stacks, and stay even if their file is refused. So past this size, they get
/// only so much for each byte.
const MANY_NAMES: usize = 32 << 20;
const MORE_NAMES_PER_BYTE: usize = 32;
/// About what the tables that hold a text take for it.
const OVERHEAD: usize = 96;

/// The distinct texts that have been read from one file, and the JSON of the current rows.
pub(crate) struct Texts {
    all: Vec<Arc<str>>,
    indexes: HashMap<Arc<str>, i64>,
    json: Vec<ByteArray>,
    pub names: Allowance,
    pub stacks: Allowance,
}

/// How much of one kind of thing may stay in memory on a file's account.
pub(crate) struct Allowance {
    what: &'static str,
    limit: usize,
    spent: std::cell::Cell<usize>,
}

impl Allowance {
    fn new(what: &'static str, limit: usize) -> Self {
        let spent = 0.into();
        Self { what, limit, spent }
    }

    pub(crate) fn spend(&self, size: usize) -> Result<()> {
        self.spent.update(|it| it + size + OVERHEAD);
        ensure!(
            self.spent.get() <= self.limit,
            "its {} are past the limit of {} MiB in memory for a file of its size: have the engine \
             write more files",
            self.what,
            self.limit >> 20
        );
        Ok(())
    }
}

impl Texts {
    pub(super) fn new(file_len: usize) -> Self {
        let limit = (ALLOWANCE_PER_BYTE * file_len).clamp(LEAST_ALLOWANCE, MOST_ALLOWANCE);
        Self {
            all: Vec::new(),
            indexes: HashMap::default(),
            json: Vec::new(),
            names: Allowance::new(
                "names",
                limit.min(MANY_NAMES + MORE_NAMES_PER_BYTE * file_len),
            ),
            stacks: Allowance::new("call stacks", limit),
        }
    }

    pub(crate) fn get(&self, cell: Cell) -> Option<&Arc<str>> {
        self.all.get(usize::try_from(cell?).ok()?)
    }

    pub(crate) fn json(&self, cell: Cell) -> Option<&[u8]> {
        Some(self.json.get(usize::try_from(cell?).ok()?)?.data())
    }

    pub(super) fn index(&mut self, bytes: &[u8]) -> Result<i64> {
        check_length(bytes)?;
        let text = String::from_utf8_lossy(bytes);
        if let Some(&index) = self.indexes.get(&*text) {
            return Ok(index);
        }
        self.names.spend(text.len())?;
        let (text, index) = (Arc::<str>::from(text), self.all.len() as i64);
        self.all.push(text.clone());
        self.indexes.insert(text, index);
        Ok(index)
    }

    pub(super) fn add_json(&mut self, json: ByteArray) -> Result<i64> {
        check_length(json.data())?;
        self.json.push(json);
        Ok(self.json.len() as i64 - 1)
    }

    pub(super) fn forget_json(&mut self) {
        self.json.clear();
    }
}

fn check_length(text: &[u8]) -> Result<()> {
    let limit = MAX_TEXT >> 20;
    ensure!(
        text.len() <= MAX_TEXT,
        "a text is past the limit of {limit} MiB"
    );
    Ok(())
}
