// SPDX-License-Identifier: MIT OR GPL-2.0
/* Makes /proc/cpuinfo list the flags of the CPU that a personality stands for. */
#include <asm/processor.h>

#include "testpmu.h"

static void show(unsigned int flag, bool shown)
{
	int cpu;

	for_each_online_cpu(cpu)
		assign_bit(flag, (unsigned long *)cpu_data(cpu).x86_capability, shown);
}

void show_cpu_flags(bool shown)
{
	show(X86_FEATURE_BRS, shown && personality->brs_flag);
	show(X86_FEATURE_AMD_LBR_V2, shown && personality->lbr_v2);
	show(X86_FEATURE_AMD_LBR_PMC_FREEZE, shown && personality->lbr_v2 && !personality->no_freeze);
}
