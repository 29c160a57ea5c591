//! Runs each form on random inputs, in the interpreter and in QEMU. Every bit that the interpreter
//! claims to know must be the same, also when some of the inputs are hidden from it.

use fastrand::Rng;

use super::emulator::{CODE, DATA, DATA_SIZE, Emulator, State, VECTOR_LENGTH};
use crate::branch::{Branch, MAX_DEPTH};
use crate::lookahead::arm64::decode::{
    Addressing, AtomicOp, Form, MoveOp, Op, SignatureOp, SystemOp, all_forms, find_form,
};
use crate::lookahead::arm64::registers::{Register, Vectors};
use crate::lookahead::arm64::word::Word;
use crate::lookahead::arm64::{Cpu, Machine, Thread};
use crate::lookahead::core::value::{Value, low_bits};
use crate::lookahead::{AccessKind, StopReason};

const NOP: u32 = 0xd503_201f;
/// The instruction under test follows one that prepares for it.
const TESTED: u64 = CODE + 4;
const BATCH: usize = 10_000;

#[test]
fn each_form_does_what_it_does_in_qemu() {
    compare_forms(80);
}

#[test]
#[ignore = "takes minutes; the benchmark runs it"]
fn each_form_does_so_on_far_more_inputs() {
    compare_forms(3000);
}

fn compare_forms(cases_each: usize) {
    let Some(mut bench) = Comparison::new() else {
        return;
    };
    // QEMU would make the system call, or wait. The others always end a trace.
    let runs = |form: &&Form| !matches!(form.op, Op::Unknown | Op::Syscall | Op::Pause | Op::Trap);
    let forms: Vec<_> = all_forms().filter(runs).collect();
    for form in &forms {
        let (mut added, mut wholly_known) = (0, 0);
        for _ in 0..cases_each * 20 {
            let word = random_word(form, &mut bench.random);
            if find_form(word).is_some_and(|it| (it.mask, it.bits) == (form.mask, form.bits))
                && let Some(is_known) = bench.add(word)
            {
                (added, wholly_known) = (added + 1, wholly_known + usize::from(is_known));
            }
            if added == cases_each {
                break;
            }
        }
        assert!(added * 2 >= cases_each, "{form:x?} ran {added} times");
        assert!(
            wholly_known > 0
                || is_never_known(form.op)
                || keeps_signature(Word(form.bits), form.op),
            "{form:x?} gave {wholly_known} known results in {added}"
        );
    }
    println!("compared A64 {} {}", forms.len(), bench.finish());
}

fn is_never_known(op: Op) -> bool {
    matches!(
        op,
        Op::Move(MoveOp::Skip | MoveOp::SkipFloat)
            | Op::System(SystemOp::ReadUnknown)
            | Op::Atomic(AtomicOp::StoreExclusive)
            | Op::Signature(SignatureOp::Sign | SignatureOp::SignLink | SignatureOp::SignX17)
    )
}

/// A branch that authenticates a pointer leaves it signed.
fn keeps_signature(word: Word, op: Op) -> bool {
    matches!(op, Op::Branch(_)) && signing_for(word, op) != NOP
}

/// Whether known inputs can give an unknown result.
fn may_be_unknown(word: Word, op: Op) -> bool {
    is_never_known(op)
        || keeps_signature(word, op)
        || matches!(op, Op::Float(_) | Op::Order(_) | Op::Signature(_))
}

/// Fields are often all zeros or all ones, since those are special.
fn random_word(form: &Form, random: &mut Rng) -> Word {
    let mut free = random.u32(..);
    for _ in 0..random.usize(..3) {
        let field = ((1 << random.u32(3..7)) - 1) << [0, 5, 10, 16][random.usize(..4)];
        free = if random.bool() {
            free | field
        } else {
            free & !field
        };
    }
    if form.op == Op::Transfer(Addressing::Literal) {
        free |= 0x7ff << 13;
    }
    Word(form.bits | free & !form.mask)
}

