//! Loads the eBPF programs with one capture's settings, and gives access to their maps.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, BorrowedFd};

use anyhow::{Context, Result, anyhow, ensure};
use aya::maps::{HashMap, Map, MapData, MapType, PerCpuArray};
use aya::programs::{PerfEvent, Program, ProgramError, ProgramType, RawTracePoint};
use aya::sys::{BpfHelper, is_helper_supported, is_map_supported};
use aya::{Ebpf, EbpfLoader, VerifierLogLevel};
use tracer_common::lookahead::{MAX_INSTRUCTIONS_PER_SECOND, arm64, instruction_budget};
use tracer_common::settings::{Offsets, Settings};
use tracer_common::tally::Tally;
use tracer_common::tasks::{TRACED, TaskKey};

use super::btf::{self, Abilities};
use super::calibration::{self, PhysicalMemory};
use super::preempter::Wakeups;
use super::{instructions, ring_size};
use crate::abi::attr::{AttrFlags, BranchSampleType, SampleType};
use crate::capture::Target;
use crate::capture::page_size::page_size;
use crate::capture::target::own_pid_namespace;
use crate::model::{Arch, Pid, Source};
use crate::pmu::Plan;

/// These tracepoints keep the task map true. Each one's program has the same name.
const TASK_HOOKS: [&str; 2] = ["sched_process_fork", "sched_process_exit"];
const EXEC_HOOK: &str = "sched_process_exec";

/// The tracepoint at which retraces run. Their program has the same name.
const RETRACE_HOOK: &str = "x86_fpu_regs_activated";

/// Lets aya move a plain struct of `tracer-common` in and out of the kernel.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Shared<T>(pub T);

// SAFETY: `bytemuck::Pod` promises all that `aya::Pod` asks for.
unsafe impl<T: bytemuck::Pod> aya::Pod for Shared<T> {}

/// The loaded programs. Dropping this unloads them.
pub(crate) struct Programs {
    ebpf: Ebpf,
    sampler: &'static str,
    /// `None` if the plan has no retraces, and an error if this kernel cannot do them.
    pub preempter_wakeups: Option<Result<Wakeups>>,
    tasks: HashMap<MapData, u32, u32>,
    tally: PerCpuArray<MapData, Shared<Tally>>,
}

/// Checks that the programs for `plan` load on this kernel.
pub(crate) fn check_ebpf(plan: &Plan) -> Result<()> {
    let target = Target {
        command: true,
        ..Target::default()
    };
    Programs::load(plan, &target, ring_size::advised(plan, false), false).map(drop)
}

impl Programs {
    /// `ring_size` is a power of two, and at least a page.
    pub(crate) fn load(
        plan: &Plan,
        target: &Target,
        ring_size: u32,
        lists_accesses: bool,
    ) -> Result<Self> {
        ring_size::check(plan, ring_size, lists_accesses)?;
        let is_lookahead = plan.info.source == Some(Source::Lookahead);
        // Both aya and tracer take their time over the kernel's BTF.
        let (loader, btf) = beside(EbpfLoader::new, || btf::read(is_lookahead));
        let (offsets, mut abilities) = btf?;
        let mut settings = settings(plan, target, ring_size, lists_accesses, offsets)?;
        if is_lookahead
            && plan
                .recorded
                .branch_sample_type
                .contains(BranchSampleType::KERNEL)
        {
            match abilities.kernel_layout {
                Some(layout) => {
                    settings.kernel = layout;
                    settings.options |= Settings::KERNEL_TRACES;
                }
                None => ensure!(
                    settings.options & Settings::USER_TRACES != 0,
                    "look-ahead cannot follow this kernel's code, since its BTF lacks the per-CPU \
                     variables or it has no CONFIG_FAIR_GROUP_SCHED"
                ),
            }
        }
        let mut loaded = Self::load_for(&abilities, loader, settings, plan, target);
        // Verifiers differ in the open loops that they can follow, and only a trial tells.
        if loaded.is_err() && std::mem::take(&mut abilities.open_loops) {
            loaded = Self::load_for(&abilities, EbpfLoader::new(), settings, plan, target);
        }
        loaded
    }

