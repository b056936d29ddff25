#include "audit/write/entry_batch.h"

#include "share/base/memory.h"
#include "share/base/text.h"

#include <stddef.h>

/* The table then takes 20 MB. Further reads are counted only within a batch, as changes are. */
enum { MAX_READS = 250000, FIRST_READ_SLOTS = 256 };

/* Enough for the files that a step looks at, while a search of the whole project adds little. */
enum { MAX_REREADS_A_STEP = 25 };

/* A routine read that has its entry. */
struct known_read {
    struct read_key key;
    int64_t seq;     /* 0 in an empty slot */
    int64_t step;    /* of that entry */
    uint32_t batch;  /* the last that counts a repeat of it, from 1, */
    uint32_t offset; /* and where in that */
};

/* The key's slot, or the empty one where it belongs. This is on the path of every open, so it is
 * an open-addressed table: one cache miss and no allocation. */
static struct known_read *find_read(const struct entry_batch *batch, const struct read_key *key)
{
    for (size_t at = key->words[0];; at++) {
        struct known_read *read = &batch->reads[at & (batch->read_slots - 1)];
        if (!read->seq || memcmp(&read->key, key, sizeof *key) == 0)
            return read;
    }
}

static void grow_reads(struct entry_batch *batch)
{
    AUTO_FREE struct known_read *old = batch->reads;
    size_t old_slots = batch->read_slots;
    batch->read_slots = old_slots ? 2 * old_slots : FIRST_READ_SLOTS;
    batch->reads = memory_new(batch->read_slots * sizeof *old);
    for (size_t i = 0; i < old_slots; i++)
        if (old[i].seq)
            *find_read(batch, &old[i].key) = old[i];
}

static void add_count(struct entry_batch *batch, size_t offset, int64_t more)
{
    char *field = batch->packed.data + offset + offsetof(struct audit_entry, count);
    int64_t count;
    memcpy(&count, field, sizeof count);
    count += more;
    memcpy(field, &count, sizeof count);
}

static void count_read(struct entry_batch *batch, struct known_read *read,
                       const struct audit_entry *entry)
{
    if (read->batch == batch->taken + 1) {
        add_count(batch, read->offset, entry->count);
        memcpy(batch->packed.data + read->offset + offsetof(struct audit_entry, time_ms),
               &entry->time_ms, sizeof entry->time_ms);
        return;
    }
    read->batch = batch->taken + 1;
    read->offset = (uint32_t)batch->packed.length;
    entry_pack(&batch->packed, &(struct audit_entry){ .flags = ENTRY_REPEAT,
                                                      .time_ms = entry->time_ms,
                                                      .ref = read->seq,
                                                      .count = entry->count,
                                                      .rule_id = entry->rule_id,
                                                      .rule = entry->rule,
                                                      .rule_origin = entry->rule_origin });
}

static bool is_repeat(const struct audit_entry *a, const struct audit_entry *b)
{
    return a->flags == b->flags && a->pid == b->pid && a->ref == b->ref && a->step == b->step &&
           a->rule_id == b->rule_id && text_equal(a->target, b->target) &&
           text_equal(a->result, b->result) && text_equal(a->rule, b->rule) &&
           text_equal(a->rule_origin, b->rule_origin) && text_equal(a->extra, b->extra);
}

/* Counts the entry in an earlier one of this batch if it repeats it, and returns that one's seq, or
 * 0. This moves the entry back in time, so only a routine read may pass a change: create, delete,
 * create must not become two creations and then a deletion. The slots are a direct-mapped cache: a
 * collision costs one extra row and no time, so the hash needs no key. */
static int64_t coalesce(struct entry_batch *batch, const struct audit_entry *entry)
{
    uint64_t hash = stable_hash(entry->target, strlen(entry->target)) + (uint64_t)entry->pid;
    uint32_t *slot = &batch->slots[hash % BATCH_SLOTS];
    if (*slot) {
        struct audit_entry first;
        entry_unpack(batch->packed.data + *slot - 1, &first);
        bool may_move = entry_is_routine(entry->flags) || first.seq >= batch->last_change;
        if (may_move && is_repeat(&first, entry)) {
            add_count(batch, *slot - 1, entry->count);
            return first.seq;
        }
    }
    *slot = (uint32_t)batch->packed.length + 1;
    return 0;
}

/* Whether a read that an earlier step has made gets an entry in this step too. */
static bool admit_reread(struct entry_batch *batch, const struct known_read *read,
                         const struct built_entry *built)
{
    int64_t step = built->entry.step;
    if (!built->for_each_step || read->step == step)
        return false;
    struct step_rereads *rereads = &batch->rereads[step % COUNT_OF(batch->rereads)];
    if (rereads->step != step)
        *rereads = (struct step_rereads){ step, 0 };
    return ++rereads->count <= MAX_REREADS_A_STEP;
}

int64_t entry_batch_add(struct entry_batch *batch, struct built_entry *built)
{
    struct audit_entry *entry = &built->entry;
    bool routine = built->coalesces && entry_is_routine(entry->flags);
    if (routine && batch->read_count >= batch->read_slots / 2)
        grow_reads(batch);
    struct known_read *read = routine ? find_read(batch, &built->read_key) : NULL;
    bool known = read && read->seq;
    if (known && !admit_reread(batch, read, built)) {
        count_read(batch, read, entry);
        return read->seq;
    }
    bool remembered = known || (read && batch->read_count < MAX_READS);
    int64_t earlier = built->coalesces && !remembered ? coalesce(batch, entry) : 0;
    if (earlier)
        return earlier;
    entry->seq = ++batch->seq;
    if (remembered) {
        *read = (struct known_read){ built->read_key, .seq = entry->seq, .step = entry->step };
        batch->read_count += !known;
    }
    if (!(entry->flags & ENTRY_KIND(KIND_READ)))
        batch->last_change = entry->seq;
    entry_pack(&batch->packed, entry);
    return entry->seq;
}

void entry_batch_take(struct entry_batch *batch, struct buffer *packed)
{
    struct buffer empty = *packed;
    *packed = batch->packed;
    batch->packed = empty;
    batch->last_request = 0;
    batch->taken++;
    memset(batch->slots, 0, sizeof batch->slots);
}

void entry_batch_release(struct entry_batch *batch)
{
    buffer_release(&batch->packed);
    free(batch->reads);
}
