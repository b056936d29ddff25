#include "audit/report/effects.h"

#include "audit/report/effect_rows.h"
#include "audit/report/report.h"
#include "audit/undo/compare.h"
#include "audit/undo/step_changes.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

/* Lines are counted for the first so many files of a step. */
enum { MAX_COUNTED = 500 };

/* A connection that has no outcome yet. */
struct open_connection {
    int64_t id;
    int64_t count;
    struct effect_entry *entry;
    struct effect *host;
};

struct effects {
    struct audit *audit;
    const struct audit_run *run;
    struct effects_options options;
    struct effect_reader reader;

    struct effect_entry **entries;
    size_t count;
    size_t first_updated;
    struct hash_table indexes; /* step number -> its entry's index */
    struct effect_entry housekeeping;
    struct audit_prompts prompts;

    int64_t last_step;
    int64_t last_id;
    struct audit_steps arriving; /* during an update, the new steps, */
    size_t arrived;              /* and how many of them have their entries */
    struct buffer open;          /* of struct open_connection */

    struct journal_dir journal;
    struct step_changes changes;
    bool has_followed; /* the journal, since the last update */
};

static void mark_updated(struct effects *effects, size_t index)
{
    if (index < effects->first_updated)
        effects->first_updated = index;
    if (index < effects->count)
        effects->entries[index]->is_listed = false;
}

static void add_entry(struct effects *effects, struct audit_step step)
{
    struct arena *memory = &effects->reader.memory;
    struct effect_entry *entry = arena_new(memory, sizeof *entry);
    const char **texts[] = { &step.tool, &step.summary, &step.intent, &step.subagent };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        *texts[i] = arena_text(memory, *texts[i]);
    entry->shown.step = step;
    if (!(effects->count & (effects->count - 1)))
        effects->entries = memory_resize(effects->entries, effects->count * 2 + 1, sizeof(void *));
    effects->entries[effects->count++] = entry;
    if (step.number)
        hash_table_put(&effects->indexes, &step.number, sizeof step.number,
                       memory_copy(&(size_t){ effects->count - 1 }, sizeof(size_t)));
}

/* Steps get their entries in the history's order, so that step 0's can go between them. */
static void add_steps_before(struct effects *effects, int64_t id)
{
    const struct audit_steps *steps = &effects->arriving;
    for (; effects->arrived < steps->count && steps->items[effects->arrived].id < id;
         effects->arrived++) {
        add_entry(effects, steps->items[effects->arrived]);
        effects->last_step = steps->items[effects->arrived].number;
    }
}

size_t effects_find(const struct effects *effects, int64_t step)
{
    const size_t *index = hash_table_get(&effects->indexes, &step, sizeof step);
    return index ? *index : SIZE_MAX;
}

static int64_t prompt_at(const struct effects *effects, int64_t time_ms)
{
    size_t count = effects->prompts.count;
    while (count && effects->prompts.items[count - 1].started_ms > time_ms)
        count--;
    return count ? effects->prompts.items[count - 1].number : 0;
}

static struct effect_entry *entry_of(struct effects *effects, const struct audit_row *row)
{
    size_t index = effects_find(effects, row->step);
    bool is_routine = effect_row_is_agents_own(row) ||
                      (index == SIZE_MAX && effect_row_is_routine(&effects->reader, row));
    if (is_routine && !effects->options.path)
        return &effects->housekeeping;
    if (index == SIZE_MAX) {
        int64_t prompt = prompt_at(effects, row->time_ms);
        const struct audit_step *last =
            effects->count ? &effects->entries[effects->count - 1]->shown.step : NULL;
        if (!last || last->number || last->prompt != prompt)
            add_entry(effects, (struct audit_step){
                                   .prompt = prompt, .id = row->id, .started_ms = row->time_ms });
        index = effects->count - 1;
    }
    mark_updated(effects, index);
    return effects->entries[index];
}

static int take_outcome(const struct audit_row *row, void *data)
{
    const struct open_connection *connection = data;
    if (!row->result)
        return 0;
    connection->host->count -= report_row_happened(row) ? 0 : connection->count;
    connection->host->bytes_out += row->bytes_out;
    connection->host->bytes_in += row->bytes_in;
    connection->entry->is_listed = false;
    return 1;
}

static int take_row(const struct audit_row *row, void *data)
{
    struct effects *effects = data;
    add_steps_before(effects, row->id);
    if (!row->decision) {
        /* The journal says which steps an undo has taken back. */
        for (size_t i = 0; i < effects->count && text_equal(row->op, "undo"); i++)
            mark_updated(effects, i);
        return 0;
    }
    if (effects->options.path && !path_within(row->target, effects->options.path))
        return 0;
    struct open_connection connection = { row->id, row->count, .entry = entry_of(effects, row) };
    connection.host = effect_row_add(&effects->reader, connection.entry, row);
    if (connection.host && !take_outcome(row, &connection))
        buffer_add(&effects->open, &connection, sizeof connection);
    return 0;
}

