// SPDX-License-Identifier: MIT OR GPL-2.0
/* Registers the PMU with perf, and takes its samples from a timer. */
#include <asm/irq_regs.h>
#include <linux/module.h>

#include "testpmu.h"

/* Emulation is slow: a shorter period would leave the guest no time between samples. */
#define MIN_PERIOD_NS 300000

static char *name;
module_param_named(personality, name, charp, 0444);
/* The address of perf_event_overflow, which is not exported. */
static unsigned long overflow;
module_param(overflow, ulong, 0400);

static struct core_pmu cores[2];
static DEFINE_PER_CPU(struct recorded, recorded);

static bool is_stopped(struct perf_event *event)
{
	return event->hw.state & PERF_HES_STOPPED;
}

static void arm(struct perf_event *event, s64 ns)
{
	hrtimer_start(&event->hw.hrtimer, max_t(s64, ns, MIN_PERIOD_NS), HRTIMER_MODE_REL_PINNED_HARD);
}

static void event_read(struct perf_event *event)
{
	u64 now = ktime_get_ns();

	if (!is_stopped(event))
		local64_add(now - local64_xchg(&event->hw.prev_count, now), &event->count);
}

static void event_start(struct perf_event *event, int flags)
{
	struct core_pmu *core = container_of(event->pmu, struct core_pmu, pmu);

	if (!cpumask_test_cpu(smp_processor_id(), &core->cpus))
		return;
	event->hw.state = 0;
	local64_set(&event->hw.prev_count, ktime_get_ns());
	if (is_sampling_event(event) && !personality->silent)
		arm(event, local64_xchg(&event->hw.period_left, 0) ?: event->hw.sample_period);
}

static void event_stop(struct perf_event *event, int flags)
{
	if (is_stopped(event))
		return;
	event_read(event);
	event->hw.state = PERF_HES_STOPPED | PERF_HES_UPTODATE;
	local64_set(&event->hw.period_left, max_t(s64, 0, hrtimer_get_remaining(&event->hw.hrtimer)));
	/* The timer's own handler gets here too, so this cannot wait for it. */
	hrtimer_try_to_cancel(&event->hw.hrtimer);
}

static int event_add(struct perf_event *event, int flags)
{
	if (flags & PERF_EF_START)
		event_start(event, 0);
	return 0;
}

/* The XMM registers still hold the task's values, since the kernel does not use them. */
static void save_xmm(u64 (*to)[32])
{
	asm volatile(".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n"
		     "movdqu %%xmm\\n, 16*\\n(%1)\n"
		     ".endr"
		     : "=m"(*to) : "r"(to));
}

static void take_sample(struct perf_event *event, struct pt_regs *interrupted)
{
	struct recorded *branches = this_cpu_ptr(&recorded);
	struct x86_perf_regs regs = { .regs = *interrupted };
	struct perf_sample_data data;
	u64 xmm[32];
	bool throttled;

	if (user_mode(interrupted) ? event->attr.exclude_user : event->attr.exclude_kernel)
		return;
	/* A PMU without branch stacks has no script to wait for. */
	if (personality->depth && !script_next(event, interrupted, branches))
		return;
	if (event->attr.sample_regs_intr & PERF_REG_EXTENDED_MASK) {
		save_xmm(&xmm);
		regs.xmm_regs = xmm;
	}
	perf_sample_data_init(&data, 0, event->hw.last_period);
	event->hw.last_period = event->hw.sample_period;
	if (has_branch_stack(event)) {
#if KERNEL_HAS_COUNTERS
		perf_sample_save_brstack(&data, event, (void *)branches->words,
					 group_logs_counters(event) ? branches->counters : NULL);
#else
		data.br_stack = (void *)branches->words;
		data.sample_flags |= PERF_SAMPLE_BRANCH_STACK;
#endif
	}
	contention_begin();
	throttled = ((typeof(&perf_event_overflow))overflow)(event, &data, &regs.regs);
	contention_end();
	/* An event that is throttled has to stop, until perf starts it again. */
	if (throttled)
		event_stop(event, 0);
}

static enum hrtimer_restart fire(struct hrtimer *timer)
{
	struct perf_event *event = container_of(timer, struct perf_event, hw.hrtimer);
	struct pt_regs *interrupted = get_irq_regs();

	event_read(event);
	/* A halted CPU counts no cycles. */
	if (!is_stopped(event) && interrupted && !is_idle_task(current))
		take_sample(event, interrupted);
	if (!is_stopped(event))
		arm(event, event->hw.sample_period);
	return HRTIMER_NORESTART;
}

static void event_destroy(struct perf_event *event)
{
	hrtimer_cancel(&event->hw.hrtimer);
}

static int event_init(struct perf_event *event)
{
	struct hw_perf_event *hw = &event->hw;
	int error = check_event(event);

	if (error)
		return error;
	hrtimer_init(&hw->hrtimer, CLOCK_MONOTONIC, HRTIMER_MODE_REL_PINNED_HARD);
	hw->hrtimer.function = fire;
	hw->state = PERF_HES_STOPPED | PERF_HES_UPTODATE;
	event->destroy = event_destroy;
	if (event->attr.freq && event->attr.sample_freq) {
		hw->sample_period = hw->last_period = NSEC_PER_SEC / event->attr.sample_freq;
		local64_set(&hw->period_left, hw->sample_period);
	}
	return 0;
}

static int register_core(int index, const char *pmu_name, int type)
{
	struct core_pmu *core = &cores[index];
	int cpu;

	core->pmu = (struct pmu){
		.module = THIS_MODULE, .task_ctx_nr = perf_hw_context, .attr_groups = pmu_groups,
		.event_init = event_init, .add = event_add, .del = event_stop,
		.start = event_start, .stop = event_stop, .read = event_read,
		.capabilities = (personality->xmm ? PERF_PMU_CAP_EXTENDED_REGS : 0) |
				(personality->hybrid ? PERF_PMU_CAP_EXTENDED_HW_TYPE : 0) |
				(personality->no_interrupt ? PERF_PMU_CAP_NO_INTERRUPT : 0),
	};
#ifdef PERF_PMU_CAP_HETEROGENEOUS_CPUS
	/* Without this, Linux 6.1 takes only one core PMU in all its uptime. */
	core->pmu.capabilities |= PERF_PMU_CAP_HETEROGENEOUS_CPUS;
#endif
	for_each_possible_cpu(cpu)
		if (!personality->hybrid || cpu % 2 == index)
			cpumask_set_cpu(cpu, &core->cpus);
	return perf_pmu_register(&core->pmu, pmu_name, type);
}

static int __init load(void)
{
	int error = name && overflow ? choose_personality(name) : -EINVAL;

	error = error ?: contention_init();
	if (error)
		return error;
	error = register_core(0, personality->hybrid ? "cpu_core" : "cpu", PERF_TYPE_RAW);
	if (!error && personality->hybrid) {
		error = register_core(1, "cpu_atom", -1);
		if (error)
			perf_pmu_unregister(&cores[0].pmu);
	}
	if (error) {
		contention_exit();
		return error;
	}
	script_init();
	show_cpu_flags(true);
	return 0;
}

static void __exit unload(void)
{
	if (personality->hybrid)
		perf_pmu_unregister(&cores[1].pmu);
	perf_pmu_unregister(&cores[0].pmu);
	script_exit();
	contention_exit();
	show_cpu_flags(false);
}

module_init(load);
module_exit(unload);
MODULE_DESCRIPTION("A branch-recording PMU for tracer's tests");
MODULE_LICENSE("Dual MIT/GPL");
