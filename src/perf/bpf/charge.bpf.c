// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
/*
 * Charges the rise of each CPU's counters to the cgroup that ran there.
 *
 * Each CPU has an owner, the cgroup that was switched in. The programs that charge run with the CPU to
 * themselves, so a CPU's state needs no lock. Charges go to one of two maps; `flush` turns a CPU to
 * the other, and once all are turned, user space empties the first without a race.
 *
 * After a change, run xtask/build-bpf.
 */
#include "kernel.h"

/* These, and the next four structs, are also in the Rust code. */
#define CHUNK_WIDTH 8
#define CHUNK_SLOTS (CHUNK_WIDTH + 1)
#define MAX_CHUNKS 64
#define MAX_DEPTH 64
/* In place of a cgroup's id: the idle task, and cgroups for which the map had no room. */
#define IDLE ((u64)-1)
#define OVERFLOW ((u64)-2)

/* A chunk is up to CHUNK_WIDTH counters of one group. */
struct key {
	u64 cgroup;
	u32 cpu;
	u32 chunk;
};

struct charge {
	/* In chunk 0, which a cgroup's ancestors have too: the cgroup may be gone by the reading. */
	u64 parent;
	u64 enabled;
	u64 running;
	u64 values[CHUNK_WIDTH];
};

/* A new cgroup. An id of 0 only wakes user space. */
struct notice {
	u64 id;
	u64 parent;
	char name[256];
};

struct errors {
	u64 map_full;
	u64 missed_switches;
};

#define MAX_LEVELS_SKIPPED 1024
#define NOTICE_RING_BYTES (256 << 10)

struct cpu_state {
	/* 0 while this CPU is stopped. */
	u64 owner;
	/* The task that was last seen to run here. */
	s64 pid;
	u64 side;
};

/* Set before loading, so that the verifier unrolls the loops and drops what is not used. */
const volatile u32 chunk_count = 0;
const volatile u8 widths[MAX_CHUNKS] = { 0 };
const volatile u32 by_cpu = 0;
const volatile u32 wake_at = 0;
const volatile u32 uses_clocks = 0;

struct {
	u64 entries;
	u64 has_woken;
} filled[2];

struct {
	MAP(ARRAY, u32, struct errors);
} errors SECTION(".maps");

struct counter_array {
	MAP(PERF_EVENT_ARRAY, u32, u32);
};

/* Holds one array, since the loader would cut a plain one down to a slot for each CPU. */
struct {
	MAP(ARRAY_OF_MAPS, u32, u32);
	struct counter_array *values[];
} counters SECTION(".maps");

struct {
	MAP(PERCPU_ARRAY, u32, struct cpu_state);
} cpu_states SECTION(".maps");

struct {
	MAP(PERCPU_ARRAY, u32, struct charge);
} last_readings SECTION(".maps");

struct {
	MAP(HASH, struct key, struct charge);
} charges0 SECTION(".maps"), charges1 SECTION(".maps");

struct {
	MAP_FIELD(type, RINGBUF);
	MAP_FIELD(max_entries, NOTICE_RING_BYTES);
} notices SECTION(".maps");

INLINE struct cpu_state *this_cpu(void)
{
	u32 only = 0;

	// cppcheck-suppress returnDanglingLifetime ; it takes the helper for a constructor
	return map_lookup(&cpu_states, &only);
}

#define COUNT(error)                                                \
	do {                                                        \
		u32 only = 0;                                       \
		struct errors *all = map_lookup(&errors, &only);    \
		if (all)                                            \
			__sync_fetch_and_add(&all->error, 1);       \
	} while (0)

INLINE struct charge *find(u64 side, const struct key *key)
{
	return side ? map_lookup(&charges1, key) : map_lookup(&charges0, key);
}