static int update_connections(struct effects *effects, struct error *error)
{
    struct open_connection *open = (struct open_connection *)effects->open.data;
    for (size_t count = effects->open.length / sizeof *open, i = count; i-- > 0;) {
        int ended = audit_query_id(effects->audit, open[i].id, take_outcome, &open[i], error);
        if (ended < 0)
            return ended;
        if (!ended)
            continue;
        for (size_t index = effects->count; index-- > 0 && open[i].entry != &effects->housekeeping;)
            if (effects->entries[index] == open[i].entry)
                mark_updated(effects, index);
        open[i] = open[--count];
        buffer_resize(&effects->open, count * sizeof *open);
    }
    return 0;
}

static int update_open_steps(struct effects *effects, struct error *error)
{
    for (size_t i = 0; i < effects->count; i++) {
        struct audit_step *step = &effects->entries[i]->shown.step;
        AUTO_AUDIT_STEPS struct audit_steps fresh = { 0 };
        if (!step->number || step->result != STEP_OPEN)
            continue;
        int result =
            audit_steps_read(effects->audit, effects->run->id, step->number - 1, 1, &fresh, error);
        if (result < 0)
            return result;
        if (fresh.count) {
            step->result = fresh.items->result;
            step->has_status = fresh.items->has_status;
            step->status = fresh.items->status;
            step->ended_ms = fresh.items->ended_ms;
        }
        mark_updated(effects, i);
    }
    return 0;
}

static int read_new_steps(struct effects *effects, struct error *error)
{
    int64_t last = effects->options.last_step;
    audit_steps_release(&effects->arriving);
    effects->arriving = (struct audit_steps){ 0 };
    effects->arrived = 0;
    if (last && effects->last_step >= last)
        return 0;
    return audit_steps_read(effects->audit, effects->run->id, effects->last_step,
                            last ? (size_t)(last - effects->last_step) : 0, &effects->arriving,
                            error);
}

int effects_update(struct effects *effects, struct error *error)
{
    const struct effects_options *options = &effects->options;
    int64_t newest = audit_newest_id(effects->audit, error);
    struct audit_filter filter = {
        .run = effects->run->id,
        .since_ms = options->since_ms,
        .until_ms = options->until_ms,
        .notable = options->no_reads,
        .match = options->path,
        .by_step = options->first_step || options->last_step,
        .first_step = options->first_step ?: 1,
        .last_step = options->last_step ?: INT64_MAX,
        .after_id = effects->last_id,
        .before_id = newest + 1,
    };
    if (newest < 0)
        return (int)newest;
    effects->first_updated = effects->count;
    effects->has_followed = false;
    audit_prompts_release(&effects->prompts);
    effects->prompts = (struct audit_prompts){ 0 };
    int result = update_open_steps(effects, error)
                 ?: update_connections(effects, error)
                 ?: audit_prompts_read(effects->audit, filter.run, 0, 0, &effects->prompts, error)
                 ?: read_new_steps(effects, error)
                 ?: audit_query(effects->audit, &filter, take_row, effects, error);
    add_steps_before(effects, newest + 1);
    effects->last_id = newest;
    return result;
}

int effects_open(struct audit *audit, const struct audit_run *run, struct effects_options options,
                 struct effects **effects, struct error *error)
{
    struct effects *made = *effects = memory_new(sizeof *made);
    made->audit = audit;
    made->run = run;
    made->options = options;
    made->reader.classifier = path_classifier_of(run);
    made->reader.path = options.path;
    made->last_step = options.first_step ? options.first_step - 1 : 0;
    made->journal = (struct journal_dir)JOURNAL_CLOSED;
    return effects_update(made, error);
}

void effects_close(struct effects **pointer)
{
    struct effects *effects = TAKE(*pointer);
    if (!effects)
        return;
    for (size_t i = 0; i < effects->count; i++)
        effect_tally_release(&effects->entries[i]->tally);
    effect_tally_release(&effects->housekeeping.tally);
    free(effects->entries);
    hash_table_release(&effects->indexes, free);
    audit_prompts_release(&effects->prompts);
    audit_steps_release(&effects->arriving);
    buffer_release(&effects->open);
    journal_dir_close(&effects->journal);
    step_changes_release(&effects->changes);
    arena_release(&effects->reader.memory);
    free(effects);
}

