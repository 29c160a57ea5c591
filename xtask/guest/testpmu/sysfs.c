// SPDX-License-Identifier: MIT OR GPL-2.0
/* What the PMU says of itself under /sys/bus/event_source/devices. */
#include <linux/device.h>

#include "testpmu.h"

#define FILE(id, file_name, ...)                                                                 \
	static ssize_t show_##id(struct device *device, struct device_attribute *attr, char *page) \
	{                                                                                        \
		return sysfs_emit(page, __VA_ARGS__);                                            \
	}                                                                                        \
	static struct device_attribute file_##id = { { .name = file_name, .mode = 0444 }, show_##id }

/* A hybrid PMU lists only those of its CPUs that are online. */
static ssize_t cpus_show(struct device *device, struct device_attribute *attr, char *page)
{
	struct core_pmu *core = container_of(dev_get_drvdata(device), struct core_pmu, pmu);
	unsigned long online = cpumask_bits(&core->cpus)[0] & cpumask_bits(cpu_online_mask)[0];

	return sysfs_emit(page, "%*pbl\n", BITS_PER_LONG, &online);
}
static DEVICE_ATTR_RO(cpus);

FILE(depth, "branches", "%u\n", personality->depth);
FILE(max_precise, "max_precise", "%u\n", personality->max_precise);
FILE(model, "pmu_name", "testpmu\n");
FILE(counter_nr, "branch_counter_nr", "%d\n", COUNTER_NR);
FILE(counter_width, "branch_counter_width", "%d\n", COUNTER_WIDTH);
FILE(event, "event", "config:0-7\n");
FILE(umask, "umask", "config:8-15\n");
FILE(cycles, "cpu-cycles", "event=0x3c\n");
FILE(brs, "branch-brs", "event=%#x\n", BRS_EVENT);

static umode_t mode_of(struct kobject *object, struct attribute *attr, int index)
{
	bool shown = true;

	if (attr == &dev_attr_cpus.attr)
		shown = personality->hybrid;
	else if (attr == &file_depth.attr)
		shown = personality->depth;
	else if (attr == &file_counter_nr.attr || attr == &file_counter_width.attr)
		shown = personality->counters;
	else if (attr == &file_brs.attr)
		shown = personality->brs;
	return shown ? attr->mode : 0;
}

#define GROUP(folder, ...)                                                 \
	&(const struct attribute_group){                                   \
		.name = folder, .is_visible = mode_of,                     \
		.attrs = (struct attribute *[]){ __VA_ARGS__, NULL },      \
	}

const struct attribute_group *pmu_groups[] = {
	GROUP(NULL, &dev_attr_cpus.attr),
	GROUP("caps", &file_depth.attr, &file_max_precise.attr, &file_model.attr,
	      &file_counter_nr.attr, &file_counter_width.attr),
	GROUP("format", &file_event.attr, &file_umask.attr),
	GROUP("events", &file_cycles.attr, &file_brs.attr),
	NULL,
};