fn random_bits(random: &mut Rng) -> u64 {
    let single = |random: &mut Rng| u64::from((random_real(random) as f32).to_bits());
    match random.u8(..12) {
        0 => random.u64(..70),
        1 => random.u64(..4).wrapping_neg(),
        2 => (1_u64 << random.u32(..64)).wrapping_sub(random.u64(..2)),
        3 => random.u64(..) & random.u64(..) & 0x8383_8383_8383_8383,
        4 => random.u64(..) >> random.u32(..64),
        5..8 => random_real(random).to_bits(),
        8..10 => single(random) << 32 | single(random),
        _ => random.u64(..),
    }
}

fn random_real(random: &mut Rng) -> f64 {
    const EDGES: [f64; 6] = [
        0.0,
        1.0,
        f64::INFINITY,
        f64::NAN,
        f64::MIN_POSITIVE,
        f64::MAX,
    ];
    let magnitude = match random.u8(..8) {
        0 => EDGES[random.usize(..EDGES.len())],
        1..3 => f64::from(random.u8(..12)) / 2.0,
        3 => 2_f64.powi([31, 32, 63, 64][random.usize(..4)]) - f64::from(random.u8(..3)) / 2.0,
        _ => random.f64() * 2_f64.powi(random.i32(-8..70)),
    };
    if random.bool() { magnitude } else { -magnitude }
}

/// The instruction that signs what `word` authenticates, or else a `nop`.
fn signing_for(word: Word, op: Op) -> u32 {
    let (key, pointer) = (word.0 & 1 << 10, word.n().0 as u32);
    match op {
        Op::Signature(SignatureOp::Strip) if !word.has(14) => word.0 & !(1 << 12),
        Op::Signature(SignatureOp::StripLink | SignatureOp::StripX17) if word.field(8, 2) != 0 => {
            word.0 & !(1 << 7)
        }
        Op::Branch(_) if word.0 >> 25 == 0b110_1011 && word.has(11) => match word.field(22, 3) {
            0 => 0xdac1_23e0 | key | pointer,
            1 => 0xd503_233f | key >> 4,
            _ => 0xdac1_0000 | key | (word.d().0 as u32) << 5 | pointer,
        },
        _ => NOP,
    }
}

/// A state, and the seed that decides what is hidden of it. With 0 nothing is.
type Case = (State, u64);

/// Collects cases, and compares them a batch at a time.
pub struct Comparison {
    emulator: Emulator,
    machine: Box<Machine>,
    random: Rng,
    waiting: Vec<Case>,
    compared: usize,
    differences: Vec<String>,
}

impl Comparison {
    /// `None` if the test has to be skipped.
    pub fn new() -> Option<Self> {
        Some(Self {
            emulator: Emulator::new()?,
            machine: super::machine(),
            random: Rng::with_seed(1),
            waiting: Vec::new(),
            compared: 0,
            differences: Vec::new(),
        })
    }

    /// Adds a case for `word`, unless the interpreter does not complete it. Says whether all of its
    /// results are known.
    pub fn add(&mut self, word: Word) -> Option<bool> {
        let op = find_form(word)?.op;
        let state = self.random_state(word, op)?;
        let is_signed = state.words[0] != NOP || matches!(op, Op::Signature(_));
        let hides = !is_signed && self.random.u8(..3) == 0;
        let case = (state, u64::from(hides) * self.random.u64(1..));
        interpret(&mut self.machine, self.emulator.cpu, &case).ok()?;
        // The emulator would go round for ever.
        if (CODE..=TESTED).contains(&self.machine.ip) {
            return None;
        }
        // NEON clears the rest of an SVE vector, which the interpreter does not follow.
        let mut results = results(&mut self.machine, state).into_iter().rev().skip(64);
        let is_known = results.all(Value::is_known);
        assert!(is_known || hides || may_be_unknown(word, op), "{word:08x?}");
        self.waiting.push(case);
        if self.waiting.len() == BATCH {
            self.compare_waiting();
        }
        Some(is_known)
    }

    /// Returns how many cases there were.
    pub fn finish(mut self) -> usize {
        self.compare_waiting();
        assert!(
            self.differences.is_empty(),
            "{}",
            self.differences.join("\n")
        );
        self.compared
    }

