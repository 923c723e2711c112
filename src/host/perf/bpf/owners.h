// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
/* Follows which cgroup a CPU charges, and gives it a row. */

#define MAX_DEPTH 64

INLINE u64 id_of(u64 cgroup)
{
	return READ(struct kernfs_node, READ(struct cgroup, cgroup, kn), id);
}

/* A cgroup has an array of its ancestors, by level. Before Linux 6.1 it holds their ids. */
INLINE u64 ancestor_id(u64 address, u64 level)
{
	const struct cgroup *cgroup = (const struct cgroup *)address;
	u64 entry = 0;

	if (!HAS_FIELD(struct cgroup, ancestors)) {
		read_kernel(&entry, sizeof entry, (const u64 *)&cgroup->ancestor_ids + level);
		return entry;
	}
	read_kernel(&entry, sizeof entry, (const u64 *)&cgroup->ancestors + level);
	return id_of(entry);
}

/*
 * Finds the row of the owner, whose cgroup is at `address`. Its ancestors get rows too, so that user
 * space can place a cgroup that it has never seen. Those at level MAX_DEPTH and below are passed over.
 */
GLOBAL int place_owner(void)
{
	struct cpu_state *state = this_cpu();
	u64 cgroup, level;

	if (!state)
		return 0;
	cgroup = state->owner;
	state->position = find_row(cgroup);
	if (state->position)
		return 0;
	state->position = position_of(state, OVERFLOW_ROW);
	level = MIN(READ(struct cgroup, state->address, level), MAX_DEPTH);
	for (u64 depth = 0; depth <= MAX_DEPTH; depth++) {
		u64 parent = depth < level ? ancestor_id(state->address, level - 1 - depth) : 0;
		u32 position = add_row(cgroup, parent);

		if (!position) {
			COUNT(map_full);
			break;
		}
		if (!depth)
			state->position = position;
		if (!parent || find_row(parent))
			break;
		cgroup = parent;
	}
	return 0;
}

/* Read once, since another CPU may move the task at any time. */
struct owner {
	u64 id;
	const struct cgroup *cgroup;
};

INLINE struct owner owner_of(const struct task_struct *task, int pid)
{
	const struct cgroup *cgroup = pid ? task->cgroups->dfl_cgrp : 0;

	return (struct owner){ pid ? cgroup->kn->id : IDLE, cgroup };
}

/* Most switches go to idle or come back from it, and so to the owner before. */
INLINE void set_owner(struct cpu_state *state, struct owner owner)
{
	u64 earlier = state->earlier_owner;
	u32 position = state->earlier_position;
	const struct index_entry *entry;

	state->earlier_owner = state->owner;
	state->earlier_position = state->position;
	state->owner = owner.id;
	if (earlier == owner.id) {
		state->position = position;
		return;
	}
	entry = index_entry(state, owner.id, 0);
	if (entry && entry->cgroup == owner.id && entry->generation == state->generation) {
		state->position = entry->position;
	} else {
		state->address = (u64)owner.cgroup;
		place_owner();
	}
}
