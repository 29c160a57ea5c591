// SPDX-License-Identifier: MIT OR GPL-2.0
/* The PMUs that this module can stand in for, and the events that each of them refuses. */
#include <asm/perf_regs.h>

#include "testpmu.h"

#define ARCH_LBR                                                                          \
	.depth = 32, .max_precise = 3, .always_types = true, .predictions = true,         \
	.cycles = true, .transactions = true, .xmm = true

#define LBR_V2                                                                            \
	.depth = 16, .predictions = true, .speculation = true, .fusion = true,            \
	.ibs = true, .lbr_v2 = true,                                                      \
	.refused = BRANCH(ABORT_TX) | BRANCH(IN_TX) | BRANCH(NO_TX) | BRANCH(CALL_STACK) | \
		   BRANCH(NO_FLAGS) | BRANCH(NO_CYCLES)

static const struct personality personalities[] = {
	{ "intel", ARCH_LBR, .counters = KERNEL_HAS_COUNTERS },
	{ "hybrid", ARCH_LBR, .hybrid = true },
	{ "silent", ARCH_LBR, .silent = true },
	{ "skylake", .depth = 32, .max_precise = 3, .predictions = true, .cycles = true,
	  .transactions = true },
	{ "contended", ARCH_LBR, .contended = true },
	{ "zen4", LBR_V2 },
	{ "zen4-no-freeze", LBR_V2, .no_freeze = true },
	{ "zen3", .depth = 16, .brs = true, .brs_flag = true, .ibs = true,
	  .refused = ~(BRANCH(ANY) | BRANCH(PLM_ALL)) },
	/* A Zen 3 under a kernel that was built without CONFIG_PERF_EVENTS_AMD_BRS. */
	{ "zen3-no-driver", .brs_flag = true, .ibs = true },
	/* No real design: it has types and flags but no filters, which leaves them all to eBPF. */
	{ "generic", .depth = 8, .predictions = true, .cycles = true, .shared_privilege = true,
	  .refused = ~(BRANCH(ANY) | BRANCH(PLM_ALL) | BRANCH(TYPE_SAVE)) },
	/* What hypervisors commonly give their guests. */
	{ "no-branches" },
	{ "no-branches-nmi", .contended = true },
	{ "no-sampling", .no_interrupt = true },
};

const struct personality *personality;

int choose_personality(const char *name)
{
	for (int i = 0; i < ARRAY_SIZE(personalities); i++)
		if (!strcmp(name, personalities[i].name))
			personality = &personalities[i];
	return personality ? 0 : -EINVAL;
}

/*
 * The events of a group share one LBR configuration. A member that asks for nothing but counters
 * needs no configuration of its own.
 */
static bool conflicts_with_leader(struct perf_event *event)
{
#if KERNEL_HAS_COUNTERS
	u64 own = event->attr.branch_sample_type & ~BRANCH(COUNTERS);
	u64 leaders = event->group_leader->attr.branch_sample_type & ~BRANCH(COUNTERS);

	return own & ~BRANCH(PLM_ALL) && own != leaders;
#else
	return false;
#endif
}

static int check_counters(struct perf_event *event)
{
	struct perf_event *leader = event->group_leader, *sibling;
	int counted = 1;

	if (!personality->counters || !has_branch_stack(leader) || conflicts_with_leader(event))
		return -EINVAL;
	if ((event->attr.branch_sample_type | leader->attr.branch_sample_type) & BRANCH(CALL_STACK))
		return -EINVAL;
	if (leader != event) {
		counted += logs_counters(leader);
		for_each_sibling_event(sibling, leader)
			counted += logs_counters(sibling);
	}
	return counted > COUNTER_NR ? -EINVAL : 0;
}

static int check_branch_stack(struct perf_event *event)
{
	const struct perf_event_attr *attr = &event->attr;
	u64 asked = attr->branch_sample_type;
	u64 levels = (attr->exclude_user ? 0 : BRANCH(USER)) | (attr->exclude_kernel ? 0 : BRANCH(KERNEL));

	if (!personality->depth)
		return -EOPNOTSUPP;
	if (asked & personality->refused)
		return personality->brs ? -EINVAL : -EOPNOTSUPP;
	if (personality->shared_privilege && (asked & (BRANCH(USER) | BRANCH(KERNEL))) != levels)
		return -EOPNOTSUPP;
	if (personality->brs && (attr->type != PERF_TYPE_RAW || attr->config != BRS_EVENT ||
				 attr->freq || attr->sample_period <= personality->depth))
		return -EINVAL;
	if (logs_counters(event))
		return check_counters(event);
	return is_sampling_event(event) || personality->always_types ? 0 : -EINVAL;
}

bool goes_to_ibs(struct perf_event *event)
{
	return personality->ibs && event->attr.precise_ip;
}

/* IBS records no branches. As in Linux 6.1, it still accepts an event that asks for them. */
static int check_ibs(const struct perf_event_attr *attr)
{
	if (attr->precise_ip > 2 || attr->type != PERF_TYPE_HARDWARE ||
	    attr->config != PERF_COUNT_HW_CPU_CYCLES)
		return -EOPNOTSUPP;
	if (attr->exclude_user || attr->exclude_kernel || attr->exclude_hv || attr->exclude_idle ||
	    attr->exclude_host || attr->exclude_guest)
		return -EINVAL;
	return (attr->sample_regs_user | attr->sample_regs_intr) & PERF_REG_EXTENDED_MASK ? -EOPNOTSUPP : 0;
}

int check_event(struct perf_event *event)
{
	const struct core_pmu *core = container_of(event->pmu, struct core_pmu, pmu);
	const struct perf_event_attr *attr = &event->attr;

	if (attr->type == PERF_TYPE_HARDWARE) {
		/* As on most real CPUs, some generic events do not exist. */
		if (attr->config > PERF_COUNT_HW_BRANCH_MISSES)
			return -ENOENT;
	} else if (attr->type != event->pmu->type) {
		return -ENOENT;
	}
	if (event->cpu >= 0 && !cpumask_test_cpu(event->cpu, &core->cpus))
		return -ENOENT;
	if (goes_to_ibs(event))
		return check_ibs(attr);
	if (attr->precise_ip > personality->max_precise)
		return -EOPNOTSUPP;
	/* Only a PEBS record holds XMM registers. */
	if (attr->sample_regs_user & PERF_REG_EXTENDED_MASK)
		return -EINVAL;
	if (attr->sample_regs_intr & PERF_REG_EXTENDED_MASK && !(personality->xmm && attr->precise_ip))
		return -EINVAL;
	return has_branch_stack(event) ? check_branch_stack(event) : 0;
}