    fn random_state(&mut self, word: Word, op: Op) -> Option<State> {
        let random = &mut self.random;
        let mut state = State {
            words: [signing_for(word, op), word.0],
            registers: [(); 34].map(|()| random_bits(random)),
            thread_pointer: random.u64(1..),
            // The rounding mode, flushing to zero, and the default NaN.
            float_control: random.u64(..16) << 22,
            vectors: [(); 32].map(|()| [(); 4].map(|()| random_bits(random))),
            predicates: [(); 16].map(|()| low_bits(random.u64(..=VECTOR_LENGTH)) as u32),
            data: std::array::from_fn(|_| random.u64(..)),
        };
        (state.registers[State::PC], state.registers[State::STATUS]) =
            (CODE, random.u64(..16) << 28);
        let (n, m) = (word.n().0 as usize, word.m().0 as usize);
        if random.u8(..4) == 0 {
            (state.registers[m], state.vectors[m][0]) = (state.registers[n], state.vectors[n][0]);
        }
        match op {
            Op::Transfer(_) | Op::Atomic(_) => self.aim(word, op, &mut state),
            Op::Branch(_) | Op::Signature(_) if word.0 >> 30 == 3 => {
                // Neither the zero register nor a pointer that is its own modifier can be signed.
                let signing = Word(state.words[0]);
                if signing.0 >> 24 == 0xda
                    && [signing.n(), Register::ZERO_OR_SP].contains(&signing.d())
                {
                    return None;
                }
                // These addresses are far from the runner's own code.
                for register in &mut state.registers[..31] {
                    *register = *register & 0xff_ffff_fffc | 0x2000_0000_0000;
                }
            }
            _ => {}
        }
        Some(state)
    }

    /// Moves the base register so that the access falls within the data.
    fn aim(&mut self, word: Word, op: Op, state: &mut State) {
        let base = match op {
            Op::Transfer(Addressing::Literal) => return,
            Op::Transfer(Addressing::ZeroBlock) => word.d().0 as usize,
            _ => word.n().0 as usize,
        };
        state.registers[base] = 0;
        let _ = interpret(&mut self.machine, self.emulator.cpu, &(*state, 0));
        let random = &mut self.random;
        let offset = random.u64(..DATA_SIZE - 64) & [!0, !3, !15, !15][random.usize(..4)];
        let tag = if random.u8(..8) == 0 {
            random.u64(..) << 56
        } else {
            0
        };
        let address = self.machine.transfer.address.bits;
        state.registers[base] = (DATA + offset + tag).wrapping_sub(address);
        if base == 31 {
            state.registers[base] &= !15;
        }
        // A compare-and-swap should often find what it expects.
        let expected = word.m().0 as usize;
        if matches!(op, Op::Atomic(_)) && expected < 30 && random.bool() {
            let (found, high) = (offset as usize / 8, word.has(30));
            state.data[found + 1] = state.registers[expected + 1];
            state.data[found] = match op {
                Op::Atomic(AtomicOp::CompareAndSwapPair) if !high => {
                    state.registers[expected] & 0xffff_ffff | state.registers[expected + 1] << 32
                }
                _ => state.registers[expected] << (offset % 8 * 8),
            };
        }
    }

    fn compare_waiting(&mut self) {
        let states: Vec<_> = self.waiting.iter().map(|case| case.0).collect();
        for (case, real) in self.waiting.drain(..).zip(self.emulator.run(&states)) {
            interpret(&mut self.machine, self.emulator.cpu, &case).unwrap();
            let accesses_are_listed = are_stores_listed(&self.machine, &case.0, &real);
            let mut pairs = results(&mut self.machine, case.0)
                .into_iter()
                .zip(words(real))
                .enumerate();
            let wrong = pairs.find(|(_, (ours, real))| (ours.bits ^ real) & !ours.unknown != 0);
            let wrong = wrong
                .map(|(index, (ours, real))| format!("word {index} is {real:x}, not {ours:x?}"));
            let wrong = wrong.or((!accesses_are_listed).then(|| "a store is not listed".into()));
            let (word, op) = (case.0.words[1], self.machine.op);
            self.differences
                .extend(wrong.map(|what| format!("{word:08x} {op:?}: {what}")));
            self.compared += 1;
        }
    }
}

