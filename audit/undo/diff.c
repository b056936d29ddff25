#include "audit/undo/diff.h"

#include "audit/undo/diff_writer.h"
#include "audit/undo/git_files.h"
#include "audit/undo/git_history.h"
#include "audit/undo/run_tool.h"
#include "audit/undo/step_changes.h"
#include "audit/undo/undo.h"
#include "share/base/memory.h"
#include "share/base/text.h"

#include <fcntl.h>
#include <inttypes.h>

static bool is_shown(const struct diff_writer *writer, const char *path,
                     const struct journal_record *by)
{
    return compare_selects(writer->options->paths, path) && diff_writer_shows(writer, path, by);
}

/* Returns whether the path is to be listed, and counts it if it is folded. */
static bool list_or_count(struct diff_writer *writer, const char *path,
                          const struct journal_record *by)
{
    if (is_shown(writer, path, by))
        return true;
    if (compare_selects(writer->options->paths, path))
        writer->diff->folded[path_class_of_change(&writer->classifier, path, by)]++;
    return false;
}

/* If `to` is to be shown as a rename, the difference for its old name; else NULL. */
static const struct difference *origin_of(const struct diff_writer *writer,
                                          const struct comparison *comparison,
                                          const struct difference *to)
{
    const struct timeline_node *node = to->now;
    if (to->then || !node || !node->then_path || S_ISDIR(to->disk.mode) ||
        !text_equal(node->path, to->path) || !is_shown(writer, to->path, to->by))
        return NULL;
    const struct difference *from = compare_find(comparison, node->then_path);
    if (!from || from->disk.mode || !is_shown(writer, from->path, from->by))
        return NULL;
    bool same_type = !((from->wanted.facts.mode ^ to->disk.mode) & S_IFMT);
    return same_type && diff_writer_can_rename(writer, from->path, to->path) ? from : NULL;
}

static bool is_origin(const struct diff_writer *writer, const struct comparison *comparison,
                      const struct difference *from)
{
    const struct difference *to =
        from->then && from->then->path ? compare_find(comparison, from->then->path) : NULL;
    return to && origin_of(writer, comparison, to) == from;
}

static int open_text(const char *text)
{
    return text ? run_tool_text_file(text, strlen(text)) : -1;
}

static int open_present(const char *path)
{
    struct file_stat info;
    AUTO_FD int pinned = nofollow_pin(path, &info);
    AUTO_FREE char *text = S_ISLNK(info.mode) ? nofollow_link_text(pinned) : NULL;
    return S_ISREG(info.mode) ? nofollow_reopen(pinned, O_RDONLY) : open_text(text);
}

static int add_difference(struct diff_writer *writer, const struct comparison *comparison,
                          const struct difference *to, struct error *error)
{
    if (to->unchanged || !list_or_count(writer, to->path, to->by) ||
        is_origin(writer, comparison, to))
        return 0;
    const struct difference *from = origin_of(writer, comparison, to) ?: to;
    const struct file_version *wanted = &from->wanted;
    AUTO_FD int old = -1;
    AUTO_FD int new = -1;
    if (diff_writer_needs_content(writer)) {
        old = S_ISREG(wanted->facts.mode) ? version_open(wanted, from->then, comparison->journal)
                                          : open_text(wanted->link_text);
        new = open_present(to->path);
    }
    struct diff_item item = {
        .old = { from->path, wanted->facts.mode, old },
        .new = { to->path, to->disk.mode, new },
        .same_content = to->same_content,
        .changed_since = to->changed_outside,
        .saved = wanted->source != SOURCE_LOST,
        .by = to->by,
    };
    return diff_writer_add(writer, &item, error);
}

/* The refs that a forced undo would move. */
static void add_refs(struct diff_writer *writer, struct comparison *comparison)
{
    AUTO_RESTORE struct restore restore;
    AUTO_GIT_PLAN struct git_plan plan;
    restore_choose(&restore, comparison, (struct restore_options){ writer->options->paths, true });
    git_plan_make(&plan, &restore, NULL);
    for (const struct git_change *change = plan.changes; change < plan.changes + plan.count;
         change++)
        if (!git_change_is_index(change) && !text_equal(change->now, change->wanted))
            diff_writer_add_ref(writer, change);
}

static int add_since(struct diff_writer *writer, const struct loaded_journal *reading,
                     const struct restore_point *point, struct error *error)
{
    const struct audit_run *run = writer->run;
    AUTO_COMPARISON struct comparison comparison = { 0 };
    compare_with_disk(&comparison, &reading->journal, &reading->records,
                      (struct compare_options){ { point->index, .point_ns = point->time_ns },
                                                run,
                                                .live = text_equal(run->state, "running") });
    int result =
        journal_load_check(reading, run, &comparison, writer->options->paths, false, error);
    for (size_t i = 0; i < comparison.count && result == 0; i++)
        result = add_difference(writer, &comparison, &comparison.items[i], error);
    if (result == 0)
        add_refs(writer, &comparison);
    return result;
}

