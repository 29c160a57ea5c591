//! Makes a long recording by repeating a short one.
//!
//! The copy lacks tracer's own description of the event, so tracer reads it as it would one of perf's
//! from hardware: it has to sort the records and check each range. Nor do its branches have kinds.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};

const SAMPLE: u32 = 9;
/// The first record type that is not the kernel's.
const USER_TYPES: u32 = 64;
const EVENT_UPDATE: u32 = 78;

/// Every sample must have IP, TID, TIME and BRANCH_STACK.
const NEEDED_FIELDS: u64 = 0x807;
const CPU: u64 = 0x80;
/// It may have CPU, PERIOD and RAW. Each takes one word, as RAW does in a capture without `--mem`.
const OPTIONAL_FIELDS: u64 = CPU | 0x500;
const SAMPLE_TIME: usize = 24;
const BRANCH_TYPE: u64 = 15 << 20;

/// Where the file header says that the attr, the records and the list of features are.
const ATTR_OFFSET: usize = 24;
const DATA_OFFSET: usize = 40;
const DATA_SIZE: usize = 48;
const FEATURE_BITS: usize = 72;

fn word(bytes: &[u8], at: usize) -> u64 {
    u64::from_le_bytes(std::array::from_fn(|index| bytes[at + index]))
}

fn change(bytes: &mut [u8], at: usize, how: impl Fn(u64) -> u64) {
    let changed = how(word(bytes, at));
    bytes[at..at + 8].copy_from_slice(&changed.to_le_bytes());
}

pub struct Recording {
    header: Vec<u8>,
    records: Vec<u8>,
    features: Vec<u8>,
    /// Where in `records` the timestamps are.
    times: Vec<usize>,
    /// How many branches one repetition holds.
    pub branches: u64,
}

impl Recording {
    pub fn read(path: &Path) -> Result<Self> {
        let file = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        let attr = word(&file, ATTR_OFFSET) as usize;
        let fields = word(&file, attr + 24);
        ensure!(
            fields & !OPTIONAL_FIELDS == NEEDED_FIELDS,
            "the samples have other fields"
        );
        let size_of = |some: u64| 8 * (fields & some).count_ones() as usize;
        let depth_at = SAMPLE_TIME + 8 + size_of(OPTIONAL_FIELDS);
        let (header, rest) = file.split_at(word(&file, DATA_OFFSET) as usize);
        let (mut data, features) = rest.split_at(word(&file, DATA_SIZE) as usize);
        let (mut records, mut times, mut branches) = (Vec::new(), Vec::new(), 0);
        while !data.is_empty() {
            let (kind, len) = (word(data, 0) as u32, (word(data, 0) >> 48) as usize);
            let mut record = data.split_off(..len).context("a record is cut")?.to_vec();
            match kind {
                EVENT_UPDATE => continue,
                USER_TYPES.. => {}
                SAMPLE => {
                    times.push(records.len() + SAMPLE_TIME);
                    branches += word(&record, depth_at);
                    for flags in (depth_at + 24..len).step_by(24) {
                        change(&mut record, flags, |flags| flags & !BRANCH_TYPE);
                    }
                }
                _ => times.push(records.len() + len - size_of(CPU) - 8),
            }
            records.extend(record);
        }
        ensure!(branches != 0, "{} has no branches", path.display());
        // The features are found by their place in the file, and will follow the records.
        let (mut header, mut features) = (header.to_vec(), features.to_vec());
        let old_size = word(&header, DATA_SIZE);
        for_each_section(&header, &mut features, |offset| offset - old_size);
        change(&mut header, DATA_SIZE, |_| 0);
        Ok(Self {
            header,
            records,
            features,
            times,
            branches,
        })
    }

    /// Writes the recording `repetitions` times, each with later timestamps than the one before.
    pub fn write(&self, path: &Path, repetitions: u64) -> Result<()> {
        let (mut header, mut features) = (self.header.clone(), self.features.clone());
        let size = repetitions * self.records.len() as u64;
        change(&mut header, DATA_SIZE, |_| size);
        for_each_section(&header, &mut features, |offset| offset + size);

        let mut records = self.records.clone();
        let end = self
            .times
            .iter()
            .map(|&at| word(&records, at))
            .max()
            .unwrap_or(0)
            + 1;
        let mut out = BufWriter::new(File::create(path)?);
        out.write_all(&header)?;
        for _ in 0..repetitions {
            out.write_all(&records)?;
            for &at in &self.times {
                change(&mut records, at, |time| time + end);
            }
        }
        out.write_all(&features)?;
        // Without a sync, the kernel would write the file back during the first measurement.
        Ok(out.into_inner()?.sync_all()?)
    }
}

fn for_each_section(header: &[u8], features: &mut [u8], move_offset: impl Fn(u64) -> u64) {
    for section in 0..word(header, FEATURE_BITS).count_ones() as usize {
        change(features, 16 * section, &move_offset);
    }
}