INLINE void insert(u64 side, const struct key *key, u64 parent)
{
	struct charge empty = { .parent = parent };

	/* Another CPU may have been quicker, which is as good. */
	if (side ? map_update(&charges1, key, &empty, NOEXIST) : map_update(&charges0, key, &empty, NOEXIST))
		return;
	side &= 1;
	__sync_fetch_and_add(&filled[side].entries, 1);
	if (filled[side].entries >= wake_at && !filled[side].has_woken) {
		u64 no_cgroup = 0;

		filled[side].has_woken = 1;
		ringbuf_output(&notices, &no_cgroup, sizeof no_cgroup, FORCE_WAKEUP);
	}
}

INLINE struct key key_of(u64 cgroup)
{
	return (struct key){ .cgroup = cgroup, .cpu = by_cpu ? get_cpu() : 0 };
}

INLINE u64 owner_of(const struct task_struct *task)
{
	return task->pid ? task->cgroups->dfl_cgrp->kn->id : IDLE;
}

/* Above the root, every load through it gives 0. */
INLINE const struct cgroup *parent_of(const struct cgroup *cgroup)
{
	return cgroup->self.parent->cgroup;
}

/*
 * Gives the task's cgroup an entry, and its ancestors too, so that user space can place a cgroup
 * that it has never seen. Ancestors at level MAX_DEPTH and below are passed over.
 */
static __attribute__((noinline)) void set_owner(struct cpu_state *state, const struct task_struct *task)
{
	struct key key = key_of(owner_of(task));
	const struct cgroup *above;

	state->owner = key.cgroup;
	if (find(state->side, &key))
		return;
	above = parent_of(task->cgroups->dfl_cgrp);
	for (int skipped = 0; skipped < MAX_LEVELS_SKIPPED && above->level >= MAX_DEPTH; skipped++)
		above = parent_of(above);
	for (int depth = 0; depth <= MAX_DEPTH; depth++, above = parent_of(above)) {
		u64 parent = above->kn->id;

		insert(state->side, &key, parent);
		if (!find(state->side, &key)) {
			COUNT(map_full);
			return;
		}
		key.cgroup = parent;
		if (!parent || find(state->side, &key))
			return;
	}
}

/* A total that falls adds nothing. */
INLINE void advance(u64 *last, u64 now, u64 *sum)
{
	s64 rise = now - *last;

	*last = now;
	if (sum && rise > 0)
		__sync_fetch_and_add(sum, rise);
}

INLINE struct charge *owners_charge(const struct cpu_state *state, u32 chunk)
{
	struct key key = key_of(state->owner);
	struct charge *charge;

	if (!state->owner)
		return 0;
	key.chunk = chunk;
	charge = find(state->side, &key);
	if (!charge && chunk) {
		insert(state->side, &key, 0);
		charge = find(state->side, &key);
		if (!charge)
			COUNT(map_full);
	}
	if (charge)
		return charge;
	key = (struct key){ .cgroup = OVERFLOW, .chunk = chunk };
	return find(state->side, &key);
}

/*
 * Some stable kernels, Linux 6.12.122 among them, have lost the helper that gives a counter's times.
 * There a chunk's last slot has a clock that runs only while its group does.
 */
INLINE long read_first(void *array, u32 slot, struct perf_reading *into)
{
	if (!uses_clocks)
		return perf_read_with_times(array, slot, into, sizeof *into);
	into->value = perf_read(array, slot);
	into->running = perf_read(array, slot + CHUNK_WIDTH);
	into->enabled = get_nanoseconds();
	if (into->running >= FIRST_ERRNO)
		into->running = into->enabled;
	return into->value >= FIRST_ERRNO;
}

/* Without an owner it only notes where the counters stand. */
INLINE void charge_owner(const struct cpu_state *state)
{
	u32 only = 0, slot = get_cpu() * chunk_count * CHUNK_SLOTS;
	void *array = map_lookup(&counters, &only);

	if (!array)
		return;
	for (u32 chunk = 0; chunk < MAX_CHUNKS && chunk < chunk_count; chunk++, slot += CHUNK_SLOTS) {
		u32 index = chunk;
		struct charge *last = map_lookup(&last_readings, &index), *sum;
		struct perf_reading first;

		/* The read fails for a group that this type of core lacks. */
		if (!last || read_first(array, slot, &first))
			continue;
		sum = owners_charge(state, chunk);
		advance(&last->enabled, first.enabled, sum ? &sum->enabled : 0);
		advance(&last->running, first.running, sum ? &sum->running : 0);
		advance(&last->values[0], first.value, sum ? &sum->values[0] : 0);
		for (u32 n = 1; n < CHUNK_WIDTH && n < widths[chunk]; n++) {
			u64 value = perf_read(array, slot + n);

			if (value < FIRST_ERRNO)
				advance(&last->values[n], value, sum ? &sum->values[n] : 0);
		}
	}
}

