// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
/* Remembers who has had each CPU lately, and for how long a core's two threads have run at once. */

/* The words of the scheduler's group in a row. Also in the Rust code. */
enum { WAIT, WAIT_SELF, WAIT_OTHERS, WAIT_THROTTLED, SMT_SHARED };
/* Where they start in a row; 0 if they are not counted. */
const volatile u32 scheduler_word = 0;

#define TURNS 64
/* In place of a cgroup's id, for a kernel thread in the root cgroup. */
#define KERNEL ((u64)-3)
#define ROOT_CGROUP 1
#define PF_KTHREAD 0x00200000

/* It lasts until the next begins. All times here are of the run queue's clock. */
struct turn {
	u64 runner;
	u64 since;
};

/* A wait on its way through divide_among_turns. It fills a cache line. */
struct division {
	u64 from;
	u64 until;
	/* Where it was throttled; 0 if it was not. */
	u64 gap_start;
	u64 gap_end;
	u64 scale;
	u64 cgroup;
	/* The results. */
	u64 behind_self;
	u64 behind_others;
};

/* The run queue's lock guards it. */
struct history {
	/* Of the latest turn, whose number is `latest`. */
	u64 runner;
	u64 latest;
	/* 0 for a CPU that is not counted. */
	u64 started;
	/* One more than the number of the core's other thread, or 0. */
	u64 sibling;
	/* Whichever thread ends a stretch of sharing adds it to its own `shared`. */
	u64 shared;
	u64 shared_until;
	/* Both threads' sum, as far as it has been charged. */
	u64 shared_charged;
	u64 rest_of_cache_line;
	struct division division;
	struct turn turns[TURNS];
};

struct {
	MAP(ARRAY, u32, struct history);
} histories SECTION(".maps");

INLINE struct history *history_of(u32 cpu)
{
	// cppcheck-suppress returnDanglingLifetime ; it takes the helper for a constructor
	return map_lookup(&histories, &cpu);
}

/* The verifier drops all that this guards on a kernel that lacks a field. */
INLINE int counts_waits(void)
{
	return scheduler_word && HAS_FIELD(struct task_struct, sched_info) && HAS_FIELD(struct sched_entity, cfs_rq) &&
	       (!HAS_FIELD(struct cfs_rq, throttle_count) || HAS_FIELD(struct cfs_rq, throttled_clock_pelt_time));
}

/* The last switch that a CPU reports before it goes offline is to its stopper, so that one counts as idle. */
INLINE u64 runner_of(const struct task_struct *task, u64 owner)
{
	if (owner != ROOT_CGROUP || !(task->flags & PF_KTHREAD))
		return owner;
	return task == task->se.cfs_rq->rq->stop ? IDLE : KERNEL;
}

/* Charges the owner for the time up to `now` in which another cgroup ran on the other thread. */
INLINE void charge_sharing(const struct cpu_state *state, struct history *own, u64 now)
{
	const struct history *other = own->sibling ? history_of(own->sibling - 1) : 0;
	u64 *row = other ? row_at(state->position) : 0, since, sum;

	if (!row)
		return;
	since = MAX(own->shared_until, other->shared_until);
	if (other->started && own->runner != other->runner && own->runner != IDLE && other->runner != IDLE && now > since)
		own->shared += now - since;
	own->shared_until = now;
	sum = own->shared + other->shared;
	row[(u64)scheduler_word + SMT_SHARED] += sum - own->shared_charged;
	own->shared_charged = sum;
}

INLINE void begin_turn(struct history *history, u64 runner, u64 now)
{
	history->runner = runner;
	history->turns[++history->latest % TURNS] = (struct turn){ runner, now };
}

/* For a turn whose start the kernel has not reported. */
INLINE void correct_turn(struct history *history, u64 runner)
{
	history->runner = history->turns[history->latest % TURNS].runner = runner;
}
