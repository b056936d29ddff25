#include "audit/undo/git_plan.h"

#include "audit/undo/git_files.h"
#include "audit/undo/git_history.h"
#include "audit/undo/git_record.h"
#include "audit/undo/git_refs.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

#include <fcntl.h>

enum { ABBREVIATED = 7 };

#define USED "somebody else has used the repository"

struct git_planner {
    struct git_plan *plan;
    struct restore *restore;
    const struct comparison *comparison;
    int64_t started_ns;
    struct git_history history;
    bool (*is_pruned)(const struct restore *restore, const char *repository);

    struct string_list staying; /* git folders that stay whole */
};

/* The git folder that has the objects and the shared refs. */
static char *repository_of(const char *folder)
{
    AUTO_FREE char *parent = path_parent(folder);
    bool is_linked = text_equal(path_name(parent), "worktrees") && !text_ends(folder, "/.git");
    return is_linked ? path_parent(parent) : string_copy(folder);
}

static int look_for_use(const char *path, const struct file_stat *info, void *data)
{
    const struct git_planner *planner = data;
    if (S_ISDIR(info->mode))
        return git_path_of(path).part == GIT_PART_OBJECTS;
    if (info->changed_ns < planner->started_ns)
        return 0;
    const struct timeline_node *node = timeline_lookup(&planner->comparison->timeline, path);
    if (!node || node->changed_outside || node->taken_over ||
        node->first_modified_ns >= planner->started_ns)
        return -EBUSY;
    AUTO_FD int pinned = nofollow_pin(path, NULL);
    return end_state_differs(&planner->comparison->ends, node, pinned, info) ? -EBUSY : 0;
}

/* Whether every file in the git folder can go back, and none has been written by anybody else. */
static bool is_untouched(struct git_planner *planner, const char *folder)
{
    const struct comparison *comparison = planner->comparison;
    size_t end;
    for (size_t i = compare_range(comparison, folder, &end); i < end; i++) {
        const struct difference *file = &comparison->items[i];
        bool made_meanwhile = file->then && !S_ISDIR(file->wanted.facts.mode) &&
                              file->then->first_modified_ns >= planner->started_ns;
        if (planner->restore->steps[i].outcome != OUTCOME_RESTORED || file->changed_outside ||
            made_meanwhile)
            return false;
    }
    return nofollow_walk(folder, look_for_use, planner) == 0;
}

static void hold(struct step *step)
{
    if (step->outcome != OUTCOME_SKIPPED)
        restore_set_outcome(step, OUTCOME_HELD, USED);
}

static void hold_all(struct git_planner *planner, const char *folder)
{
    size_t end;
    for (size_t i = compare_range(planner->comparison, folder, &end); i < end; i++)
        hold(&planner->restore->steps[i]);
    string_list_add(&planner->staying, folder);
}

static struct git_change *add_change(struct git_plan *plan, const char *folder, const char *name,
                                     const char *now, const char *wanted)
{
    if (!(plan->count & (plan->count - 1)))
        plan->changes = memory_resize(plan->changes, plan->count * 2 + 1, sizeof *plan->changes);
    struct git_change *change = &plan->changes[plan->count++];
    char *path = path_join(folder, name);
    *change = (struct git_change){
        path,
        path + strlen(folder) + 1,
        repository_of(folder),
        string_copy(now),
        string_copy(wanted),
        .step.outcome = OUTCOME_RESTORED,
    };
    return change;
}

/* Returns whether the run made, replaced or moved the git folder itself. It is then undone as a
 * whole or not at all. */
static bool plan_whole(struct git_planner *planner, const char *folder)
{
    const struct difference *own = compare_find(planner->comparison, folder);
    const struct timeline_entry *entry = timeline_find(&planner->comparison->timeline, folder);
    const char *moved_to = own && own->then && own->then != own->now ? own->then->path : NULL;
    bool is_new = (own && !own->then) || (entry && entry->now && entry->then != entry->now);
    if (!is_new && !moved_to)
        return false;
    if (is_untouched(planner, folder) && (!moved_to || is_untouched(planner, moved_to)))
        return true;
    bool whole = compare_selects(planner->restore->options.paths, folder);
    hold_all(planner, folder);
    if (own)
        hold(restore_step_of(planner->restore, own));
    struct git_change *change = add_change(planner->plan, folder, "", NULL, NULL);
    restore_set_outcome(&change->step, OUTCOME_KEPT,
                        planner->comparison->span.step
                            ? "the step made or moved it, and it has been used since"
                        : whole ? "the run made or moved it, and " USED
                                : "the run made or moved it, so it goes back whole or not at all");
    return true;
}

static void read_wanted(const struct git_planner *planner, const struct difference *file,
                        struct buffer *text)
{
    if (S_ISREG(file->wanted.facts.mode))
        git_read_and_close(version_open(&file->wanted, file->then, planner->comparison->journal),
                           text);
}

