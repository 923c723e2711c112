// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
/*
 * Finds when a cgroup was throttled on a CPU, by its own cpu.max or an ancestor's.
 *
 * No tracepoint reports that. But each of a cgroup's run queues has a total of its throttled time,
 * which grows when a throttling ends. A task that is switched in finds it grown.
 */

#define SECOND 1000000000

struct throttling {
	u64 kernel_total;
	/* The start of one that has not been seen to end, or 0. */
	u64 began;
	/* The last that has ended, the end of the one before, and the length of all that have. */
	u64 start;
	u64 end;
	u64 earlier_end;
	u64 total;
};

/* By the run queue's address. Only those that have ever been throttled are in it. */
struct {
	MAP(LRU_HASH, u64, struct throttling);
} throttlings SECTION(".maps");

/* Since Linux 6.6. The older total runs slower than time while a busy CPU is below its top frequency. */
#define HAS_EXACT_TOTAL HAS_FIELD(struct cfs_rq, throttled_clock_self_time)

INLINE u64 throttled_time(enum pointer kind, const struct cfs_rq *queue)
{
	if (HAS_EXACT_TOTAL)
		return FIELD(kind, queue, throttled_clock_self_time);
	return HAS_FIELD(struct cfs_rq, throttle_count) ? FIELD(kind, queue, throttled_clock_pelt_time) : 0;
}

INLINE int is_throttled(enum pointer kind, const struct cfs_rq *queue)
{
	return HAS_FIELD(struct cfs_rq, throttle_count) && FIELD(kind, queue, throttle_count);
}

/* From Linux 6.18, a throttled task is taken out of its run queue. */
INLINE int is_set_aside(enum pointer kind, const struct task_struct *task)
{
	return HAS_FIELD(struct task_struct, throttled) && FIELD(kind, task, throttled);
}

/* By the slower clock. */
INLINE s64 since_throttling_began(enum pointer kind, const struct cfs_rq *queue)
{
	const struct rq *rq = FIELD(kind, queue, rq);

	return FIELD(kind, rq, clock_pelt) - FIELD(kind, rq, lost_idle_time) - FIELD(kind, queue, throttled_clock_pelt);
}

/* A new entry starts with `kernel_total`. */
INLINE struct throttling *throttling_of(const struct cfs_rq *queue, u64 kernel_total)
{
	struct throttling *known = map_lookup(&throttlings, &queue);

	if (!known) {
		struct throttling new = { .kernel_total = kernel_total };

		map_update(&throttlings, &queue, &new, NOEXIST);
		known = map_lookup(&throttlings, &queue);
	}
	// cppcheck-suppress returnDanglingLifetime ; it takes the helper for a constructor
	return known;
}

/* For a run queue that is throttled, since `began` or earlier. */
INLINE void note_throttling(enum pointer kind, const struct cfs_rq *queue, u64 began)
{
	struct throttling *throttling = throttling_of(queue, throttled_time(kind, queue));

	if (throttling)
		throttling->began = HAS_EXACT_TOTAL ? FIELD(kind, queue, throttled_clock_self) : began;
}

/* When the throttling began that a run queue is under. */
INLINE u64 throttled_since(const struct cfs_rq *queue, u64 now)
{
	const struct throttling *known;
	u64 estimate;

	if (HAS_EXACT_TOTAL)
		return FIELD(PLAIN, queue, throttled_clock_self) ?: now;
	estimate = READ(struct rq, FIELD(PLAIN, queue, rq), clock) - since_throttling_began(PLAIN, queue);
	known = map_lookup(&throttlings, &queue);
	return known && known->began ? MIN(known->began, estimate) : estimate;
}

/*
 * For the run queue of a task that has waited since `queued`. Whatever is in doubt counts as
 * throttled, so that no neighbour is blamed for it.
 */
INLINE const struct throttling *last_throttling(enum pointer kind, const struct cfs_rq *queue, u64 queued, u64 now)
{
	u64 kernel_total = throttled_time(kind, queue);
	struct throttling *last;
	s64 length, since_end;

	if (!kernel_total)
		return 0;
	last = throttling_of(queue, since_throttling_began(kind, queue) < SECOND ? 0 : kernel_total);
	if (!last)
		return 0;
	length = kernel_total - last->kernel_total;
	last->kernel_total = kernel_total;
	if (length <= 0)
		return last;
	last->earlier_end = last->end;
	last->start = MAX(last->began ?: queued, last->earlier_end);
	since_end = HAS_EXACT_TOTAL ? now - last->start - length : since_throttling_began(kind, queue) - length;
	last->end = MAX(since_end > 0 ? now - since_end : now, last->start);
	last->total += last->end - last->start;
	last->began = 0;
	return last;
}
