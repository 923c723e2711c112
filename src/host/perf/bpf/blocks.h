// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
/*
 * Tells why a task blocks, from its flags as it is switched out. The block ends where its next wait for
 * a CPU begins, so wake-ups need no hook.
 */

enum {
	UNINTERRUPTIBLE = 0x2,
	WAKEKILL = 0x100,
	/* An idle kernel thread. */
	NOLOAD = 0x400,
	/* On a spinlock, under PREEMPT_RT. */
	RTLOCK_WAIT = 0x1000,
	/* These two since Linux 6.1. Before, the freezer of cgroup v1 sets PF_FROZEN. */
	FREEZABLE = 0x2000,
	FROZEN = 0x8000,
	/* How NFS and SMB wait for their server, which they do not report as I/O. */
	AWAITS_SERVER = UNINTERRUPTIBLE | WAKEKILL | FREEZABLE,
};
/* Later kernels have given the bit another meaning. `ancestors` came with Linux 6.1 too. */
#define PF_FROZEN (HAS_FIELD(struct cgroup, ancestors) ? 0 : 0x00010000)
#define NO_REASON 0

INLINE u32 state_of_task(enum pointer kind, const struct task_struct *task)
{
	return HAS_FIELD(struct task_struct, __state) ? FIELD(kind, task, __state) : FIELD(kind, task, state);
}

INLINE int may_be_blocked(u32 state)
{
	return state & (UNINTERRUPTIBLE | RTLOCK_WAIT);
}

/* A parent in vfork counts as frozen too. It waits for its child, whose time is counted. */
INLINE int is_frozen(enum pointer kind, const struct task_struct *task, u32 state)
{
	return state & FROZEN || TASK_BIT(kind, task, frozen) || (PF_FROZEN && FIELD(kind, task, flags) & PF_FROZEN);
}

/* In fsync or fdatasync the running task waits for a journal's commit, which the kernel does not report as I/O. */
GLOBAL int is_syncing(void)
{
	enum { X86_FSYNC = 74, X86_FDATASYNC, ARM_FSYNC = 82, ARM_FDATASYNC };
	const struct pt_regs *registers;

	if (!HAS_FIELD(struct task_struct, bpf_ctx))
		return 0;
	registers = registers_of(get_current_task());
	if (HAS_FIELD(struct pt_regs, orig_ax))
		return registers->orig_ax == X86_FSYNC || registers->orig_ax == X86_FDATASYNC;
	if (HAS_FIELD(struct pt_regs, syscallno))
		return registers->syscallno == ARM_FSYNC || registers->syscallno == ARM_FDATASYNC;
	return 0;
}

/*
 * The part that a task's sleep adds to. io_uring reports I/O for a sleep that a signal can end, even where
 * it only awaits a socket's next request. That is a voluntary one.
 */
INLINE int reason_of(enum pointer kind, const struct task_struct *task, u32 state)
{
	if (!state || state & NOLOAD || is_frozen(kind, task, state))
		return NO_REASON;
	if (TASK_BIT(kind, task, in_memstall))
		return MEMORY_WAIT;
	if (!may_be_blocked(state))
		return NO_REASON;
	if (TASK_BIT(kind, task, in_iowait) || (state & AWAITS_SERVER) == AWAITS_SERVER)
		return IO_WAIT;
	/* Only a task that is being switched out is TYPED. */
	return kind == TYPED && is_syncing() ? IO_WAIT : KERNEL_WAIT;
}

/*
 * A run queue's clock is read before the next task is picked, and the counters after. Picking takes longest
 * where the CPU is about to idle, and that time would be both in a turn and in the block that follows it.
 * Only the difference of two of these means something.
 */
INLINE u32 clock_lag(u64 now)
{
	return get_nanoseconds() - now;
}

INLINE void begin_block(struct history *history, struct waiter *waiter, u32 cpu, int reason, u64 now)
{
	waiter->lag = clock_lag(now);
	waiter->reason = reason;
	waiter->blocked_on = cpu;
	waiter->blocked_since = now;
	waiter->used = IN_USE;
	mark(history, waiter);
}

INLINE void add_block(const struct waiter *waiter, u64 since, u64 until, u64 *parts)
{
	u64 reason = waiter->reason;

	if (until > since && reason < PARTS)
		parts[reason] += until - since;
}

/*
 * A wake-up that takes the CPU holds the run queue's clock until the switch. So sched_info lacks that part of
 * the wait, which is long where an idle CPU must wake. Returns it.
 */
INLINE u32 end_block(struct waiter *waiter, u64 woken, u64 now, u64 *parts)
{
	u64 since = waiter->blocked_since;
	u32 in_turn = waiter->lag - clock_lag(now);

	waiter->blocked_since = 0;
	waiter->used = woken >> AGE_BITS;
	add_block(waiter, MAX(since, waiter->shown_until) + (in_turn < MILLISECOND ? in_turn : 0), woken, parts);
	return -in_turn < MILLISECOND ? -in_turn : 0;
}
