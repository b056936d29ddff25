#include "audit/write/entry_batch.h"

#include "share/base/text.h"

#include <stddef.h>

static bool is_repeat(const struct entry *a, const struct entry *b)
{
    return a->facts == b->facts && a->pid == b->pid && a->ref == b->ref &&
           a->rule_id == b->rule_id && text_equal(a->target, b->target) &&
           text_equal(a->result, b->result) && text_equal(a->rule, b->rule) &&
           text_equal(a->rule_origin, b->rule_origin) && text_equal(a->extra, b->extra);
}

/* Folding moves an entry back to its first occurrence. For anything but a routine read that must
 * not carry it past a change: create, delete, create is not two creations and then a deletion. */
static int64_t fold(struct batch *batch, uint32_t offset, const struct entry *entry)
{
    struct entry first;
    char *packed = batch->packed.data + offset;
    entry_unpack(packed, &first);
    if (((entry->facts & FACT_NOTABLE) && first.seq < batch->last_change) ||
        !is_repeat(&first, entry))
        return 0;
    first.count += entry->count;
    memcpy(packed + offsetof(struct entry, count), &first.count, sizeof first.count);
    return first.seq;
}

int64_t batch_add(struct batch *batch, const struct entry *entry, bool folds)
{
    if (folds) {
        uint64_t hash = stable_hash(entry->target, strlen(entry->target)) + (uint64_t)entry->pid;
        uint32_t *slot = &batch->slots[hash % BATCH_SLOTS];
        int64_t seq = *slot ? fold(batch, *slot - 1, entry) : 0;
        if (seq)
            return seq;
        *slot = (uint32_t)batch->packed.length + 1;
    }
    if (!(entry->facts & FACT_KIND(KIND_READ)))
        batch->last_change = entry->seq;
    entry_pack(&batch->packed, entry);
    return entry->seq;
}

void batch_clear(struct batch *batch)
{
    buffer_resize(&batch->packed, 0);
    memset(batch->slots, 0, sizeof batch->slots);
    batch->last_request = 0;
}
