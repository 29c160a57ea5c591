//! Reads a `PERF_RECORD_SAMPLE`, whose layout the attr decides.

use std::sync::Arc;

use super::attr::{AttrFlags, BranchSampleType, SampleType};
use super::call_chain::read_frames;
use super::decode::task;
use super::record::{Header, misc};
use super::{Decoder, Fields, Malformed};
use crate::model::{Branch, Registers, Sample, Timestamp, VectorRegisters};

/// The parts of a sample record that only the reader of a recording can interpret.
#[derive(Debug, Default)]
pub(crate) struct Unparsed<'a> {
    /// The `PERF_SAMPLE_RAW` field.
    pub raw: &'a [u8],
    /// Stands for the user frames of the call chain, if they come in a later record.
    pub cookie: Option<u64>,
}

impl Decoder {
    /// Overwrites `sample` with a sample record. Its buffers are used again, so in a loop this does
    /// not allocate. Fields past those that tracer knows are ignored.
    pub(crate) fn decode_sample<'a>(
        &self,
        record: &'a [u8],
        sample: &mut Sample,
    ) -> Result<Unparsed<'a>, Malformed> {
        use SampleType as S;
        let mut unparsed = Unparsed::default();
        let attr = &self.attr;
        let has = |field| attr.sample_type.intersects(field);
        let words = |fields: S| (attr.sample_type & fields).bits().count_ones().into();
        let fields = &mut Fields(record);
        let header: Header = fields.read()?;

        if !Arc::ptr_eq(&sample.event, &self.event) {
            sample.event = self.event.clone();
        }
        (sample.trace, sample.landed_outside_filters) = (None, false);
        sample.mode = header.mode();
        sample.exact_ip = header.has(misc::EXACT_IP);
        fields.skip_words(words(S::IDENTIFIER))?;
        sample.ip = fields.read_if(has(S::IP))?;
        sample.task = fields.read_if(has(S::TID))?.map(task);
        sample.time = fields.read_if(has(S::TIME))?.map(Timestamp);
        fields.skip_words(words(S::ADDR | S::ID | S::STREAM_ID))?;
        let cpu: Option<[u32; 2]> = fields.read_if(has(S::CPU))?;
        sample.cpu = cpu.map(|[cpu, _]| cpu).filter(|&cpu| cpu != u32::MAX);
        let fixed_period = (!attr.flags.contains(AttrFlags::FREQ)).then_some(attr.sample_period);
        let period = fields.read_if(has(S::PERIOD))?.or(fixed_period);
        sample.period = period.filter(|&period| period != 0);
        if has(S::READ) {
            self.read_counters(fields).map(drop)?;
        }

        sample.call_chain.clear();
        if has(S::CALLCHAIN) {
            unparsed.cookie = read_frames(fields, &mut sample.call_chain)?;
        }
        if let Some(len) = fields.read_if::<u32>(has(S::RAW))? {
            unparsed.raw = fields.bytes(len.into())?;
        }
        sample.branch_counters.clear();
        match fields.read_if(has(S::BRANCH_STACK))? {
            Some(depth) => self.branches(fields, depth, sample)?,
            None => sample.branches.clear(),
        }

        let abi = fields.read_if(has(S::REGS_USER))?;
        let masks = attr.user_register_masks();
        registers(fields, abi, masks, &mut sample.user_regs)?;
        sample.user_stack.clear();
        if let Some(room @ 1..) = fields.read_if(has(S::STACK_USER))? {
            let mut stack = Fields(fields.bytes(room)?);
            let filled = stack.bytes(fields.read()?)?;
            sample.user_stack.extend_from_slice(filled);
        }
        fields.skip_words(has(S::WEIGHT | S::WEIGHT_STRUCT).into())?;
        fields.skip_words(words(S::DATA_SRC | S::TRANSACTION))?;
        let abi = fields.read_if(has(S::REGS_INTR))?;
        let masks = attr.interrupt_register_masks();
        registers(fields, abi, masks, &mut sample.regs)?;
        Ok(unparsed)
    }

    fn branches(
        &self,
        fields: &mut Fields,
        depth: u64,
        sample: &mut Sample,
    ) -> Result<(), Malformed> {
        let wanted = self.attr.branch_sample_type;
        fields.skip_words(wanted.contains(BranchSampleType::HW_INDEX).into())?;
        // One copy, into a buffer that mostly has the right length already.
        let entries = fields.bytes(depth.saturating_mul(size_of::<Branch>() as u64))?;
        sample
            .branches
            .resize(depth as usize, bytemuck::Zeroable::zeroed());
        bytemuck::cast_slice_mut(&mut sample.branches).copy_from_slice(entries);
        if self.event.counters.is_some() || wanted.contains(BranchSampleType::COUNTERS) {
            sample.branch_counters.extend(fields.array::<u64>(depth)?);
        }
        // The copy may not have reached this CPU's cache yet, so the record itself is searched.
        let entries = entries.as_chunks::<{ size_of::<Branch>() }>().0.iter();
        if entries
            .map(|it| bytemuck::cast(*it))
            .any(|it| Branch::is_null(&it))
        {
            sample.retain_branches(|branch| !branch.is_null());
        }
        Ok(())
    }
}

/// Reads what follows a register set's ABI word. `masks` are those of the general, the vector and
/// the opmask registers.
fn registers(
    fields: &mut Fields,
    abi: Option<u64>,
    [mask, vector_mask, opmask_mask]: [u64; 3],
    slot: &mut Option<Registers>,
) -> Result<(), Malformed> {
    let Some(abi @ 1..) = abi else {
        *slot = None;
        return Ok(());
    };
    let set = slot.get_or_insert_default();
    (set.abi, set.mask) = (abi, mask);
    set.values.clear();
    let values = fields.array::<u64>(mask.count_ones().into())?;
    set.values.extend(values);
    let shape = fields.read_if(abi & Registers::ABI_SIMD != 0)?;
    let [vectors, vector_words, opmasks, opmask_words] = shape.unwrap_or([0; 4]);
    bank(fields, vector_mask, vectors, vector_words, &mut set.vectors)?;
    bank(fields, opmask_mask, opmasks, opmask_words, &mut set.opmasks)
}

/// Reads `count` registers. The kernel may send fewer than `asked` for, and then the lowest.
fn bank(
    fields: &mut Fields,
    asked: u64,
    count: u64,
    words: u64,
    bank: &mut VectorRegisters,
) -> Result<(), Malformed> {
    bank.values.clear();
    let values = fields.array::<u64>(count.saturating_mul(words))?;
    bank.values.extend(values);
    (bank.mask, bank.words) = (0, 0);
    if !bank.values.is_empty() {
        let bits = (0..64).map(|bit| asked & 1 << bit).filter(|&bit| bit != 0);
        (bank.mask, bank.words) = (bits.take(count as usize).sum(), words as usize);
    }
    Ok(())
}
