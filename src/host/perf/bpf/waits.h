// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
/*
 * Measures how long each task waits for a CPU, and divides that among those that had the CPU.
 *
 * The kernel's sched_info has the time at which a task was queued, so wake-ups need no hook. But from
 * Linux 6.12 a task that has gone to sleep can stay in its queue for a while. If it is moved meanwhile,
 * sched_info takes the move for the start of a wait, and only the wake-up tells how much was sleep.
 */

#define PAIR_PROBES 8
#define WAITER_PROBES 8
#define LOWEST_REALTIME_PRIORITY 99
/* The bits of a fraction. */
#define POINT 10
#define AGE_BITS 24
#define DELAYS_DEQUEUE HAS_FIELD(struct sched_entity, sched_delayed)

/* Each CPU has two tables of 2^pair_bits pairs, and all share 2^waiter_bits waiters. */
const volatile u32 pair_bits = 0;
const volatile u32 waiter_bits = 0;
const volatile u32 counts_all_cpus = 0;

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

/* One task. It fills a cache line, which only the CPU that has the task writes to. */
struct waiter {
	/* Tells tasks apart whose pids lead to this entry. */
	u64 start_time;
	/* What sched_info has, once all that has been counted or ruled out here is in it. */
	u64 run_delay;
	u32 arrivals;
	/* When it was last used, by the run queue's clock in steps of 2^AGE_BITS. 0 if it is free. */
	u32 used;
	/* The `total` of its run queue's throttling, at its last arrival. */
	u64 throttled;
	/* Of its wait so far, which goes to its cgroup's row when it is switched in. */
	u64 parts[WAIT_THROTTLED + 1];
};

struct {
	MAP(ARRAY, u32, struct waiter);
	/* Only for the alignment. */
	MAP_FIELD(map_flags, MMAPABLE);
} waiters SECTION(".maps");