/*
 * A kernel may fail to report a switch. Where `running` came in unseen, the time since the last
 * switch that was seen cannot be divided, and goes to the task that is known to have run in it.
 */
INLINE void correct_missed_switch(struct cpu_state *state, const struct task_struct *running)
{
	if (state->owner && state->pid != running->pid && state->owner != owner_of(running)) {
		COUNT(missed_switches);
		set_owner(state, running);
	}
}

INLINE void switch_to(struct cpu_state *state, const struct task_struct *task)
{
	state->pid = task->pid;
	if (state->owner && state->owner != owner_of(task)) {
		charge_owner(state);
		set_owner(state, task);
	}
}

SECTION("tp_btf/sched_switch") int on_switch(const u64 *args)
{
	struct cpu_state *state = this_cpu();

	if (state) {
		correct_missed_switch(state, (const struct task_struct *)args[1]);
		switch_to(state, (const struct task_struct *)args[2]);
	}
	return 0;
}

/* Runs on the CPU of whoever moved a task, and so catches a task that moves itself. */
SECTION("raw_tp/cgroup_attach_task") int on_move(const u64 *args)
{
	const struct task_struct *mover = get_current_task();
	struct cpu_state *state = this_cpu();

	if (state) {
		/* What a task did before it moved itself must not follow it. */
		if (args[0] != (u64)mover->cgroups->dfl_cgrp)
			correct_missed_switch(state, mover);
		switch_to(state, mover);
	}
	return 0;
}

/* User space runs this on each CPU, with the side to turn to, and whether to stop. */
SECTION("raw_tp/flush") int flush(const u64 *args)
{
	const struct task_struct *running = get_current_task();
	struct cpu_state *state = this_cpu();
	u64 side = args[0] & 1;

	if (!state)
		return 0;
	correct_missed_switch(state, running);
	charge_owner(state);
	filled[side ^ 1].entries = 0;
	filled[side ^ 1].has_woken = 0;
	state->side = side;
	state->owner = 0;
	state->pid = running->pid;
	/* While the map is still empty, since these are needed when it is full. */
	for (u32 chunk = 0; chunk < MAX_CHUNKS && chunk < chunk_count; chunk++) {
		struct key key = { .cgroup = OVERFLOW, .chunk = chunk };

		if (!find(side, &key))
			insert(side, &key, 0);
	}
	if (!args[1])
		set_owner(state, running);
	return 0;
}

/*
 * Tells user space the name of each new cgroup, before any task can enter it. The cgroup may be gone
 * again before user space looks at the filesystem.
 */
SECTION("tp_btf/cgroup_mkdir") int on_mkdir(const u64 *args)
{
	const struct cgroup *cgroup = (const struct cgroup *)args[0];
	struct notice notice = { .id = cgroup->kn->id, .parent = parent_of(cgroup)->kn->id };
	long copied = read_string(notice.name, sizeof notice.name, cgroup->kn->name);
	/* Without the final NUL. The type shows the verifier that it is within the name. */
	u8 length = copied - 1;
	int is_half_full = ringbuf_query(&notices, UNREAD_BYTES) > NOTICE_RING_BYTES / 2;

	/* Hierarchy 0 is cgroup v2. */
	if (!cgroup->root->hierarchy_id && copied > 0)
		ringbuf_output(&notices, &notice, 2 * sizeof(u64) + length, is_half_full ? FORCE_WAKEUP : NO_WAKEUP);
	return 0;
}

/* The kernel lets only a GPL-compatible program read counters. */
char licence[] SECTION("license") = "GPL";
