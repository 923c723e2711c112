// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
/* Reads this CPU's counters, and adds what they have gained to a row. */

const volatile u32 group_count = 0;
/* How many counters each group has. */
const volatile u32 widths[MAX_GROUPS] = { 0 };
/* By word: the kernel's total is up to date once the group's first counter has been read. */
const volatile u8 follows_leader[MAX_ROW_WORDS] = { 0 };
const volatile u32 uses_clocks = 0;

/* For each CPU, a slot for each word of a row. */
struct counter_array {
	MAP(PERF_EVENT_ARRAY, u32, u32);
};

/* Holds one array, since the loader would cut a plain one down to a slot for each CPU. */
struct {
	MAP(ARRAY_OF_MAPS, u32, u32);
	struct counter_array *values[];
} counters SECTION(".maps");

INLINE void *counter_array(void)
{
	u32 only = 0;

	// cppcheck-suppress returnDanglingLifetime ; it takes the helper for a constructor
	return map_lookup(&counters, &only);
}

/*
 * Asking the driver for one of Intel's top-down metrics reads and resets the registers of them all.
 * So only the leader is asked, and the others' totals are taken from the kernel's memory. The array
 * keeps that memory alive, and its slots change only while the CPU is stopped.
 */
INLINE void find_addresses(struct cpu_state *state)
{
	u64 slots;

	if (!HAS_FIELD(struct bpf_array, ptrs) || !HAS_FIELD(struct bpf_event_entry, event) ||
	    !HAS_FIELD(struct perf_event, count))
		return;
	state->address = (u64)counter_array();
	slots = (u64)&((struct bpf_array *)state->address)->ptrs + (u64)state->cpu * row_words * sizeof(u64);
	for (u64 word = 0; word < MAX_ROW_WORDS && word < row_words; word++) {
		u64 entry, event;

		if (!follows_leader[word])
			continue;
		read_kernel(&entry, sizeof entry, (const u64 *)slots + word);
		event = READ(struct bpf_event_entry, entry, event);
		state->totals[word].address = event ? (u64)&((struct perf_event *)event)->count : 0;
	}
}

/*
 * Some stable kernels, Linux 6.12.122 among them, have lost the helper that gives a counter's times.
 * There the slot of a group's running time has a clock that runs only while the group does.
 *
 * A hypervisor or an interrupt can come between the readings of two clocks, and the delay would pass for
 * time without counters. So the system's clock is read before and after, and of the times between those
 * two the one is taken that has the group lose no time since its last reading, if it had one.
 */
INLINE long read_leader(void *array, u64 slot, const struct total *times, int is_first, struct perf_reading *into)
{
	u64 before, unbroken;

	if (!uses_clocks)
		return perf_read_with_times(array, slot + FIRST_COUNTER_WORD, into, sizeof *into);
	into->value = perf_read(array, slot + FIRST_COUNTER_WORD);
	before = get_nanoseconds();
	into->running = perf_read(array, slot + RUNNING_WORD);
	into->enabled = get_nanoseconds();
	unbroken = times[ENABLED_WORD].last + into->running - times[RUNNING_WORD].last;
	if (into->running >= FIRST_ERRNO)
		into->running = into->enabled;
	else if (!is_first)
		into->enabled = MIN(MAX(unbroken, before), into->enabled);
	return into->value >= FIRST_ERRNO;
}

INLINE u64 read_member(void *array, u64 slot, const struct total *total)
{
	u64 value;

	if (!total->address)
		return perf_read(array, slot);
	return read_kernel(&value, sizeof value, (const void *)total->address) ? FIRST_ERRNO : value;
}

/* A total that falls adds nothing. */
INLINE void advance(struct total *total, u64 now, u64 *sum)
{
	s64 rise = now - total->last;

	total->last = now;
	if (rise > 0)
		*sum += rise;
}

INLINE void add_rises(struct cpu_state *state, u64 *row)
{
	struct total *total = &state->totals[FIRST_GROUP_WORD];
	u64 *sum = &row[FIRST_GROUP_WORD], slot = state->cpu * row_words + FIRST_GROUP_WORD;
	void *array = counter_array();

	if (!array)
		return;
	for (u64 group = 0; group < group_count; group++) {
		u64 words = FIRST_COUNTER_WORD + widths[group], end = slot + words;
		struct total *next = total + words;
		u64 *next_sum = sum + words;
		struct perf_reading leader;

		/* The read fails for a group that this type of core lacks. */
		if (!read_leader(array, slot, total, !state->owner, &leader)) {
			advance(total++, leader.enabled, sum++);
			advance(total++, leader.running, sum++);
			advance(total++, leader.value, sum++);
			slot += FIRST_COUNTER_WORD + 1;
			for (u64 left = words - FIRST_COUNTER_WORD - 1; left; left--, total++, sum++, slot++) {
				u64 value = read_member(array, slot, total);

				if (value < FIRST_ERRNO)
					advance(total, value, sum);
			}
		}
		total = next, sum = next_sum, slot = end;
	}
}
