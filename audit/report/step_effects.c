#include "audit/report/step_effects.h"

#include "share/base/memory.h"
#include "share/base/text.h"

enum { MAX_LISTED = 2000 };

/* The verb of a path that was added and then deleted. */
#define TRANSIENT "transient"

bool step_effects_is_quiet(const struct step_effects *effects)
{
    for (enum effect_kind kind = 0; kind < EFFECT_KINDS; kind++)
        if (effects->lists[kind].count || effects->lists[kind].omitted)
            return false;
    return true;
}

static void add_lines(struct line_counts *sum, struct line_counts more)
{
    sum->known |= more.known;
    sum->added += more.added;
    sum->removed += more.removed;
}

struct line_counts step_effects_lines(const struct step_effects *effects)
{
    struct line_counts sum = { 0 };
    EFFECTS_EACH (change, effects, EFFECT_CHANGE)
        add_lines(&sum, change->lines);
    return sum;
}

static void make_key(struct buffer *key, enum effect_kind kind, const char *verb,
                     const char *target)
{
    buffer_add_byte(key, (char)kind);
    buffer_add_text(key, kind == EFFECT_CHANGE || !verb ? "" : verb);
    buffer_add_byte(key, ' ');
    buffer_add_text(key, target);
}

struct effect *effect_tally_find(const struct effect_tally *tally, enum effect_kind kind,
                                 const char *verb, const char *target)
{
    AUTO_BUFFER struct buffer key = { 0 };
    make_key(&key, kind, verb, target);
    return hash_table_get(&tally->index, key.data, key.length);
}

struct effect *effect_tally_add(struct effect_tally *tally, struct arena *memory,
                                enum effect_kind kind, const struct effect *like)
{
    AUTO_BUFFER struct buffer key = { 0 };
    make_key(&key, kind, like->verb, like->target);
    struct effect *effect = hash_table_get(&tally->index, key.data, key.length);
    if (effect || tally->counts[kind] == MAX_LISTED)
        return effect;
    const char *last_command = tally->last[kind] ? tally->last[kind]->command : NULL;
    effect = arena_new(memory, sizeof *effect);
    *effect = (struct effect){
        .target = arena_text(memory, like->target),
        .verb = kind == EFFECT_CHANGE ? NULL : arena_text(memory, like->verb),
        .command = text_equal(last_command, like->command) ? last_command
                                                           : arena_text(memory, like->command),
        .reason = arena_text(memory, like->reason),
        .step = like->step,
        .id = like->id,
        .time_ms = like->time_ms,
    };
    hash_table_put(&tally->index, key.data, key.length, effect);
    *(tally->last[kind] ? &tally->last[kind]->next : &tally->first[kind]) = effect;
    tally->counts[kind]++;
    return tally->last[kind] = effect;
}

/* Whether nothing was at the path before its first change. */
static bool is_new(const struct effect *change)
{
    return text_equal(change->verb, "added") || text_equal(change->verb, "renamed") ||
           text_equal(change->verb, TRANSIENT);
}

struct effect *effect_tally_change(struct effect_tally *tally, struct arena *memory,
                                   const struct effect *change)
{
    struct effect *net = effect_tally_add(tally, memory, EFFECT_CHANGE, change);
    if (!net)
        return NULL;
    bool was_absent = net->verb ? is_new(net) : is_new(change);
    if (text_equal(change->verb, "deleted")) {
        net->verb = was_absent ? TRANSIENT : "deleted";
        net->from = NULL;
    } else if (was_absent && change->from) {
        /* Editors save by renaming a new file into place, and its first name is of no interest. */
        const struct effect *source = effect_tally_find(tally, EFFECT_CHANGE, NULL, change->from);
        net->from = source && is_new(source) ? source->from : arena_text(memory, change->from);
        net->verb = net->from ? "renamed" : "added";
    } else {
        net->verb = !was_absent ? "modified" : net->from ? "renamed" : "added";
    }
    net->directory = change->directory;
    net->guarded |= change->guarded;
    net->count++;
    add_lines(&net->lines, change->lines);
    return net;
}

