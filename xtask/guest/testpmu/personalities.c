// SPDX-License-Identifier: MIT OR GPL-2.0
/* The PMUs that this module can stand in for, and the events that each of them refuses. */
#include <asm/perf_regs.h>

#include "testpmu.h"

#define ARCH_LBR                                                                          \
	.depth = 32, .max_precise = 3, .always_types = true, .predictions = true,         \
	.cycles = true, .transactions = true, .xmm = true

static const struct personality personalities[] = {
	{ "intel", ARCH_LBR, .counters = KERNEL_HAS_COUNTERS },
	{ "hybrid", ARCH_LBR, .hybrid = true },
	{ "silent", ARCH_LBR, .silent = true },
	{ "skylake", .depth = 32, .max_precise = 3, .predictions = true, .cycles = true,
	  .transactions = true },
	{ "zen4", .depth = 16, .predictions = true, .speculation = true, .fusion = true,
	  .refused = BRANCH(ABORT_TX) | BRANCH(IN_TX) | BRANCH(NO_TX) | BRANCH(CALL_STACK) |
		     BRANCH(NO_FLAGS) | BRANCH(NO_CYCLES) },
	{ "zen3", .depth = 16, .brs = true, .refused = ~(BRANCH(ANY) | BRANCH(PLM_ALL)) },
	/* No real design: it has types and flags but no filters, which leaves them all to eBPF. */
	{ "generic", .depth = 8, .predictions = true, .cycles = true, .shared_privilege = true,
	  .refused = ~(BRANCH(ANY) | BRANCH(PLM_ALL) | BRANCH(TYPE_SAVE)) },
	/* What hypervisors commonly give their guests. */
	{ "no-branches" },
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

static int check_counters(struct perf_event *event)
{
	struct perf_event *leader = event->group_leader, *sibling;
	int counted = 1;

	if (!personality->counters || !has_branch_stack(leader))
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
	if (attr->precise_ip > personality->max_precise)
		return -EOPNOTSUPP;
	/* Only a PEBS record holds XMM registers. */
	if (attr->sample_regs_user & PERF_REG_EXTENDED_MASK)
		return -EINVAL;
	if (attr->sample_regs_intr & PERF_REG_EXTENDED_MASK && !(personality->xmm && attr->precise_ip))
		return -EINVAL;
	return has_branch_stack(event) ? check_branch_stack(event) : 0;
}