static struct journal_record record_of(const struct step_change *change)
{
    return (struct journal_record){ .command = change->command,
                                    .step = change->step,
                                    .flags = change->agent_state ? RECORD_AGENT_STATE : 0 };
}

static const struct step_change *step_origin_of(const struct diff_writer *writer,
                                                const struct step_changes *changes,
                                                const struct step_change *to)
{
    const struct step_change *from = step_changes_origin(changes, to);
    struct journal_record by = record_of(to);
    return from && is_shown(writer, from->path, &by) && is_shown(writer, to->path, &by) &&
                   diff_writer_can_rename(writer, from->path, to->path)
               ? from
               : NULL;
}

static int add_step_change(struct diff_writer *writer, const struct step_changes *changes,
                           const struct journal_dir *journal, const struct step_change *to,
                           struct error *error)
{
    struct journal_record by = record_of(to);
    if (step_changes_is_void(changes, journal, to) || !list_or_count(writer, to->path, &by))
        return 0;
    const struct step_change *from = step_origin_of(writer, changes, to) ?: to;
    const struct step_version *before = from->before, *after = to->after;
    AUTO_FD int old = step_changes_open(changes, journal, before);
    AUTO_FD int new = step_changes_open(changes, journal, after);
    struct diff_item item = {
        .old = { from->path, before ? before->info.mode : 0, old },
        .new = { to->path, after ? after->info.mode : 0, new },
        .same_content = step_changes_same(changes, journal, before, after),
        .changed_since = to->mixed || (after && after->edited),
        .saved = !before || !S_ISREG(before->info.mode) || old >= 0,
        .by = &by,
    };
    return diff_writer_add(writer, &item, error);
}

static void add_step_refs(struct diff_writer *writer, const struct loaded_journal *reading)
{
    AUTO_GIT_HISTORY struct git_history history = { 0 };
    AUTO_STRINGS struct string_list paths = { 0 };
    git_history_read(&history, &reading->journal, &reading->records,
                     (struct journal_span){ .step = (uint64_t)writer->options->step });
    for (struct hash_cursor at = { 0 }; hash_table_next(&history.moves, &at);)
        if (compare_selects(writer->options->paths, at.key))
            string_list_add(&paths, at.key);
    string_list_sort(&paths);
    for (size_t i = 0; i < paths.count; i++) {
        char *path = paths.items[i];
        const struct git_moves *moves = hash_table_get(&history.moves, path, strlen(path));
        struct git_change change = { path, path + git_path_of(path).folder_length + 1,
                                     .now = moves->last, .wanted = moves->first };
        if (!git_change_is_index(&change) && !text_equal(change.now, change.wanted))
            diff_writer_add_ref(writer, &change);
    }
}

static int add_step(struct diff_writer *writer, const struct loaded_journal *reading,
                    struct error *error)
{
    uint64_t step = (uint64_t)writer->options->step;
    AUTO_STEP_CHANGES struct step_changes changes = { 0 };
    AUTO_STRINGS struct string_list paths = { 0 };
    struct hash_table origins = { 0 };
    int result = 0;
    step_changes_add(&changes, &reading->records);
    for (const struct step_change *at = step_changes_of(&changes, step); at; at = at->next) {
        string_list_add(&paths, at->path);
        if (step_origin_of(writer, &changes, at))
            hash_table_put(&origins, at->from, strlen(at->from), &origins);
    }
    string_list_sort(&paths);
    for (size_t i = 0; i < paths.count && result == 0; i++)
        if (!hash_table_get(&origins, paths.items[i], strlen(paths.items[i])))
            result = add_step_change(writer, &changes, &reading->journal,
                                     step_changes_find(&changes, step, paths.items[i]), error);
    hash_table_release(&origins, NULL);
    add_step_refs(writer, reading);
    return result;
}

int diff_make(struct audit *audit, const struct audit_run *run, const struct diff_options *options,
              struct diff *diff, struct error *error)
{
    AUTO_READING struct loaded_journal reading = NO_READING;
    struct restore_point point = { 0 };
    *diff = (struct diff){ 0 };
    int result = journal_load_open(&reading, audit, run, error)
                 ?: journal_load_read(&reading, false, error)
                 ?: restore_point_find(audit, run, &reading.records, options->since, &point, error);
    if (result < 0)
        return result;
    struct diff_writer writer = { audit, run, options, diff,
                                  .classifier = path_classifier_of(run) };
    result = options->step ? add_step(&writer, &reading, error)
                           : add_since(&writer, &reading, &point, error);
    AUTO_FREE char *span = options->step ? string_format("in step %" PRId64, options->step)
                                         : string_format("since %s", point.label);
    diff_writer_finish(&writer, span, reading.full_ms, reading.ephemeral);
    return result;
}

void diff_release(struct diff *diff)
{
    for (size_t i = 0; i < diff->count; i++) {
        free(diff->files[i].path);
        free(diff->files[i].from);
    }
    free(diff->files);
    string_list_release(&diff->refs);
    buffer_release(&diff->summary);
    buffer_release(&diff->patch);
    *diff = (struct diff){ 0 };
}