    fn load_for(
        abilities: &Abilities,
        loader: EbpfLoader<'_>,
        mut settings: Settings,
        plan: &Plan,
        target: &Target,
    ) -> Result<Self> {
        let is_lookahead = plan.info.source == Some(Source::Lookahead);
        let (memory, offsets) = (PhysicalMemory::find()?, settings.offsets);
        settings.memory_end = memory.limit();
        settings.words_type = abilities.direct_reads.map_or(0, |it| it.words_type);
        // Each instruction in the verifier's log makes a refusal take far longer.
        let log_level = match log::log_enabled!(log::Level::Debug) {
            true => VerifierLogLevel::default(),
            false => VerifierLogLevel::STATS,
        };
        let settings = Shared(settings);
        let cpus = aya::util::nr_cpus().map_err(|(_, error)| error)? as u32;
        let mut ebpf = { loader }
            .verifier_log_level(log_level)
            .override_global("SETTINGS", &settings, true)
            .map_max_entries("RING", settings.0.ring_size)
            .map_max_entries("MACHINES", if is_lookahead { cpus } else { 1 })
            // The kernel hands an LRU map's entries to CPUs 128 at a time.
            .map_max_entries("ATTEMPTS", if plan.retraces { 128 * cpus } else { 1 })
            .map_max_entries("MOVES_THREAD_POINTER", 1024 + 128 * cpus)
            .load(bytemuck::cast_slice(&instructions::fitted_to(abilities)?))
            .map_err(|error| explain(error.into()))?;

        let sampler = if is_lookahead {
            "sample_lookahead"
        } else {
            "sample_hardware"
        };
        let mut programs: Unloaded<'_> = ebpf.programs_mut().collect();
        let retracer = programs.remove(RETRACE_HOOK).filter(|_| plan.retraces);
        // The verifier is slow on the sampler and on the retrace program, so they load in parallel.
        let (retracing, others) = beside(
            || retracer.map(|program| hook_retracer(program, &offsets)),
            || {
                let own_flags = load_raw(programs.remove("own_flags"), "own_flags")?;
                let try_paging = load_raw(programs.remove("try_paging"), "try_paging")?;
                match calibration::run(memory, own_flags, try_paging) {
                    // Without stacks or look-ahead, nothing of a thread's memory is read.
                    Err(error) if is_lookahead || settings.0.user_stack != 0 => return Err(error),
                    _ => {}
                }
                let keeps_task_map = target.lists_tasks() || plan.software.names_code();
                let task_hooks = TASK_HOOKS.into_iter().filter(|_| keeps_task_map);
                for name in task_hooks.chain([EXEC_HOOK]) {
                    hook(programs.remove(name), name)?;
                }
                let sampler = of_type::<PerfEvent>(programs.remove(sampler), sampler)?;
                sampler.load().map_err(explain_program)
            },
        );
        others?;
        let preempter_wakeups =
            retracing.map(|hooked| hooked.and_then(|()| take_map(&mut ebpf, "PREEMPTER_WAKEUPS")));
        let (tasks, tally) = (take_map(&mut ebpf, "TASKS")?, take_map(&mut ebpf, "TALLY")?);
        Ok(Self {
            ebpf,
            sampler,
            preempter_wakeups,
            tasks,
            tally,
        })
    }

    /// The program to attach to sampling events.
    pub(crate) fn sampler(&self) -> Result<BorrowedFd<'_>> {
        Ok(self
            .ebpf
            .program(self.sampler)
            .context("the sampler is missing")?
            .fd()?
            .as_fd())
    }

    pub(crate) fn take_map<M: TryFrom<Map, Error = aya::maps::MapError>>(
        &mut self,
        name: &str,
    ) -> Result<M> {
        take_map(&mut self.ebpf, name)
    }

    pub(crate) fn trace(&mut self, task: TaskKey) -> Result<()> {
        self.tasks
            .insert(task.0, TRACED, 0)
            .context("cannot add a task to the task map")
    }

    /// Whether a task is still in the map, which it leaves when it exits.
    pub(crate) fn traces(&self, task: TaskKey) -> bool {
        self.tasks.get(&task.0, 0).is_ok()
    }

    /// The processes that are traced whole.
    pub(crate) fn traced_processes(&self) -> impl Iterator<Item = Pid> {
        self.tasks
            .keys()
            .flatten()
            .filter_map(|key| TaskKey(key).as_process())
            .map(|pid| Pid(pid as i32))
    }

    /// The counts of all CPUs together.
    pub(crate) fn tally(&self) -> Result<Tally> {
        let mut total = Tally::default();
        for of_each_cpu in self.tally.iter() {
            let of_each_cpu = of_each_cpu.context("cannot read the counts")?;
            of_each_cpu.iter().for_each(|Shared(it)| total.add(it));
        }
        Ok(total)
    }
}

