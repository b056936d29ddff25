/* text_index.h - for each full 128 blocks, which of them hold which short stretches of text. It is
 * stored by stretch, so a search reads a few pages where the blocks' own filters take one each, and
 * it is exact for two or three letters, where those are of little use. It may claim what its
 * entries lack, never the reverse, and what is not stored claims everything. For audit/ alone. */
#pragma once

#include "audit/store/block_summary.h"

enum { SHELF_BLOCKS = 128, SHELF_SHIFT = BLOCK_SHIFT + 7, MAX_PROBES = 64 };

/* A bit for each block of a shelf. */
struct slice {
    unsigned char bits[SHELF_BLOCKS / 8];
};

/* One in the making. Zero it. */
struct shelf {
    int64_t id;
    struct slice *slices; /* NULL while it is empty */
};

/* All entries must be of one shelf. */
void shelf_add(struct shelf *shelf, const struct entry *entry);
void shelf_release(struct shelf *shelf);

/* The first block of which the stored shelf lacks something that this one has, or -1. */
int64_t shelf_compare(struct audit *audit, const struct shelf *shelf);

/* Stores a shelf that can get no more entries, unless it has too few to be worth it. */
void shelf_seal(struct audit *audit, int64_t id);

/* Removes those from first to last that have too few entries left. */
void shelf_drop_sparse(struct audit *audit, int64_t first, int64_t last);

struct shelf_search {
    uint32_t probes[MAX_PROBES]; /* slices that a block must be in, the most telling first */
    size_t count;
    size_t width; /* any of so many slices from a probe on will do */
    int64_t shelf;
    struct slice found;
};

struct shelf_search shelf_search_for(const char *text);
bool shelf_may_hold(struct audit *audit, struct shelf_search *search, int64_t block);