static void find_origins(const struct effect_tally *tally, struct hash_table *origins)
{
    for (struct effect *change = tally->first[EFFECT_CHANGE]; change; change = change->next)
        if (change->from)
            hash_table_put(origins, change->from, strlen(change->from), change);
}

size_t effect_tally_list(struct effect_tally *tally, struct step_effects *effects,
                         bool (*keeps)(enum effect_kind kind, struct effect *effect, void *data),
                         void *data)
{
    struct hash_table origins = { 0 };
    size_t transient = 0;
    find_origins(tally, &origins);
    struct effect *copy = tally->copies =
        memory_resize(tally->copies, tally->index.count + 1, sizeof *copy);
    for (enum effect_kind kind = 0; kind < EFFECT_KINDS; kind++) {
        struct effect_list *list = &effects->lists[kind];
        struct effect **link = &list->first;
        list->count = 0;
        for (const struct effect *effect = tally->first[kind]; effect; effect = effect->next) {
            bool came_and_went = text_equal(effect->verb, TRANSIENT);
            bool was_renamed = text_equal(effect->verb, "deleted") &&
                               hash_table_get(&origins, effect->target, strlen(effect->target));
            transient += came_and_went;
            *copy = *effect;
            if (!effect->count || came_and_went || was_renamed ||
                (keeps && !keeps(kind, copy, data)))
                continue;
            *link = copy;
            link = &copy++->next;
            list->count++;
        }
        *link = NULL;
    }
    hash_table_release(&origins, NULL);
    return transient;
}

void effect_tally_release(struct effect_tally *tally)
{
    hash_table_release(&tally->index, NULL);
    free(tally->copies);
    *tally = (struct effect_tally){ 0 };
}

static bool add_to_sum(struct effects_sum *sum, enum effect_kind kind, const struct effect *effect)
{
    if (kind == EFFECT_CHANGE) {
        struct effect gone = *effect;
        struct effect *net = effect_tally_change(&sum->tally, &sum->memory, effect);
        gone.target = TAKE(gone.from);
        gone.verb = "deleted";
        gone.lines = (struct line_counts){ 0 };
        if (gone.target)
            effect_tally_change(&sum->tally, &sum->memory, &gone);
        return net;
    }
    struct effect *total = effect_tally_add(&sum->tally, &sum->memory, kind, effect);
    if (total) {
        total->count += effect->count;
        total->bytes_out += effect->bytes_out;
        total->bytes_in += effect->bytes_in;
    }
    return total;
}

void effects_sum_add(struct effects_sum *sum, const struct step_effects *effects)
{
    struct step_effects *total = &sum->total;
    sum->steps += effects->step.number > 0;
    sum->failed += effects->step.result == STEP_FAILED;
    for (enum effect_kind kind = 0; kind < EFFECT_KINDS; kind++) {
        total->lists[kind].omitted += effects->lists[kind].omitted;
        EFFECTS_EACH (effect, effects, kind)
            total->lists[kind].omitted += !add_to_sum(sum, kind, effect);
    }
    for (enum path_class class = 0; class < PATH_CLASSES; class ++)
        total->folded[class] += effects->folded[class];
    total->other_reads += effects->other_reads;
    total->declined += effects->declined;
}

const struct step_effects *effects_sum_finish(struct effects_sum *sum)
{
    sum->total.folded[PATH_TEMPORARY] +=
        (int64_t)effect_tally_list(&sum->tally, &sum->total, NULL, NULL);
    return &sum->total;
}

void effects_sum_release(struct effects_sum *sum)
{
    effect_tally_release(&sum->tally);
    arena_release(&sum->memory);
    *sum = (struct effects_sum){ 0 };
}
