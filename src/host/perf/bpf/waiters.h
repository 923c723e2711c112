// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
/* What is remembered of each task between its turns. */

#define WAITER_PROBES 8
#define AGE_BITS 24
/* In place of a time of use, so that the entry of a blocked task is the last to make room. */
#define IN_USE ((u32)-1)

/* One less than the number of waiters, which all CPUs share. That is a power of two. */
const volatile u32 last_waiter = 0;

/* Only the CPU that has the task writes to it, and most switches need only its first cache line. */
struct waiter {
	/* Its address tells tasks apart whose pids lead to this entry. */
	u64 task;
	/* What sched_info has, once all that has been counted or ruled out here is in it. */
	u64 run_delay;
	volatile u32 arrivals;
	/* When it was last used, by the run queue's clock in steps of 2^AGE_BITS. 0 if it is free. */
	u32 used;
	/* The `total` of its run queue's throttling, at its last arrival. */
	u64 throttled;
	/* Readings have counted its waits up to this time. */
	volatile u64 shown_until;
	/* 0 unless it has blocked, and has not been seen to wake. Then also the CPU, and the part that it adds to. */
	volatile u64 blocked_since;
	u16 blocked_on;
	u8 reason;
	/* One of the fields below is not 0. */
	u8 is_carrying;
	u16 number;
	u8 was_reclaiming;
	/* The lengths of its present wait on other CPUs, and of one whose end was not reported. */
	u64 length_so_far;
	u32 unseen_microseconds;
	/* When it blocked. See `clock_lag`. */
	u32 lag;
	/* They go to its cgroup's row when it is switched in, or at a reading. */
	u64 parts[PARTS];
};

_Static_assert(sizeof(struct waiter) == 128, "it is two cache lines, and its size is also in the Rust code");

struct {
	MAP(ARRAY, u32, struct waiter);
	/* Only for the alignment. */
	MAP_FIELD(map_flags, MMAPABLE);
} waiters SECTION(".maps");

INLINE struct waiter *waiter_at(u32 number)
{
	number &= last_waiter;
	// cppcheck-suppress returnDanglingLifetime ; it takes the helper for a constructor
	return map_lookup(&waiters, &number);
}

/* The number of the task's entry, or else of the first free one, or of the one unused for longest. */
INLINE u32 find_waiter(u32 pid, u64 task)
{
	u32 stride = pid * FIBONACCI >> 32 | 1, oldest = pid, number = pid;
	u64 least = -1;

	for (int probe = 0; probe < WAITER_PROBES; probe++, number += stride) {
		const struct waiter *waiter = waiter_at(number);

		if (!waiter || waiter->task == task)
			return number;
		if (waiter->used < least)
			least = waiter->used, oldest = number;
	}
	return oldest;
}

/* The number of the task's entry, which is made if need be. */
GLOBAL int place_waiter(u32 pid, u64 address)
{
	const struct task_struct *task = (const struct task_struct *)address;
	u32 number = counts_waits() ? find_waiter(pid, address) & last_waiter : 0, arrivals;
	struct waiter *waiter = waiter_at(number);

	if (!counts_waits() || !waiter || waiter->task == address)
		return number;
	arrivals = FIELD(PLAIN, task, sched_info.pcount);
	if (waiter->is_carrying || waiter->blocked_since || (arrivals && (u8)FIELD(PLAIN, task, on_rq) == MIGRATING))
		COUNT(lost_waits);
	*waiter = (struct waiter){ .task = address,
				   .run_delay = arrivals ? FIELD(PLAIN, task, sched_info.run_delay) : 0,
				   .arrivals = arrivals,
				   .number = number };
	return number;
}

/* A global function takes no pointer, and a copy is a plain number to the verifier. */
INLINE u64 address_of(const void *pointer)
{
	u64 address;

	read_kernel(&address, sizeof address, &pointer);
	return address;
}

INLINE struct waiter *waiter_of(const struct task_struct *task, u32 pid, u64 now)
{
	struct waiter *waiter = waiter_at(pid);

	if (waiter && waiter->task != (u64)task)
		waiter = waiter_at(place_waiter(pid, address_of(task)));
	if (waiter)
		waiter->used = now >> AGE_BITS;
	return waiter;
}

/* So most tasks find the first entry free, however many have come and gone. */
INLINE void free_waiter(const struct task_struct *task)
{
	u64 address = address_of(task);
	struct waiter *waiter = waiter_at(find_waiter(task->pid, address));

	if (waiter && waiter->task == address)
		waiter->task = waiter->used = waiter->blocked_since = waiter->is_carrying = 0;
}

INLINE void move_parts(u64 *from, u64 *to)
{
#pragma unroll
	for (int part = 0; part < PARTS; part++) {
		to[part] += from[part];
		from[part] = 0;
	}
}

/* Has the readings of this CPU look at the task. */
INLINE void mark(struct history *history, const struct waiter *waiter)
{
	history->marks[waiter->number / 64] |= 1ULL << waiter->number % 64;
}