/// The object's programs, by name.
type Unloaded<'a> = BTreeMap<&'a str, &'a mut Program>;

/// Does two jobs at once.
fn beside<A: Send, B>(first: impl FnOnce() -> A + Send, second: impl FnOnce() -> B) -> (A, B) {
    std::thread::scope(|scope| {
        let (first, second) = (scope.spawn(first), second());
        (first.join().expect("loading does not panic"), second)
    })
}

/// A capture can go on if this fails.
fn hook_retracer(program: &mut Program, offsets: &Offsets) -> Result<()> {
    ensure!(
        uses_xsave() && offsets.fpu_state != 0 && offsets.state_xsave != 0,
        "this kernel saves vector registers in a form that tracer does not know"
    );
    hook(Some(program), RETRACE_HOOK)
}

fn uses_xsave() -> bool {
    cfg_select! {
        target_arch = "x86_64" => is_x86_feature_detected!("xsave"),
        _ => false,
    }
}

fn hook(program: Option<&mut Program>, name: &str) -> Result<()> {
    load_raw(program, name)?
        .attach(name)
        .map(drop)
        .with_context(|| format!("cannot attach to the tracepoint {name}"))
}

fn load_raw<'a>(program: Option<&'a mut Program>, name: &str) -> Result<&'a mut RawTracePoint> {
    let program = of_type::<RawTracePoint>(program, name)?;
    program.load().map_err(explain_program)?;
    Ok(program)
}

fn of_type<'a, P>(program: Option<&'a mut Program>, name: &str) -> Result<&'a mut P>
where
    &'a mut P: TryFrom<&'a mut Program, Error = ProgramError>,
{
    Ok(program
        .with_context(|| format!("the eBPF object has no {name}"))?
        .try_into()?)
}

fn take_map<M: TryFrom<Map, Error = aya::maps::MapError>>(
    ebpf: &mut Ebpf,
    name: &str,
) -> Result<M> {
    Ok(ebpf
        .take_map(name)
        .with_context(|| format!("the eBPF object has no map {name}"))?
        .try_into()?)
}

fn settings(
    plan: &Plan,
    target: &Target,
    ring_size: u32,
    lists_accesses: bool,
    offsets: Offsets,
) -> Result<Settings> {
    let attr = &plan.recorded;
    let takes = |field| attr.sample_type.contains(field);
    let calls = takes(SampleType::CALLCHAIN);
    let options = [
        (Settings::LISTED_TASKS, target.lists_tasks()),
        (Settings::LISTED_THREADS, !target.tids.is_empty()),
        (Settings::FOLLOW_COMMAND, target.command),
        (Settings::NEEDS_BRANCHES, !plan.filters.is_empty()),
        (Settings::UNWANTED_CODE, plan.software.names_code()),
        (Settings::COUNTERS, plan.info.counters.is_some()),
        (Settings::REGS, takes(SampleType::REGS_INTR)),
        (
            Settings::USER_REGS,
            takes(SampleType::REGS_USER) || plan.user_stack != 0,
        ),
        (
            Settings::XMM,
            plan.info.arch == Arch::X86_64 && attr.sample_regs_intr >> 32 != 0,
        ),
        (Settings::KERNEL_CALLS, calls),
        (Settings::PASS_THROUGH, plan.pass_through),
        (Settings::RETRACE, plan.retraces),
        (Settings::ACCESSES, lists_accesses),
        (
            Settings::USER_TRACES,
            attr.branch_sample_type.contains(BranchSampleType::USER),
        ),
        (
            Settings::KERNEL_SAMPLES_ONLY,
            attr.flags.contains(AttrFlags::EXCLUDE_USER),
        ),
    ];
    let reaches_counters = plan.info.counters.is_none() || offsets.data_counters != 0;
    ensure!(
        reaches_counters,
        "this kernel has no branch counters, which came with Linux 6.8"
    );
    Ok(Settings {
        filter: plan.software.filter,
        comm: target.comm_words(),
        cgroup: target.cgroup_id()?.unwrap_or(0),
        wake_at: u64::from(ring_size / 4),
        trace_interval: u64::from(instruction_budget(plan.depth)) * 1_000_000_000
            / MAX_INSTRUCTIONS_PER_SECOND,
        page_shift: page_size().ilog2().into(),
        arm64: arm64::Cpu::current().unwrap_or_default(),
        options: options
            .iter()
            .filter(|(_, on)| *on)
            .map(|(option, _)| option)
            .sum(),
        depth: plan.depth,
        user_stack: plan.user_stack,
        pid_namespace: own_pid_namespace().unwrap_or(0),
        own_pid: std::process::id(),
        ring_size,
        offsets,
        ..Settings::default()
    })
}

