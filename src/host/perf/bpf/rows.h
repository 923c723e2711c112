// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
/*
 * Finds the row in which a cgroup's counts are kept until the next flush.
 *
 * Each CPU has its own table, so that a switch writes to no memory that another CPU uses. A cgroup
 * that finds no room there is kept in a hash map that all CPUs share. Both exist twice: a flush turns
 * a CPU to the other side, and once all are turned, user space empties the first without a race.
 */

/* An array's values have a fixed size, so a table is some blocks, each of whole rows. */
#define BLOCK_WORDS 1024
/* The shared map keeps a row in pieces of this size, for the same reason. */
#define PIECE_WORDS 16
#define MAX_PROBES 16
/* As a factor, it spreads ids that follow each other evenly over the top bits. */
#define FIBONACCI 0x9e3779b97f4a7c15

/* The rows at the start of each table. Counts that belong to nobody go to the header. */
enum { HEADER_ROW, SPILL_ROW, SAMPLE_SPILL_ROW, IDLE_ROW, OVERFLOW_ROW, UNREAD_ROW, FIRST_CGROUP_ROW };
enum { CGROUP_ROWS_WORD, HAS_SPILLED_WORD };

const volatile u32 table_blocks = 0;
/* Each CPU's index has 2^index_bits entries. */
const volatile u32 index_bits = 0;
const volatile u32 by_cpu = 0;
const volatile u32 wake_at = 0;

/* A position is the number of a word in here. */
struct {
	MAP(ARRAY, u32, u64[BLOCK_WORDS]);
	MAP_FIELD(map_flags, MMAPABLE);
} tables SECTION(".maps");

/* An entry of an earlier generation is free, so nothing has to clear the index. */
struct index_entry {
	u64 cgroup;
	u32 generation;
	u32 position;
};

struct {
	MAP(ARRAY, u32, struct index_entry);
} indexes SECTION(".maps");

struct piece_key {
	u64 cgroup;
	u32 cpu;
	u32 first_word;
};

struct {
	MAP(HASH, struct piece_key, u64[PIECE_WORDS]);
} shared0 SECTION(".maps"), shared1 SECTION(".maps");

struct {
	u64 pieces;
	u64 has_woken;
} filled[2];

/* The number of the table that a CPU is charging to. */
INLINE u32 table_of(const struct cpu_state *state)
{
	return 2 * state->cpu + state->side;
}

INLINE u32 position_of(const struct cpu_state *state, u32 row)
{
	u32 rows_per_block = BLOCK_WORDS / row_words;
	u32 block = table_of(state) * table_blocks + row / rows_per_block;

	return block * BLOCK_WORDS + row % rows_per_block * row_words;
}

INLINE u64 *row_at(u32 position)
{
	u32 number = position / BLOCK_WORDS;
	u64 *block = map_lookup(&tables, &number), word = position % BLOCK_WORDS;

	/* Keeps the compiler from testing a copy, which would tell the verifier nothing. */
	asm volatile("" : "+r"(word));
	return block && word <= BLOCK_WORDS - row_words ? block + word : 0;
}

INLINE struct index_entry *index_entry(const struct cpu_state *state, u64 cgroup, u64 probe)
{
	u64 bits = index_bits, hash = cgroup * FIBONACCI + (probe << (64 - bits));
	u32 number = state->cpu << bits | hash >> (64 - bits);

	// cppcheck-suppress returnDanglingLifetime ; it takes the helper for a constructor
	return map_lookup(&indexes, &number);
}

INLINE struct piece_key key_of(const struct cpu_state *state, u64 cgroup, u32 first_word)
{
	return (struct piece_key){ cgroup, by_cpu ? state->cpu : 0, first_word };
}

INLINE u64 *find_piece(const struct cpu_state *state, u64 cgroup, u32 first_word)
{
	struct piece_key key = key_of(state, cgroup, first_word);

	// cppcheck-suppress returnDanglingLifetime ; it takes the helper for a constructor
	return state->shared_side ? map_lookup(&shared1, &key) : map_lookup(&shared0, &key);
}

/* Not on the stack, which has no room for it. */
const volatile u64 empty_piece[PIECE_WORDS] = { 0 };

