// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
/*
 * Measures how long each task waits, as it leaves a CPU, moves between CPUs and gets one again.
 *
 * The kernel's sched_info has the time at which a task was queued, so wake-ups need no hook. But from
 * Linux 6.12 a task that has gone to sleep can stay in its queue for a while. If it is moved meanwhile,
 * sched_info takes the move for the start of a wait, and only the wake-up tells how much was sleep.
 */

#define DELAYS_DEQUEUE HAS_FIELD(struct sched_entity, sched_delayed)

const volatile u32 counts_all_cpus = 0;

/* The bounds are also in the Rust code. */
INLINE void observe(u64 *words, u64 length)
{
	words[LATENCY_SUM] += length;
	if (length <= MILLISECOND)
		words[FIRST_BUCKET]++;
	else if (length <= 5 * MILLISECOND)
		words[FIRST_BUCKET + 1]++;
	else if (length <= 25 * MILLISECOND)
		words[FIRST_BUCKET + 2]++;
	else if (length <= 100 * MILLISECOND)
		words[FIRST_BUCKET + 3]++;
	else
		words[FIRST_BUCKET + 4]++;
}

/*
 * For a task that has come in unseen, or on a CPU that is not counted. Adds what it has gained since `shown`,
 * and returns the length of its wait. Nobody is blamed for that.
 */
INLINE u64 add_unseen(const struct waiter *waiter, u64 shown, u64 started, u64 *parts)
{
	const struct task_struct *task = (const struct task_struct *)waiter->task;
	u64 arrival = FIELD(PLAIN, task, sched_info.last_arrival), since = waiter->blocked_since;
	u64 length = FIELD(PLAIN, task, sched_info.run_delay) - waiter->run_delay;
	u32 missed = FIELD(PLAIN, task, sched_info.pcount) - waiter->arrivals;

	if (arrival < started || length > arrival - started)
		return 0;
	if (since && missed == 1)
		add_block(waiter, MAX(since, shown), arrival - length, parts);
	else if (since && missed && counts_all_cpus)
		COUNT(lost_waits);
	if (!counts_all_cpus || !missed)
		return 0;
	parts[WAIT] += overlap(arrival - length, arrival, shown, arrival);
	return length;
}

/* Brings such a task's entry up to date. */
GLOBAL int catch_up(u32 number, u64 started)
{
	struct waiter *waiter = waiter_at(number);
	u64 length;

	if (!counts_waits() || !waiter)
		return 0;
	length = add_unseen(waiter, waiter->shown_until, started, waiter->parts) + waiter->length_so_far;
	waiter->unseen_microseconds = length / 1000;
	waiter->length_so_far = waiter->blocked_since = 0;
	waiter->is_carrying = 1;
	waiter->run_delay = READ(struct task_struct, waiter->task, sched_info.run_delay);
	waiter->arrivals = READ(struct task_struct, waiter->task, sched_info.pcount);
	return 0;
}

INLINE struct waiter *current_waiter(const struct history *history, const struct task_struct *task, u32 pid, u64 now)
{
	struct waiter *waiter = waiter_of(task, pid, now);

	if (waiter && waiter->arrivals != (u32)task->sched_info.pcount)
		catch_up(waiter->number, history->started);
	return waiter;
}

/*
 * `length` is what sched_info has not added to run_delay yet. It adds a stretch whenever a task leaves
 * a run queue, so the rise of run_delay belongs to this wait too. That rise is below 0 where a sleep
 * has been ruled out.
 */
INLINE u64 with_rise(enum pointer kind, const struct task_struct *task, u64 length, s64 rise, u64 now)
{
	if (!rise || rise >= (s64)(now - FIELD(kind, task, sched_info.last_arrival)))
		return length;
	return (s64)(length + rise) > 0 ? length + rise : 0;
}

/* Adds the stretch to `parts`, as far as no reading has had it, and returns its whole length. */
INLINE u64 count_wait(struct wait *wait, struct history *history, struct waiter *waiter, u64 *parts, int is_uncounted)
{
	u64 run_delay = wait->task->sched_info.run_delay, from, shown, waking = 0;
	u64 length = with_rise(TYPED, wait->task, wait->length, run_delay - waiter->run_delay, wait->end);

	waiter->run_delay = run_delay + wait->length;
	if (is_uncounted)
		return 0;
	from = MAX(wait->end - length, history->started);
	if (waiter->blocked_since) {
		waking = end_block(waiter, from, wait->end, parts);
		parts[WAIT] += waking;
	}
	shown = waiter->shown_until;
	wait->length = wait->end - (shown > from ? MIN(shown, wait->end) : from);
	length = wait->end - from + waking;
	/* A task that inherits a real-time priority gets the CPU while its run queue is still throttled. */
	if (wait->task->prio <= LOWEST_REALTIME_PRIORITY && may_be_throttled(TYPED, wait->task) &&
	    is_throttled(TYPED, wait->task->se.cfs_rq))
		cut_off_throttling(wait, throttled_since(wait->task->se.cfs_rq, wait->end), parts);
	divide(TYPED, wait, history, waiter, parts);
	return length;
}