/// The verifier's log runs to megabytes. Its last lines say what it refused.
fn explain_program(error: ProgramError) -> anyhow::Error {
    explain(match error {
        ProgramError::LoadError { io_error, .. } if is_shortage(&io_error) => io_error.into(),
        ProgramError::LoadError {
            io_error,
            verifier_log,
        } => {
            let log = verifier_log.to_string();
            log::debug!("{log}");
            let reason = log
                .lines()
                .rev()
                .find(|line| !line.is_empty() && !is_statistic(line));
            anyhow!(io_error).context(format!(
                "the verifier says: {}",
                reason.unwrap_or("nothing")
            ))
        }
        error => error.into(),
    })
}

/// Whether loading failed for lack of descriptors or memory, and not because of the verifier.
fn is_shortage(error: &std::io::Error) -> bool {
    matches!(
        error.raw_os_error(),
        Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM)
    )
}

fn is_statistic(line: &str) -> bool {
    ["processed ", "verification time", "stack depth", "subprog "]
        .iter()
        .any(|start| line.starts_with(start))
}

/// Names the feature that the kernel lacks, if that is why loading failed.
fn explain(error: anyhow::Error) -> anyhow::Error {
    let helper = |helper| is_helper_supported(ProgramType::PerfEvent, helper).ok();
    let features = [
        (
            is_map_supported(MapType::RingBuf).ok(),
            "the BPF ring buffer (Linux 5.8)",
        ),
        (
            helper(BpfHelper::BPF_FUNC_read_branch_records),
            "bpf_read_branch_records (Linux 5.7)",
        ),
        (helper(BpfHelper::BPF_FUNC_loop), "bpf_loop (Linux 5.17)"),
    ];
    // This helper is older than `bpf_loop`, so only lockdown leaves a kernel with that one alone.
    if helper(BpfHelper::BPF_FUNC_probe_read_kernel) == Some(false)
        && helper(BpfHelper::BPF_FUNC_loop) == Some(true)
    {
        return anyhow!(
            "the kernel is in lockdown, whose mode `confidentiality` forbids eBPF to read the \
             kernel's memory: boot with lockdown=integrity, which allows that"
        );
    }
    let errno = error
        .chain()
        .find_map(|cause| cause.downcast_ref::<std::io::Error>()?.raw_os_error());
    match (
        features.iter().find(|(present, _)| *present == Some(false)),
        errno,
    ) {
        (_, Some(libc::ENOSYS)) => {
            anyhow!("this kernel lacks the bpf system call (CONFIG_BPF_SYSCALL)")
        }
        (_, Some(libc::EPERM)) => anyhow!(
            "the bpf system call is refused: in a container, run it privileged; before Linux 5.11, \
             raise the locked-memory limit (ulimit -l)"
        ),
        (_, Some(libc::EMFILE)) => anyhow!("too many open files for eBPF: raise ulimit -n"),
        (Some((_, feature)), _) => {
            anyhow!("this kernel lacks {feature}: tracer needs Linux 6.1 or later")
        }
        (_, Some(libc::ENOMEM)) => {
            anyhow!("there is no memory for the eBPF maps: lower --buffer-size")
        }
        _ => error.context("cannot load the eBPF programs"),
    }
}