/* In a full table, the lightest of the pairs nearby makes room. */
GLOBAL int add_pair(u32 table, u64 waiter, u64 runner, u64 cpu, u64 time)
{
	u64 bits = pair_bits, hash = (waiter * FIBONACCI + runner) * FIBONACCI, least = -1;
	u32 number, lightest = 0;
	struct pair *pair;

	for (u64 probe = 0; probe < PAIR_PROBES; probe++, hash += 1ULL << (64 - bits)) {
		number = table << bits | hash >> (64 - bits);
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

/* Inlined, the loop would be verified once for each path that leads to it, which Linux 6.12 is very slow at. */
GLOBAL int divide_among_turns(u32 waited_on, u32 table, u32 cpu)
{
	struct history *history = history_of(waited_on);
	struct division *division;

	if (!history)
		return 0;
	division = &history->division;
	for (u64 age = 0; age < TURNS; age++) {
		const struct turn *turn = &history->turns[(history->latest - age) % TURNS];
		u64 since = MAX(turn->since, division->from), time = division->until - since;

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
INLINE void divide(const struct wait *wait, struct history *history, struct waiter *waiter)
{
	u64 from = wait->end - wait->length, until = wait->end, gap_start = 0, gap_end = 0, throttled = 0;
	const struct throttling *last = last_throttling(wait->task->se.cfs_rq, from, until);
	u64 known, scale = 1 << POINT;

	waiter->parts[WAIT] += wait->length;
	/* Most waits lie within one turn. */
	if (!last && from >= history->turns[history->latest % TURNS].since) {
		if (history->runner == wait->cgroup) {
			waiter->parts[WAIT_SELF] += wait->length;
		} else if (wait->length && history->runner < KERNEL) {
			waiter->parts[WAIT_OTHERS] += wait->length;
			add_pair(wait->table, wait->cgroup, history->runner, wait->cpu, wait->length);
		}
		return;
	}
	if (last) {
		if (wait->task->prio > LOWEST_REALTIME_PRIORITY) {
			gap_start = last->start, gap_end = last->end;
			throttled = overlap(from, until, gap_start, gap_end);
			if (from < last->earlier_end) {
				throttled += MIN(last->total - (gap_end - gap_start) - waiter->throttled, last->earlier_end - from);
				from = last->earlier_end;
			}
		}
		waiter->throttled = last->total;
		waiter->parts[WAIT_THROTTLED] += throttled;
	}
	from = MAX(from, history->turns[(history->latest + 1) % TURNS].since);
	if (from >= until)
		return;
	known = until - from - (gap_end ? overlap(from, until, gap_start, gap_end) : 0);
	if (known && known < wait->length - throttled)
		scale = ((wait->length - throttled) << POINT) / known;
	history->division = (struct division){ from, until, gap_start, gap_end, scale, wait->cgroup, 0, 0 };
	divide_among_turns(wait->waited_on, wait->table, wait->cpu);
	waiter->parts[WAIT_SELF] += history->division.behind_self;
	waiter->parts[WAIT_OTHERS] += history->division.behind_others;
}

INLINE struct waiter *waiter_at(u32 number)
{
	number &= (1 << waiter_bits) - 1;
	// cppcheck-suppress returnDanglingLifetime ; it takes the helper for a constructor
	return map_lookup(&waiters, &number);
}

/* The number of the task's entry, or else of the first free one, or of the one unused for longest. */
GLOBAL int find_waiter(u32 pid, u64 start_time)
{
	u32 stride = pid * FIBONACCI >> 32 | 1, oldest = pid, number = pid;
	u64 least = -1;

	for (int probe = 0; probe < WAITER_PROBES; probe++, number += stride) {
		const struct waiter *waiter = waiter_at(number);

		if (!waiter || waiter->start_time == start_time)
			return number;
		if (waiter->used < least)
			least = waiter->used, oldest = number;
	}
	return oldest;
}

INLINE struct waiter *waiter_of(const struct task_struct *task, u64 now)
{
	struct waiter *waiter = waiter_at(task->pid);
	u64 start_time = task->start_time;

	if (waiter && waiter->start_time != start_time) {
		waiter = waiter_at(find_waiter(task->pid, start_time));
		if (waiter && waiter->start_time != start_time) {
			u32 arrivals = task->sched_info.pcount;

			if (waiter->parts[WAIT] || (arrivals && task->on_rq == MIGRATING))
				COUNT(lost_waits);
			*waiter = (struct waiter){ .start_time = start_time,
						   .run_delay = arrivals ? task->sched_info.run_delay : 0,
						   .arrivals = arrivals };
		}
	}
	if (waiter)
		waiter->used = now >> AGE_BITS;
	return waiter;
}

/* So most tasks find the first entry free, however many have come and gone. */
INLINE void free_waiter(const struct task_struct *task)
{
	u64 start_time = task->start_time;
	struct waiter *waiter = waiter_at(find_waiter(task->pid, start_time));

	if (waiter && waiter->start_time == start_time)
		waiter->used = waiter->parts[WAIT] = 0;
}

/*
 * `wait->length` is what sched_info has not added to run_delay yet. It adds a stretch whenever a task
 * leaves a run queue, so the rise of run_delay belongs to this wait too. That rise is below 0 where
 * a sleep has been ruled out.
 */
INLINE void count_wait(struct wait *wait, struct history *history, struct waiter *waiter, int is_asleep)
{
	const struct task_struct *task = wait->task;
	u64 run_delay = task->sched_info.run_delay, earlier = run_delay - waiter->run_delay;
	u32 arrivals = task->sched_info.pcount;

	waiter->run_delay = run_delay + wait->length;
	if (waiter->arrivals != arrivals) {
		/* It has come in unseen, or on a CPU that is not counted. Nobody is blamed for that wait. */
		if (counts_all_cpus && earlier < wait->end - history->started)
			waiter->parts[WAIT] += earlier;
		waiter->arrivals = arrivals;
	} else if (earlier && (s64)earlier < (s64)(wait->end - task->sched_info.last_arrival)) {
		wait->length = (s64)(wait->length + earlier) > 0 ? wait->length + earlier : 0;
	}
	if (history->started && !is_asleep) {
		wait->length = MIN(wait->length, wait->end - history->started);
		divide(wait, history, waiter);
	}
}

/* The task is switched in, and its cgroup is the owner. */
INLINE void charge_wait(const struct cpu_state *state, struct history *history, const struct task_struct *task, u64 now)
{
	u64 queued = task->sched_info.last_queued, *row;
	struct waiter *waiter = waiter_of(task, now);
	struct wait wait = { task, state->owner, queued && now > queued ? now - queued : 0, now, state->cpu,
			     2 * state->cpu + state->side, by_cpu ? state->cpu : 0 };

	if (!waiter)
		return;
	count_wait(&wait, history, waiter, 0);
	waiter->arrivals += !!queued;
	row = row_at(state->position);
	if (!row)
		return;
	row += scheduler_word;
#pragma unroll
	for (int part = WAIT; part <= WAIT_THROTTLED; part++) {
		row[part] += waiter->parts[part];
		waiter->parts[part] = 0;
	}
}

/* A queued task moves to `to_cpu`. The CPU that it leaves is locked, and need not be this one. */
INLINE void carry_wait(const struct task_struct *task, u64 cgroup, u32 to_cpu)
{
	const struct cpu_state *state = this_cpu();
	const struct rq *left = task->se.cfs_rq->rq;
	struct history *history = history_of(left->cpu);
	struct waiter *waiter = history ? waiter_of(task, left->clock) : 0;
	/* Nobody would empty the tables of a CPU that is not counted. */
	struct wait wait = { task, cgroup, 0, left->clock, left->cpu,
			     state && state->generation ? 2 * state->cpu + state->side : -1, by_cpu ? to_cpu : 0 };

	if (!waiter)
		return;
	count_wait(&wait, history, waiter, DELAYS_DEQUEUE && task->se.sched_delayed);
	waiter->throttled = 0;
}

/* The task has just been woken, so what sched_info has for a wait up to now was sleep. */
INLINE void rule_out_sleep(const struct task_struct *task)
{
	u64 queued = task->sched_info.last_queued, now = task->se.cfs_rq->rq->clock;
	struct waiter *waiter = queued != now && queued ? waiter_of(task, now) : 0;

	if (waiter) {
		waiter->run_delay = task->sched_info.run_delay + now - queued;
		waiter->arrivals = task->sched_info.pcount;
	}
}