/// Runs both instructions of a case.
fn interpret(machine: &mut Machine, cpu: Cpu, (state, seed): &Case) -> Result<(), StopReason> {
    let thread = Thread {
        registers: &state.registers,
        thread_pointer: state.thread_pointer,
        may_have_old_thread_pointer: false,
        saved_float_control: 0,
        vector_length: VECTOR_LENGTH,
        traps_on_clock: false,
        cpu,
    };
    machine.start(&thread, 2);
    machine.stack_end = 0;
    let mut random = Rng::with_seed(*seed);
    let mut hide = |bits: u64| {
        let unknown = match random.u8(..6) {
            _ if *seed == 0 => 0,
            0 => random.u64(..) >> random.u32(40..64),
            1 => 1 << random.u32(..64),
            _ => 0,
        };
        let bits = bits ^ random.u64(..) & unknown;
        Value { bits, unknown }
    };
    for (number, &bits) in (0..32).zip(&state.registers) {
        machine.general.set_or_sp(Register(number), 8, hide(bits));
    }
    for (register, &words) in (0..).map(Register).zip(&state.vectors) {
        let [first, second, third, fourth] = words.map(&mut hide);
        machine.vectors.set(register, first, second);
        machine
            .vectors
            .set(Vectors::extension(register), third, fourth);
        machine.vectors.mark_extended(register);
    }
    machine.predicates.0 = state.predicates.map(|it| hide(it.count_ones().into()));
    machine.flags.0 = hide(machine.flags.0.bits).rearrange(|bits| bits & 15);
    if seed % 2 == 0 {
        machine.set_float_control(Value::known(state.float_control));
    }
    let (mut memory, mut branches) = (*state, [Branch::default(); MAX_DEPTH]);
    let steps = (0..2).try_for_each(|_| machine.step(&mut memory, &mut branches));
    machine.core.accesses.complete();
    steps.map_err(|_| machine.core.outcome().1)
}

/// What the interpreter has for each of the [`words`] of a state.
fn results(machine: &mut Machine, mut before: State) -> Vec<Value> {
    let general = (0..32).map(|number| machine.general.get_or_sp(Register(number)));
    let mut all: Vec<_> = general.collect();
    all.extend([
        Value::known(machine.ip),
        machine.flags.to_status(),
        machine.thread_pointer,
    ]);
    all.extend((0..64).map(|index| machine.vectors.element(index * 8, 8)));
    all.extend(
        machine
            .predicates
            .0
            .map(|it| Value::unless(it.unknown, low_bits(it.bits))),
    );
    for address in (DATA..CODE).step_by(8) {
        all.push(
            machine
                .core
                .load(&mut before, Value::known(address), 8)
                .unwrap(),
        );
    }
    for register in (0..32).map(Register) {
        machine.vectors.refresh_extension(register);
        let extension = Vectors::extension(register);
        all.extend([
            machine.vectors.low(extension),
            machine.vectors.high(extension),
        ]);
    }
    all
}

/// The general registers, PC and the flags, the thread pointer, the NEON registers, the
/// predicates, the data, and the rest of the SVE vectors.
fn words(mut state: State) -> Vec<u64> {
    state.registers[State::STATUS] &= 15 << 28;
    [
        &state.registers[..],
        &[state.thread_pointer],
        state.vectors.map(|it| [it[0], it[1]]).as_flattened(),
        &state.predicates.map(u64::from),
        &state.data,
        state.vectors.map(|it| [it[2], it[3]]).as_flattened(),
    ]
    .concat()
}

/// Each byte that the emulator changed is in a listed store, unless SP addressed it.
fn are_stores_listed(machine: &Machine, before: &State, after: &State) -> bool {
    let bytes = |state: &State| -> [u8; DATA_SIZE as usize] { bytemuck::cast(state.data) };
    let is_listed = |address: u64| {
        let mut stores = machine
            .core
            .accesses()
            .iter()
            .filter(|it| it.kind() != Some(AccessKind::Load));
        stores.any(|it| address.wrapping_sub(it.address().0) < it.size().into())
    };
    let mut both = (DATA..).zip(bytes(before).into_iter().zip(bytes(after)));
    machine.word.n() == Register::ZERO_OR_SP
        || machine.op == Op::Transfer(Addressing::ZeroBlock)
        || both.all(|(address, (old, new))| old == new || is_listed(address))
}