/* Returns whether the piece is there now. Another CPU may have been quicker, which is as good. */
GLOBAL int add_piece(u64 cgroup, u64 parent, u32 first_word)
{
	struct cpu_state *state = this_cpu();
	const void *empty = (const void *)empty_piece;
	struct piece_key key;
	u64 side, *piece;
	int has_failed;

	if (!state)
		return 0;
	key = key_of(state, cgroup, first_word);
	side = state->shared_side & 1;
	has_failed = side ? map_update(&shared1, &key, empty, NOEXIST) : map_update(&shared0, &key, empty, NOEXIST);
	piece = find_piece(state, cgroup, first_word);
	if (has_failed || !piece)
		return !!piece;
	if (!first_word)
		piece[PARENT_WORD] = parent;
	__sync_fetch_and_add(&filled[side].pieces, 1);
	if (filled[side].pieces >= wake_at && !filled[side].has_woken) {
		filled[side].has_woken = 1;
		alert(MAP_HALF_FULL, state->cpu);
	}
	return 1;
}

/* The position of the cgroup's row, or 0 if it has none. */
GLOBAL int find_row(u64 cgroup)
{
	const struct cpu_state *state = this_cpu();
	const u64 *header = state ? row_at(position_of(state, HEADER_ROW)) : 0;

	if (!header)
		return 0;
	for (u64 probe = 0; probe < MAX_PROBES; probe++) {
		const struct index_entry *entry = index_entry(state, cgroup, probe);

		if (!entry || entry->generation != state->generation)
			break;
		if (entry->cgroup == cgroup)
			return entry->position;
	}
	return header[HAS_SPILLED_WORD] && find_piece(state, cgroup, 0) ? state->spill_position : 0;
}

/* Returns whether the index had room. */
GLOBAL int add_to_index(u64 cgroup, u32 position)
{
	const struct cpu_state *state = this_cpu();

	for (u64 probe = 0; state && probe < MAX_PROBES; probe++) {
		struct index_entry *entry = index_entry(state, cgroup, probe);

		if (entry && entry->generation != state->generation) {
			*entry = (struct index_entry){ cgroup, state->generation, position };
			return 1;
		}
	}
	return 0;
}

/* The position of a new row, whose counts are 0. Returns 0 if there is no room anywhere. */
GLOBAL int add_row(u64 cgroup, u64 parent)
{
	const struct cpu_state *state = this_cpu();
	u64 *header = state ? row_at(position_of(state, HEADER_ROW)) : 0, *row;
	u32 number, position;

	if (!header)
		return 0;
	number = FIRST_CGROUP_ROW + header[CGROUP_ROWS_WORD];
	position = position_of(state, number);
	row = number < BLOCK_WORDS / row_words * table_blocks ? row_at(position) : 0;
	if (row && add_to_index(cgroup, position)) {
		row[CGROUP_WORD] = cgroup;
		row[PARENT_WORD] = parent;
		header[CGROUP_ROWS_WORD]++;
		return position;
	}
	header[HAS_SPILLED_WORD] = 1;
	/* The first piece comes last, so that it stands for the whole row. */
	for (u64 word = PIECE_WORDS; word < row_words; word += PIECE_WORDS)
		if (!add_piece(cgroup, parent, word))
			return 0;
	return add_piece(cgroup, parent, 0) ? state->spill_position : 0;
}

/* Moves the counts of a spill row to a row in the shared map. */
GLOBAL int spill(u64 id, u32 position)
{
	const struct cpu_state *state = this_cpu();
	u64 *row = state ? row_at(position) : 0;

	for (u64 first = 0; row && first < row_words; first += PIECE_WORDS) {
		u64 *piece = find_piece(state, id, first);

		/* The ids of a spill row are 0. */
		for (u64 word = 0; piece && word < PIECE_WORDS && first + word < row_words; word++) {
			if (row[first + word])
				__sync_fetch_and_add(&piece[word], row[first + word]);
			row[first + word] = 0;
		}
	}
	return 0;
}

/* Before the owner changes, since all cgroups beyond the table use one row. */
INLINE void spill_owner(const struct cpu_state *state)
{
	if (state->position == state->spill_position)
		spill(state->owner, state->position);
}

/* Starts on a shared map that user space has emptied. */
INLINE void turn_to_shared(struct cpu_state *state, u64 side)
{
	filled[side ^ 1].pieces = 0;
	filled[side ^ 1].has_woken = 0;
	state->shared_side = side;
}

/* The same with a table. The lowest bit of `sides` is the table's, and the next the shared map's. */
INLINE void turn_to(struct cpu_state *state, u64 sides)
{
	turn_to_shared(state, sides >> 1 & 1);
	state->side = sides & 1;
	state->generation++;
	state->earlier_owner = 0;
	state->position = position_of(state, HEADER_ROW);
	state->spill_position = position_of(state, SPILL_ROW);
	add_to_index(IDLE, position_of(state, IDLE_ROW));
}