/* Lists how the files that are to be restored move the refs. */
static void list_moves_by_files(struct git_planner *planner, const char *folder)
{
    AUTO_GIT_REFS struct git_refs now = { 0 };
    AUTO_GIT_REFS struct git_refs wanted = { 0 };
    git_refs_read(&now, folder);
    git_refs_read(&wanted, folder);
    size_t end, length = strlen(folder);
    for (size_t i = compare_range(planner->comparison, folder, &end); i < end; i++) {
        const struct difference *file = &planner->comparison->items[i];
        struct git_path place = git_path_of(file->path);
        bool is_packed = text_equal(file->path + length, "/packed-refs");
        if (planner->restore->steps[i].outcome != OUTCOME_RESTORED ||
            place.folder_length != length || (place.part != GIT_PART_REFS && !is_packed))
            continue;
        AUTO_BUFFER struct buffer text = { 0 };
        read_wanted(planner, file, &text);
        if (is_packed)
            git_refs_parse_packed(&wanted.packed, buffer_text(&text));
        else
            git_refs_set(&wanted.loose, file->path + length + 1,
                         git_refs_parse_loose(buffer_text(&text)));
    }
    const struct hash_table *tables[] = { &now.loose, &now.packed, &wanted.loose, &wanted.packed };
    struct hash_table seen = { 0 };
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (struct hash_cursor at = { 0 }; hash_table_next(tables[i], &at);) {
            const char *from = git_refs_value(&now, at.key), *to = git_refs_value(&wanted, at.key);
            if (!text_equal(from, to) && !hash_table_put(&seen, at.key, at.key_size, &seen))
                add_change(planner->plan, folder, at.key, from, to)->by_files = true;
        }
    hash_table_release(&seen, NULL);
}

char *git_index_value(const char *path)
{
    struct file_stat info;
    struct buffer digest = { 0 };
    AUTO_FD int pinned = nofollow_pin(path, &info);
    git_record_add_digest(&digest, S_ISREG(info.mode) ? pinned : -1);
    return digest.data;
}

static void plan_moves(struct git_planner *planner, const char *folder, const char *name,
                       const struct git_moves *moves, const char *now)
{
    const struct restore_options *options = &planner->restore->options;
    bool as_left = text_equal(now, moves->last), as_it_was = text_equal(now, moves->first);
    bool dropped_others_work = moves->broken && as_left && !(moves->by->flags & RECORD_BY_UNDO);
    if (moves->broken ? as_it_was && (!dropped_others_work || options->force)
                      : as_it_was || text_equal(moves->first, moves->last))
        return;
    bool conflicts = moves->broken || !as_left;
    /* Any fetch moves these, and they hold nobody's work. */
    if (conflicts && text_starts(name, "refs/remotes/"))
        return;
    bool resumes = conflicts && !options->force && planner->comparison->timeline.keep_edits &&
                   as_left && !text_equal(now, moves->resumed);
    struct git_change *change =
        add_change(planner->plan, folder, name, now, resumes ? moves->resumed : moves->first);
    change->changed_outside = conflicts;
    if (resumes)
        restore_set_outcome(&change->step, OUTCOME_RESTORED, RESTORE_AS_EDITED);
    else if (conflicts && !options->force)
        restore_set_outcome(&change->step, OUTCOME_KEPT,
                            planner->comparison->span.step ? "it has changed since"
                            : as_left                      ? RESTORE_EDITED_MEANWHILE
                                                           : RESTORE_EDITED_SINCE);
    if (!git_change_is_index(change) || !change->wanted || change->step.outcome == OUTCOME_KEPT)
        return;
    const struct journal_record *saved =
        hash_table_get(&planner->history.indexes, change->wanted, strlen(change->wanted));
    change->saved = saved ? saved->value : 0;
    if (!saved)
        restore_set_outcome(&change->step, OUTCOME_LOST, RESTORE_NOT_SAVED);
}

static bool is_wanted(const struct git_planner *planner, const char *path,
                      const struct git_moves *moves)
{
    const struct string_list *paths = planner->restore->options.paths;
    return compare_selects(paths, path) &&
           !compare_leaves_out(planner->comparison->run, paths, path, moves->by);
}

static void plan_refs_and_index(struct git_planner *planner, const char *folder, bool refs_known)
{
    AUTO_GIT_REFS struct git_refs refs = { 0 };
    git_refs_read(&refs, folder);
    for (struct hash_cursor at = { 0 }; hash_table_next(&planner->history.moves, &at);) {
        if (!path_within(at.key, folder) || git_path_of(at.key).folder_length != strlen(folder) ||
            !is_wanted(planner, at.key, at.value) ||
            git_history_is_undescribed(&planner->history, at.key))
            continue;
        const char *name = at.key + strlen(folder) + 1;
        AUTO_FREE char *digest = text_equal(name, "index") ? git_index_value(at.key) : NULL;
        if (text_equal(name, "index"))
            plan_moves(planner, folder, name, at.value, digest);
        else if (refs_known)
            plan_moves(planner, folder, name, at.value, git_refs_value(&refs, name));
    }
}

