// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
/* Divides a wait for a CPU among throttling and those that had the CPU. */

#define PAIR_PROBES 8
#define LOWEST_REALTIME_PRIORITY 99
/* The bits of a fraction. */
#define POINT 10
/* In place of a table of pairs. */
#define NO_TABLE ((u32)-1)

/* Each CPU has two tables of so many pairs, which is a power of two. */
const volatile u32 pair_count = 0;

/* Free while `time` is 0. Also in the Rust code. */
struct pair {
	u64 waiter;
	u64 runner;
	/* 0 unless rows are kept by CPU. */
	u64 cpu;
	u64 time;
};

struct {
	MAP(ARRAY, u32, struct pair);
	MAP_FIELD(map_flags, MMAPABLE);
} pairs SECTION(".maps");

/* In a full table, the lightest of the pairs nearby makes room. */
GLOBAL int add_pair(u32 table, u64 waiter, u64 runner, u64 cpu, u64 time)
{
	u64 count = pair_count, place = ((waiter * FIBONACCI + runner) * FIBONACCI >> 32) * count >> 32, least = -1;
	u32 number, lightest = 0;
	struct pair *pair;

	for (u64 probe = 0; probe < PAIR_PROBES; probe++, place = (place + 1) & (count - 1)) {
		number = table * count + place;
		pair = map_lookup(&pairs, &number);
		if (!pair)
			return 0;
		if (pair->waiter == waiter && pair->runner == runner && pair->cpu == cpu) {
			pair->time += time;
			return 0;
		}
		if (pair->time < least)
			least = pair->time, lightest = number;
		if (!least)
			break;
	}
	if (least)
		COUNT(evicted_pairs);
	pair = map_lookup(&pairs, &lightest);
	if (pair)
		*pair = (struct pair){ waiter, runner, cpu, time };
	return 0;
}

/* One stretch of a task's wait, on one CPU. */
struct wait {
	const struct task_struct *task;
	u64 cgroup;
	u64 length;
	u64 end;
	u32 waited_on;
	/* Where its pairs go. */
	u32 table;
	u32 cpu;
};

INLINE u64 overlap(u64 start, u64 end, u64 other_start, u64 other_end)
{
	start = MAX(start, other_start);
	end = MIN(end, other_end);
	return end > start ? end - start : 0;
}

/* No limit of a cgroup holds for a real-time task. */
INLINE int may_be_throttled(enum pointer kind, const struct task_struct *task)
{
	return FIELD(kind, task, normal_prio) > LOWEST_REALTIME_PRIORITY;
}

/* Counts the end of a stretch as throttled, from `began` on, and leaves what lies before. */
INLINE void cut_off_throttling(struct wait *wait, u64 began, u64 *parts)
{
	u64 throttled = overlap(wait->end - wait->length, wait->end, began, wait->end);

	parts[WAIT] += throttled;
	parts[WAIT_THROTTLED] += throttled;
	wait->length -= throttled;
	wait->end -= throttled;
}

/* Inlined, the loop would be verified once for each path that leads to it, which Linux 6.12 is very slow at. */
GLOBAL int divide_among_turns(u32 waited_on, u32 kind, u32 table, u32 cpu)
{
	struct history *history = history_of(waited_on);
	struct division *division;

	if (!counts_waits() || !history)
		return 0;
	division = &history->divisions[kind & 1];
	for (u64 age = 0; age < TURNS; age++) {
		const struct turn *turn = &history->turns[(history->latest - age) % TURNS];
		u64 start = MAX(turn->since, division->from);
		/* A stretch that throttling has cut short ends before the latest turns. */
		u64 since = MIN(start, division->until), time = division->until - since;

		if (division->gap_end)
			time -= overlap(since, division->until, division->gap_start, division->gap_end);
		time = time * division->scale >> POINT;
		division->until = since;
		if (turn->runner == division->cgroup) {
			division->behind_self += time;
		} else if (time && turn->runner < KERNEL) {
			division->behind_others += time;
			add_pair(table, division->cgroup, turn->runner, cpu, time);
		}
		if (division->until <= division->from)
			break;
	}
	return 0;
}

/*
 * The history may not reach back to the wait's start, and only the last throttling's place in it is
 * known. What lies before is then divided in the same proportions as the rest.
 */
INLINE void divide(enum pointer kind, const struct wait *wait, struct history *history, struct waiter *waiter, u64 *parts)
{
	u64 from = wait->end - wait->length, until = wait->end, gap_start = 0, gap_end = 0, throttled = 0;
	const struct throttling *last = last_throttling(kind, FIELD(kind, wait->task, se.cfs_rq), from, until);
	struct division *division = &history->divisions[kind];
	u64 known, scale = 1 << POINT;

	parts[WAIT] += wait->length;
	/* Most waits lie within one turn. */
	if (!last && from >= history->turns[history->latest % TURNS].since) {
		if (history->runner == wait->cgroup) {
			parts[WAIT_SELF] += wait->length;
		} else if (wait->length && history->runner < KERNEL) {
			parts[WAIT_OTHERS] += wait->length;
			add_pair(wait->table, wait->cgroup, history->runner, wait->cpu, wait->length);
		}
		return;
	}
	if (last) {
		if (may_be_throttled(kind, wait->task)) {
			gap_start = last->start, gap_end = last->end;
			throttled = overlap(from, until, gap_start, gap_end);
			if (from < last->earlier_end) {
				u64 earlier = overlap(from, until, from, last->earlier_end);

				throttled += MIN(last->total - (gap_end - gap_start) - waiter->throttled, earlier);
				from = last->earlier_end;
			}
		}
		waiter->throttled = last->total;
		parts[WAIT_THROTTLED] += throttled;
	}
	from = MAX(from, history->turns[(history->latest + 1) % TURNS].since);
	if (from >= until)
		return;
	known = until - from - (gap_end ? overlap(from, until, gap_start, gap_end) : 0);
	if (known && known < wait->length - throttled)
		scale = ((wait->length - throttled) << POINT) / known;
	*division = (struct division){ from, until, gap_start, gap_end, scale, wait->cgroup, 0, 0 };
	divide_among_turns(wait->waited_on, kind, wait->table, wait->cpu);
	parts[WAIT_SELF] += division->behind_self;
	parts[WAIT_OTHERS] += division->behind_others;
}