/* A journal that is gone or damaged costs only the counts of lines. */
static void follow_journal(struct effects *effects)
{
    struct error ignored;
    if (effects->has_followed)
        return;
    effects->has_followed = true;
    if (effects->journal.log < 0 && journal_dir_open(&effects->journal, effects->run, &ignored) < 0)
        journal_dir_close(&effects->journal);
    else
        step_changes_follow(&effects->changes, &effects->journal, &ignored);
}

static bool read_version(const struct effects *effects, const struct step_version *version,
                         struct buffer *text)
{
    AUTO_FD int fd = step_changes_open(&effects->changes, &effects->journal, version);
    return !version || line_merge_read(fd, text);
}

struct line_counter {
    struct effects *effects;
    uint64_t step;
    size_t counted;
};

/* The history has each file that was opened for writing. The journal knows which of them changed,
 * and by how much. */
static bool count_lines(enum effect_kind kind, struct effect *effect, void *data)
{
    struct line_counter *counter = data;
    struct effects *effects = counter->effects;
    if (kind != EFFECT_CHANGE)
        return true;
    const struct step_change *change =
        step_changes_find(&effects->changes, counter->step, effect->target);
    if (!change || counter->counted++ >= MAX_COUNTED)
        return true;
    if (change->before && step_changes_is_void(&effects->changes, &effects->journal, change))
        return false;
    const struct step_change *origin = step_changes_origin(&effects->changes, change) ?: change;
    if (effect->from && origin == change && !change->before) {
        effect->verb = "added";
        effect->from = NULL;
    }
    AUTO_BUFFER struct buffer old = { 0 };
    AUTO_BUFFER struct buffer new = { 0 };
    if (read_version(effects, origin->before, &old) && read_version(effects, change->after, &new))
        effect->lines = line_merge_count(&old, &new);
    return true;
}

static const struct step_effects *list_entry(struct effects *effects, struct effect_entry *entry)
{
    struct step_effects *shown = &entry->shown;
    const struct audit_prompt *prompt = effects_prompt(effects, shown->step.prompt);
    shown->prompt = prompt ? prompt->text : NULL;
    if (entry->is_listed)
        return shown;
    struct line_counter counter = { effects, (uint64_t)shown->step.number, 0 };
    if (counter.step)
        follow_journal(effects);
    shown->folded[PATH_TEMPORARY] -= entry->transient;
    entry->transient = (int64_t)effect_tally_list(&entry->tally, shown, count_lines, &counter);
    shown->folded[PATH_TEMPORARY] += entry->transient;
    shown->undone = step_changes_undone(&effects->changes, counter.step);
    entry->is_listed = true;
    return shown;
}

int effects_patch(struct effects *effects, int64_t step, const struct effect *change,
                  struct patch *patch, struct error *error)
{
    const struct step_changes *changes = &effects->changes;
    const struct step_change *to = step_changes_find(changes, (uint64_t)step, change->target);
    if (!to)
        return 0;
    const struct step_change *from = step_changes_origin(changes, to) ?: to;
    AUTO_FREE char *old_name = compare_show_path(effects->run, from->path);
    AUTO_FREE char *new_name = compare_show_path(effects->run, to->path);
    AUTO_FD int old = step_changes_open(changes, &effects->journal, from->before);
    AUTO_FD int new = step_changes_open(changes, &effects->journal, to->after);
    return patch_add(
        patch, &(struct patch_side){ old_name, from->before ? from->before->info.mode : 0, old },
        &(struct patch_side){ new_name, to->after ? to->after->info.mode : 0, new }, error);
}

size_t effects_count(const struct effects *effects)
{
    return effects->count;
}

const struct step_effects *effects_at(struct effects *effects, size_t index)
{
    return list_entry(effects, effects->entries[index]);
}

size_t effects_first_updated(const struct effects *effects)
{
    return effects->first_updated;
}

const struct step_effects *effects_housekeeping(struct effects *effects)
{
    return list_entry(effects, &effects->housekeeping);
}

const struct audit_prompts *effects_prompts(const struct effects *effects)
{
    return &effects->prompts;
}

static int by_number(const void *number, const void *prompt)
{
    int64_t a = *(const int64_t *)number, b = ((const struct audit_prompt *)prompt)->number;
    return (a > b) - (a < b);
}

const struct audit_prompt *effects_prompt(const struct effects *effects, int64_t number)
{
    const struct audit_prompts *prompts = &effects->prompts;
    return prompts->count
               ? bsearch(&number, prompts->items, prompts->count, sizeof *prompts->items, by_number)
               : NULL;
}