/* Whether a file in a used repository can be restored like any other file. */
static bool is_restored_alone(const struct git_planner *planner, const struct difference *file,
                              enum git_part part, bool refs_known)
{
    bool is_folder = S_ISDIR(file->wanted.facts.mode) || S_ISDIR(file->disk.mode);
    bool is_missing = file->then && !file->disk.mode;
    if (part == GIT_PART_OTHER)
        return true;
    if (part == GIT_PART_LEFTOVERS || part == GIT_PART_PACKED_REFS)
        return false;
    if (is_folder)
        return is_missing;
    if (part == GIT_PART_REFS || part == GIT_PART_INDEX)
        return git_history_is_undescribed(&planner->history, file->path) &&
               (refs_known || part == GIT_PART_INDEX);
    bool available = file->wanted.source != SOURCE_LOST;
    if (part == GIT_PART_REFLOGS)
        return available && !file->changed_outside && refs_known;
    bool spoilt = file->then && !file->same_content && !file->changed_outside;
    return (is_missing && available) || spoilt;
}

static void plan_used(struct git_planner *planner, const char *folder)
{
    AUTO_FREE char *packed = path_join(folder, "packed-refs");
    bool refs_known = !git_history_is_undescribed(&planner->history, packed);
    size_t first_change = planner->plan->count, end;
    plan_refs_and_index(planner, folder, refs_known);
    bool any_selected = planner->plan->count > first_change;
    size_t first = compare_range(planner->comparison, folder, &end);
    for (size_t i = first; i < end; i++)
        any_selected |= planner->restore->steps[i].outcome == OUTCOME_RESTORED;
    for (size_t i = first; i < end; i++) {
        const struct difference *file = &planner->comparison->items[i];
        struct step *step = &planner->restore->steps[i];
        struct git_path place = git_path_of(file->path);
        if (place.folder_length != strlen(folder))
            continue;
        bool is_object = place.part == GIT_PART_OBJECTS;
        if (!is_restored_alone(planner, file, place.part, refs_known)) {
            planner->plan->objects_stay |= is_object && step->outcome && !file->then;
            hold(step);
        } else if (is_object && any_selected && file->wanted.source != SOURCE_LOST) {
            restore_set_outcome(step, OUTCOME_RESTORED, NULL);
        }
    }
    list_moves_by_files(planner, folder);
    if (!refs_known && any_selected)
        restore_set_outcome(&add_change(planner->plan, folder, "refs", NULL, NULL)->step,
                            OUTCOME_KEPT, USED ", and the journal cannot tell who moved which ref");
}

static void plan_folder(struct git_planner *planner, const char *folder)
{
    for (size_t i = 0; i < planner->staying.count; i++)
        if (path_within(folder, planner->staying.items[i]))
            return;
    if (plan_whole(planner, folder))
        return;
    AUTO_FREE char *repository = repository_of(folder);
    const struct difference *own = compare_find(planner->comparison, folder);
    bool is_gone = !S_ISDIR(nofollow_stat_path(folder).mode) && !(own && own->then);
    if (is_gone) {
        /* Somebody has removed a linked worktree, or moved the repository away. */
        size_t first = planner->plan->count;
        hold_all(planner, folder);
        if (text_equal(repository, folder))
            plan_refs_and_index(planner, folder, true);
        while (first < planner->plan->count)
            restore_set_outcome(&planner->plan->changes[first++].step, OUTCOME_LOST,
                                "its repository is no longer there");
    } else if (!string_list_contains(&planner->plan->used, repository)) {
        list_moves_by_files(planner, folder);
    } else {
        plan_used(planner, folder);
    }
}

static void add_folder(struct hash_table *folders, const char *path)
{
    size_t length = git_path_of(path).folder_length;
    if (length)
        hash_table_put(folders, path, length, folders);
}

