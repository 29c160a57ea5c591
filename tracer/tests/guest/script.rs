//! Scripted branches: as the test PMU takes them, and as tracer and perf print them.

use serde_json::Value;

use crate::support::hex;

/// tracer's names for the kernel's branch types, from type 1 on.
pub const KINDS: [&str; 12] = [
    "cond",
    "jump",
    "ind_jump",
    "call",
    "ind_call",
    "ret",
    "syscall",
    "sysret",
    "cond_call",
    "cond_ret",
    "eret",
    "irq",
];
/// tracer's names for the outcomes of speculation, from outcome 1 on.
pub const SPECS: [&str; 3] = [
    "spec_wrong_path",
    "non_spec_correct_path",
    "spec_correct_path",
];

/// One branch. This shares no code with tracer's own, which it is there to check.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Branch {
    pub from: u64,
    pub to: u64,
    pub kind: Option<&'static str>,
    pub mispredicted: Option<bool>,
    pub cycles: Option<u16>,
    pub spec: Option<&'static str>,
    pub in_tx: bool,
    pub abort: bool,
}

/// A branch of which nothing but its kind is known.
pub fn branch(kind: &'static str, from: u64, to: u64) -> Branch {
    Branch {
        from,
        to,
        kind: Some(kind),
        ..Branch::default()
    }
}

impl Branch {
    /// The bit fields of the kernel's `perf_branch_entry`.
    fn flags(&self) -> u64 {
        let code = |names: &[&str], name: Option<&str>| {
            name.map_or(0, |name| {
                names.iter().position(|it| *it == name).unwrap() as u64 + 1
            })
        };
        self.mispredicted
            .map_or(0, |missed| if missed { 1 } else { 2 })
            | u64::from(self.in_tx) << 2
            | u64::from(self.abort) << 3
            | u64::from(self.cycles.unwrap_or(0)) << 4
            | code(&KINDS, self.kind) << 20
            | code(&SPECS, self.spec) << 24
    }

    fn from_json(json: &Value) -> Self {
        let name = |names: &[&'static str], key: &str| {
            json.get(key)
                .map(|value| *names.iter().find(|it| value == **it).expect("a known name"))
        };
        Self {
            from: hex(&json["from"]["addr"]),
            to: hex(&json["to"]["addr"]),
            kind: name(&KINDS, "kind"),
            mispredicted: json["mispredicted"].as_bool(),
            cycles: json["cycles"]
                .as_u64()
                .map(|cycles| cycles.try_into().unwrap()),
            spec: name(&SPECS, "spec"),
            in_tx: json["in_tx"] == true,
            abort: json["abort"] == true,
        }
    }

    /// Reads perf's `FROM/TO/M/X/A/CYCLES/TYPE`.
    pub fn from_perf(text: &str) -> Self {
        const TYPES: [&str; 12] = [
            "COND",
            "UNCOND",
            "IND",
            "CALL",
            "IND_CALL",
            "RET",
            "SYSCALL",
            "SYSRET",
            "COND_CALL",
            "COND_RET",
            "ERET",
            "IRQ",
        ];
        let fields: Vec<_> = text.split('/').collect();
        Self {
            from: hex(&fields[0].into()),
            to: hex(&fields[1].into()),
            mispredicted: (fields[2] != "-").then_some(fields[2] == "M"),
            in_tx: fields[3] == "X",
            abort: fields[4] == "A",
            cycles: fields[5].parse().ok().filter(|cycles| *cycles != 0),
            kind: TYPES
                .iter()
                .position(|it| *it == fields[6])
                .map(|code| KINDS[code]),
            spec: None,
        }
    }
}

/// The branches of each sample that tracer printed.
pub fn stacks(samples: &[Value]) -> Vec<Vec<Branch>> {
    let stack = |sample: &Value| {
        sample["branches"]
            .as_array()
            .unwrap()
            .iter()
            .map(Branch::from_json)
            .collect()
    };
    samples.iter().map(stack).collect()
}

/// The test PMU's `struct taken_branch`.
#[repr(C)]
#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
pub struct Taken {
    pub from: u64,
    pub to: u64,
    pub flags: u64,
    /// How often each generic hardware event occurred since the branch before.
    pub occurred: [u8; 7],
    /// The length of the instruction that was fused with the branch.
    pub fused_bytes: u8,
}

impl From<Branch> for Taken {
    fn from(branch: Branch) -> Self {
        Self {
            from: branch.from,
            to: branch.to,
            flags: branch.flags(),
            ..Self::default()
        }
    }
}

/// The samples that the player will get, in order, each with its branches newest first.
#[derive(Default)]
pub struct Script(Vec<u8>);

impl Script {
    /// One user-mode sample for each stack.
    pub fn of<T: Copy + Into<Taken>>(stacks: &[impl AsRef<[T]>]) -> Self {
        stacks.iter().fold(Self::default(), |script, stack| {
            script.sample(false, stack.as_ref())
        })
    }

    /// Adds a sample that lands in the kernel.
    pub fn then_in_kernel(self, stack: &[Branch]) -> Self {
        self.sample(true, stack)
    }

    fn sample<T: Copy + Into<Taken>>(mut self, in_kernel: bool, stack: &[T]) -> Self {
        self.0
            .extend(bytemuck::bytes_of(&[stack.len() as u32, in_kernel.into()]));
        for branch in stack {
            self.0.extend(bytemuck::bytes_of(&(*branch).into()));
        }
        self
    }

    /// Hands the script to the test PMU.
    pub fn load(&self) {
        std::fs::write("/sys/kernel/debug/testpmu/script", &self.0).unwrap();
    }
}
