// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
/*
 * Reads this CPU's counters, and adds what they have gained to a row.
 *
 * Asking the kernel for a counter costs more than all else in a switch. So only the hardware's are asked
 * for. A software event's total is taken from the kernel's memory, and its clocks are the system's.
 */

/* The groups with hardware events: where each starts in a row, and how many counters it has. */
const volatile u32 group_count = 0;
const volatile u32 first_words[MAX_GROUPS] = { 0 };
const volatile u32 widths[MAX_GROUPS] = { 0 };
const volatile u32 uses_clocks = 0;

/* The words that are brought up to date whenever the owner changes. */
const volatile u32 clock_count = 0;
const volatile u16 clock_words[MAX_ROW_WORDS] = { 0 };
const volatile u32 software_count = 0;
const volatile u16 software_words[MAX_ROW_WORDS] = { 0 };
/* The first of each have code of their own, in which the verifier leaves only what their kind needs. */
#define UNROLLED 2
/* The word of `context-switches`, if the run queue's own total stands for it; else 0. */
const volatile u32 switches_word = 0;

/* The bound lets a verifier check a loop over such a list once, and not for each entry. */
INLINE u64 word_at(const volatile u16 *words, u64 index)
{
	u64 word = words[index];

	asm volatile("" : "+r"(word));
	return word < row_words ? word : 0;
}

/* What each word is. Also in the Rust code. */
enum {
	/* The kernel's total is up to date, at the latest once the group's first counter has been read. */
	KEPT = 1,
	/* A software event in a group with hardware events, which is read without them. */
	APART = 2,
	/* It rises only while a task runs. */
	OF_TASKS = 4,
	/* It rises only as a task with `sched_migrated` is switched in. */
	OF_MIGRANTS = 8,
};
const volatile u8 word_flags[MAX_ROW_WORDS] = { 0 };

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

#define CAN_FIND_COUNTERS                                                                  \
	(HAS_FIELD(struct bpf_array, ptrs) && HAS_FIELD(struct bpf_event_entry, event) && \
	 HAS_FIELD(struct perf_event, count) && HAS_FIELD(struct perf_event, oncpu))

/* The array keeps a counter's memory alive, and its slots change only while the CPU is stopped. */
GLOBAL int find_address(u32 word)
{
	struct cpu_state *state = this_cpu();
	void *array = counter_array();
	u64 slot, entry, event;

	if (!state || !array || word >= row_words)
		return 0;
	slot = (u64)state->cpu * row_words + word;
	if (!CAN_FIND_COUNTERS) {
		state->totals[word].address = !(word_flags[word] & KEPT) && perf_read(array, slot) < FIRST_ERRNO;
		return 0;
	}
	state->address = (u64)array;
	read_kernel(&entry, sizeof entry, (const u64 *)&((struct bpf_array *)state->address)->ptrs + slot);
	event = READ(struct bpf_event_entry, entry, event);
	state->totals[word].address = event && word_flags[word] & KEPT ? (u64)&((struct perf_event *)event)->count : event;
	return 0;
}

/* A total that falls adds nothing. Returns the rise. */
INLINE u64 advance(struct total *total, u64 now, u64 *sum)
{
	s64 rise = now - total->last;

	total->last = now;
	if (rise < 0)
		rise = 0;
	*sum += rise;
	return rise;
}

/* Asking for one of Intel's top-down metrics would read and reset the registers of them all. */
INLINE u64 advance_counter(void *array, u64 slot, u64 flags, struct total *total, u64 *sum)
{
	u64 value;

	if (flags & KEPT && total->address) {
		if (read_kernel(&value, sizeof value, (const void *)total->address))
			return 0;
	} else {
		array = array ?: counter_array();
		if (!array || (value = perf_read(array, slot)) >= FIRST_ERRNO)
			return 0;
	}
	return advance(total, value, sum);
}

INLINE void add_software_count(struct cpu_state *state, u64 *row, u64 word)
{
	u64 flags = word_flags[word];

	if (flags & OF_MIGRANTS && HAS_FIELD(struct task_struct, sched_migrated) && !state->may_have_migrant)
		return;
	if (!(flags & OF_TASKS) || state->owner != IDLE)
		advance_counter(0, state->cpu * row_words + word, flags, &state->totals[word], &row[word]);
}

GLOBAL int add_further_counts(void)
{
	struct cpu_state *state = this_cpu();
	u64 *row = state ? row_at(state->position) : 0;

	for (u64 index = UNROLLED; row && index < software_count; index++)
		add_software_count(state, row, word_at(software_words, index));
	return 0;
}

INLINE void add_software_counts(struct cpu_state *state, u64 *row, const struct task_struct *running)
{
	u64 word = switches_word;

	if (word && HAS_FIELD(struct sched_entity, cfs_rq))
		advance(&state->totals[word], running->se.cfs_rq->rq->nr_switches, &row[word]);
#pragma unroll
	for (u64 index = 0; index < UNROLLED; index++)
		if (index < software_count)
			add_software_count(state, row, software_words[index]);
	if (software_count > UNROLLED)
		add_further_counts();
	state->may_have_migrant = 0;
}

/* A counter stops for good when its CPU goes offline, and so must the clock that stands for it. */
GLOBAL int stop_dead_clocks(void)
{
	struct cpu_state *state = this_cpu();

	for (u64 index = 0; state && CAN_FIND_COUNTERS && index < clock_count; index++) {
		struct total *total = &state->totals[word_at(clock_words, index)];

		if ((int)READ(struct perf_event, total->address, oncpu) < 0)
			total->address = 0;
	}
	return 0;
}

INLINE void add_clock(struct cpu_state *state, u64 *row, u64 word, u64 length)
{
	if (state->totals[word].address) {
		state->totals[word].last += length;
		row[word] += length;
	}
}

INLINE void add_clocks(struct cpu_state *state, u64 *row, u64 length)
{
	/* No CPU goes and comes back sooner. */
	if (clock_count && length > MILLISECOND)
		stop_dead_clocks();
#pragma unroll
	for (u64 index = 0; index < UNROLLED; index++)
		if (index < clock_count)
			add_clock(state, row, clock_words[index], length);
	for (u64 index = UNROLLED; index < clock_count; index++)
		add_clock(state, row, word_at(clock_words, index), length);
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

INLINE void add_hardware_counts(struct cpu_state *state, u64 *row)
{
	u64 first_slot = state->cpu * row_words;
	void *array = counter_array();

	for (u64 group = 0; array && group < group_count; group++) {
		u64 word = first_words[group], end = word + FIRST_COUNTER_WORD + widths[group];
		struct total *total = &state->totals[word];
		u64 *sum = &row[word];
		struct perf_reading leader;

		/* The read fails for a group that this type of core lacks. */
		if (read_leader(array, first_slot + word, total, !state->owner, &leader))
			continue;
		total[ENABLED_WORD].rise = advance(&total[ENABLED_WORD], leader.enabled, &sum[ENABLED_WORD]);
		total[RUNNING_WORD].rise = advance(&total[RUNNING_WORD], leader.running, &sum[RUNNING_WORD]);
		total += FIRST_COUNTER_WORD, sum += FIRST_COUNTER_WORD;
		total->rise = advance(total, leader.value, sum);
		word += FIRST_COUNTER_WORD;
		while (total++, sum++, ++word < end) {
			u64 flags = word_flags[word];

			if (!(flags & APART))
				total->rise = advance_counter(array, first_slot + word, flags, total, sum);
		}
	}
}