static int by_text(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

/* Those with something to undo, each before the ones within it. */
static void list_folders(const struct git_planner *planner, struct string_list *sorted)
{
    struct hash_table folders = { 0 };
    for (size_t i = 0; i < planner->comparison->count; i++)
        if (planner->restore->steps[i].outcome != OUTCOME_SKIPPED &&
            planner->restore->steps[i].outcome != OUTCOME_HELD)
            add_folder(&folders, planner->comparison->items[i].path);
    for (struct hash_cursor at = { 0 }; hash_table_next(&planner->history.moves, &at);)
        if (is_wanted(planner, at.key, at.value))
            add_folder(&folders, at.key);
    for (struct hash_cursor at = { 0 }; hash_table_next(&folders, &at);)
        string_list_add(sorted, at.key);
    hash_table_release(&folders, NULL);
    string_list_sort(sorted);
}

/* Before any outcome is changed. One that is only partly selected is treated as used. */
static void find_used(struct git_planner *planner, const char *folder)
{
    AUTO_FREE char *repository = repository_of(folder);
    if (string_list_contains(&planner->plan->used, repository))
        return;
    /* One that the run deleted or moved brings its own objects back. */
    bool stayed = !compare_find(planner->comparison, repository);
    /* Other steps may need the objects that one step added. */
    bool unused = !(stayed && planner->comparison->span.step) &&
                  compare_selects(planner->restore->options.paths, repository) &&
                  is_untouched(planner, repository);
    if (!unused ||
        (stayed && planner->is_pruned && planner->is_pruned(planner->restore, repository)))
        string_list_give(&planner->plan->used, TAKE(repository));
}

void git_plan_make(struct git_plan *plan, struct restore *restore,
                   bool (*is_pruned)(const struct restore *restore, const char *repository))
{
    const struct comparison *comparison = restore->comparison;
    struct git_planner planner = { plan, restore, comparison,
                                   .started_ns = comparison->run->started_ms * 1000000,
                                   .is_pruned = is_pruned };
    AUTO_STRINGS struct string_list folders = { 0 };
    *plan = (struct git_plan){ 0 };
    git_history_read(&planner.history, comparison->journal, comparison->records, comparison->span);
    list_folders(&planner, &folders);
    for (size_t i = 0; i < folders.count; i++)
        find_used(&planner, folders.items[i]);
    for (size_t i = 0; i < folders.count; i++)
        plan_folder(&planner, folders.items[i]);
    if (plan->count)
        qsort(plan->changes, plan->count, sizeof *plan->changes, by_text);
    git_history_release(&planner.history);

    string_list_release(&planner.staying);
}

struct git_change *git_plan_find(const struct git_plan *plan, const char *path)
{
    return plan->count ? bsearch(&path, plan->changes, plan->count, sizeof *plan->changes, by_text)
                       : NULL;
}

void git_plan_release(struct git_plan *plan)
{
    for (size_t i = 0; i < plan->count; i++) {
        const struct git_change *change = &plan->changes[i];
        char *texts[] = { change->path,   change->repository, change->now,
                          change->wanted, change->reflog,     change->step.reason };
        for (size_t j = 0; j < COUNT_OF(texts); j++)
            free(texts[j]);
    }
    free(plan->changes);
    string_list_release(&plan->used);
    *plan = (struct git_plan){ 0 };
}

bool git_change_is_index(const struct git_change *change)
{
    return text_equal(change->name, "index");
}

char *git_change_title(const struct git_change *change, const struct audit_run *run)
{
    static const char *const kinds[][2] = {
        { "refs/heads/", "branch " }, { "refs/tags/", "tag " }, { "refs/", "refs/" },
        { "refs", "the refs" },       { "index", "the index" }, { "HEAD", "HEAD" },
        { "", "the repository" },
    };
    size_t kind = 0;
    while (!text_starts(change->name, kinds[kind][0]))
        kind++;
    AUTO_FREE char *folder = memory_copy(change->path, (size_t)(change->name - change->path) - 1);
    AUTO_FREE char *own = path_join(run->project ?: run->workspace, ".git");
    AUTO_FREE char *shown = compare_show_path(run, folder);
    bool named = !*change->name || (!text_equal(folder, own) && !text_equal(folder, run->project));
    AUTO_FREE char *title =
        string_format("%s%s%s%s", kinds[kind][1], change->name + strlen(kinds[kind][0]),
                      named ? " in " : "", named ? shown : "");
    return text_safe(title);
}

static char *value_label(const char *value)
{
    static const char branch[] = "ref: refs/heads/";
    if (git_is_object_id(value))
        return memory_copy(value, ABBREVIATED);
    return text_safe(!value ? "" : text_starts(value, branch) ? value + strlen(branch) : value);
}

const char *git_move_word(const struct git_change *change)
{
    return !change->wanted ? "added" : !change->now ? "deleted" : "moved";
}

char *git_move_label(const char *old, const char *new)
{
    AUTO_FREE char *from = value_label(old);
    AUTO_FREE char *to = value_label(new);
    if (old && new)
        return string_format("from %s to %s", from, to);
    return old ? string_format("(was %s)", from) : string_format("at %s", to);
}

void git_change_add_json(struct json_object *object, const char *name, const char *old,
                         const char *new)
{
    json_set_text(object, "ref", name);
    json_set_text(object, "old", old);
    json_set_text(object, "new", new);
}
