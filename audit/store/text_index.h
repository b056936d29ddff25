/* text_index.h - a bit-sliced n-gram index over the entries' targets. It is stored for each
 * complete segment of 128 blocks, and says which of the blocks contain each n-gram. A search
 * reads a few pages per segment, where the Bloom filters of block_summary.h cost one per block,
 * and it also works for two or three letters, where those are of little use. False positives are
 * possible; false negatives are not. A segment that is not stored matches everything. Internal
 * to audit/. Call from the thread that is using the connection. */
#pragma once

#include "audit/store/block_summary.h"

enum { SEGMENT_BLOCKS = 128, SEGMENT_SHIFT = BLOCK_SHIFT + 7, MAX_PROBES = 64 };

/* For one n-gram, a bit for each block of a segment. */
struct bit_slice {
    unsigned char bits[SEGMENT_BLOCKS / 8];
};

/* A segment being built in memory. Start with a zeroed one. */
struct text_segment {
    int64_t id;
    struct bit_slice *slices; /* NULL while it is empty */
};

/* All entries must belong to the same segment. */
void text_index_add(struct text_segment *segment, const struct audit_entry *entry);
void text_index_release(struct text_segment *segment);

/* The first block for which the stored segment lacks a bit that this one has, or -1. */
int64_t text_index_compare(struct audit *audit, const struct text_segment *segment);

/* Builds and stores a complete segment, unless it has too few entries to be worth it. */
void text_index_build(struct audit *audit, int64_t id);

/* Removes the segments from first to last that have too few entries left. */
void text_index_drop_sparse(struct audit *audit, int64_t first, int64_t last);

struct text_search {
    uint32_t probes[MAX_PROBES]; /* slices that must have the block, most selective first */
    size_t count;
    size_t width; /* a probe matches if any of this many consecutive slices does */
    int64_t segment;
    struct bit_slice found;
};

struct text_search text_index_search(const char *text);
bool text_index_may_match(struct audit *audit, struct text_search *search, int64_t block);