/* The task is switched out. */
INLINE void note_departure(u32 cpu, struct history *history, const struct task_struct *task, int is_preempted, u64 now)
{
	u32 state = counts_blocks && !is_preempted ? state_of_task(TYPED, task) : 0;
	int is_aside = 0, was_reclaiming = 0, reason;
	struct waiter *waiter;

	if (is_throttled(TYPED, task->se.cfs_rq)) {
		note_throttling(TYPED, task->se.cfs_rq, now);
		is_aside = is_set_aside(TYPED, task);
	}
	if (history->losses.reclaim_since)
		was_reclaiming = pause_reclaim(&history->losses, task);
	else if (!is_aside && !may_be_blocked(state))
		return;
	reason = reason_of(TYPED, task, state);
	if (!reason && !is_aside && !was_reclaiming)
		return;
	waiter = current_waiter(history, task, task->pid, now);
	if (!waiter)
		return;
	if (was_reclaiming)
		waiter->is_carrying = waiter->was_reclaiming = 1;
	if (reason)
		begin_block(history, waiter, cpu, reason, now);
	else if (is_aside)
		mark(history, waiter);
}

INLINE void hand_over(struct waiter *waiter, u64 *words)
{
	move_parts(waiter->parts, words);
	if (waiter->unseen_microseconds)
		observe(words, waiter->unseen_microseconds * 1000ULL);
	waiter->unseen_microseconds = 0;
}

GLOBAL int hand_over_to_owner(u32 number)
{
	const struct cpu_state *state = this_cpu();
	struct waiter *waiter = waiter_at(number);
	u64 *words = state ? row_at(state->position) : 0;

	if (counts_waits() && waiter && words)
		hand_over(waiter, words + scheduler_word);
	return 0;
}

/* Without an entry, the wait that has just ended is known only if it is all that sched_info has. */
GLOBAL int place_unseen_waiter(u32 pid, u64 address)
{
	struct waiter *waiter = counts_waits() && counts_all_cpus ? waiter_at(find_waiter(pid, address)) : 0;

	if (!waiter || waiter->task == address)
		return 0;
	waiter = waiter_at(place_waiter(pid, address));
	if (waiter && waiter->arrivals == 1)
		waiter->run_delay = waiter->arrivals = 0;
	else
		COUNT(lost_waits);
	return 0;
}

/* The task has come in unseen, and runs for the owner. It may never be switched in again. */
INLINE void charge_unseen_wait(const struct history *history, const struct task_struct *task, u32 pid)
{
	const struct waiter *waiter;

	place_unseen_waiter(pid, address_of(task));
	waiter = current_waiter(history, task, pid, task->se.cfs_rq->rq->clock);
	if (waiter && waiter->is_carrying)
		hand_over_to_owner(waiter->number);
}

/* The task is switched in, and its cgroup is the owner. */
INLINE void charge_wait(const struct cpu_state *state, struct history *history, const struct task_struct *task, u64 now)
{
	struct waiter *waiter = current_waiter(history, task, state->pid, now);
	u64 queued = task->sched_info.last_queued, *words = row_at(state->position), length;
	struct wait wait = { task, state->owner, queued && now > queued ? now - queued : 0, now, state->cpu,
			     table_of(state), by_cpu ? state->cpu : 0 };

	if (!waiter || !words)
		return;
	words += scheduler_word;
	waiter->arrivals += !!queued;
	length = count_wait(&wait, history, waiter, words, 0);
	if (waiter->is_carrying) {
		hand_over(waiter, words);
		if (waiter->was_reclaiming && TASK_BIT(TYPED, task, in_memstall))
			history->losses.reclaim_since = get_nanoseconds();
		length += waiter->length_so_far;
		waiter->length_so_far = waiter->is_carrying = waiter->was_reclaiming = 0;
	}
	if (counts_latency)
		observe(words, length);
}

/* A queued task moves to `to_cpu`. The CPU that it leaves is locked, and need not be this one. */
INLINE void carry_wait(const struct task_struct *task, u64 cgroup, u32 to_cpu)
{
	const struct cpu_state *state = this_cpu();
	const struct rq *left = task->se.cfs_rq->rq;
	struct history *history = history_of(left->cpu);
	struct waiter *waiter = history ? current_waiter(history, task, task->pid, left->clock) : 0;
	/* Nobody would empty the tables of a CPU that is not counted, and a busy one may be writing to its own. */
	struct wait wait = { task, cgroup, 0, left->clock, left->cpu,
			     state && state->generation && !state->is_busy ? table_of(state) : NO_TABLE,
			     by_cpu ? to_cpu : 0 };
	int is_asleep;

	if (!waiter)
		return;
	is_asleep = DELAYS_DEQUEUE && task->se.sched_delayed;
	waiter->length_so_far += count_wait(&wait, history, waiter, waiter->parts, is_asleep || !history->started);
	waiter->is_carrying = 1;
	waiter->throttled = 0;
}

/* The task has just been woken, so what sched_info has for a wait up to now was sleep. */
INLINE void rule_out_sleep(const struct task_struct *task)
{
	u64 queued = task->sched_info.last_queued, now = task->se.cfs_rq->rq->clock;
	struct waiter *waiter = queued != now && queued ? waiter_of(task, task->pid, now) : 0;

	if (waiter) {
		waiter->run_delay = task->sched_info.run_delay + now - queued;
		waiter->arrivals = task->sched_info.pcount;
	}
}
