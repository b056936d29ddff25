#include "audit/undo/git_check.h"

#include "audit/undo/git_files.h"
#include "audit/undo/git_refs.h"
#include "audit/undo/object_check.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

struct repository_check {
    struct git_plan *plan;
    struct restore *restore;
    const char *repository;
    int64_t started_ns;
    struct object_check *objects;
};

static bool is_planned(const struct repository_check *check, const struct git_change *change)
{
    return change && change->step.outcome == OUTCOME_RESTORED && !change->by_files &&
           text_equal(change->repository, check->repository);
}

static bool stays(const struct git_change *change)
{
    return change && change->step.outcome != OUTCOME_RESTORED;
}

static struct step *file_step(const struct repository_check *check, const char *path)
{
    return restore_step_of(check->restore, compare_find(check->restore->comparison, path));
}

static bool file_goes_back(const struct repository_check *check, const char *path)
{
    const struct step *step = file_step(check, path);
    return step && step->outcome == OUTCOME_RESTORED;
}

/* One walk covers all the refs, unless it fails. */
static void check_changes(const struct repository_check *check)
{
    const struct git_plan *plan = check->plan;
    AUTO_STRINGS struct string_list ids = { 0 };
    for (const struct git_change *change = plan->changes; change < plan->changes + plan->count;
         change++)
        if (is_planned(check, change) && git_is_object_id(change->wanted))
            string_list_add(&ids, change->wanted);
    bool has_all = object_check_has(check->objects, &ids);
    for (size_t i = 0; i < plan->count; i++) {
        struct git_change *change = &plan->changes[i];
        bool has = true;
        if (!is_planned(check, change))
            continue;
        if (change->saved)
            has = object_check_has_index(
                check->objects,
                journal_dir_open_content(check->restore->comparison->journal, change->saved));
        else if (!has_all && git_is_object_id(change->wanted))
            has = object_check_has(check->objects, &(struct string_list){ &change->wanted, 1 });
        if (!has)
            restore_set_outcome(&change->step, OUTCOME_LOST, check->objects->error.message);
    }
}

static bool is_own(const char *repository, const char *path, struct git_path place)
{
    size_t length = strlen(repository);
    return place.folder_length == length || text_starts(path + length, "/worktrees/");
}

/* Whether the undo brings back another content of a file that names the repository's objects. */
static bool restores_names(const struct restore *restore, const char *repository,
                           const struct difference *file, struct git_path place)
{
    bool names_objects = place.part == GIT_PART_REFS || place.part == GIT_PART_PACKED_REFS ||
                         place.part == GIT_PART_INDEX || place.part == GIT_PART_REFLOGS;
    return names_objects && restore_step_of(restore, file)->outcome == OUTCOME_RESTORED &&
           !file->same_content && S_ISREG(file->wanted.facts.mode) &&
           is_own(repository, file->path, place);
}

bool git_check_is_pruned(const struct restore *restore, const char *repository)
{
    const struct comparison *comparison = restore->comparison;
    AUTO_OBJECT_CHECK struct object_check objects = { restore, comparison->run->workspace,
                                                      .repository = repository };
    AUTO_STRINGS struct string_list ids = { 0 };
    size_t end;
    for (size_t i = compare_range(comparison, repository, &end); i < end && !objects.pruned; i++) {
        const struct difference *file = &comparison->items[i];
        struct git_path place = git_path_of(file->path);
        if (!restores_names(restore, repository, file, place))
            continue;
        int fd = version_open(&file->wanted, file->then, comparison->journal);
        if (place.part == GIT_PART_INDEX)
            object_check_has_index(&objects, fd);
        else
            object_check_list_mentioned(fd, &ids);
    }
    return objects.pruned || (!object_check_has(&objects, &ids) && objects.pruned);
}

static void check_files(const struct repository_check *check)
{
    const struct comparison *comparison = check->restore->comparison;
    size_t end;
    for (size_t i = compare_range(comparison, check->repository, &end); i < end; i++) {
        const struct difference *file = &comparison->items[i];
        struct step *step = &check->restore->steps[i];
        struct git_path place = git_path_of(file->path);
        if (!restores_names(check->restore, check->repository, file, place))
            continue;
        int fd = version_open(&file->wanted, file->then, comparison->journal);
        if (place.part == GIT_PART_INDEX ? object_check_has_index(check->objects, fd)
                                         : object_check_has_mentioned(check->objects, fd))
            continue;
        restore_set_outcome(step, place.part == GIT_PART_REFLOGS ? OUTCOME_HELD : OUTCOME_LOST,
                            check->objects->error.message);
        struct git_change *listed = git_plan_find(check->plan, file->path);
        if (listed)
            listed->step.outcome = OUTCOME_SKIPPED;
    }
}

/* What a merge, rebase, cherry-pick or bisect in progress keeps in a git folder. */
static bool is_operation_state(const char *name)
{
    return text_starts(name, "rebase-") || text_starts(name, "sequencer") ||
           (*name >= 'A' && *name <= 'Z' && !text_equal(name, "HEAD"));
}

/* HEAD stays with work that stays on its branch or in its index, and so does an operation in
 * progress. A branch that somebody has checked out is not removed. */
static void check_checkout(const struct repository_check *check, const char *folder)
{
    AUTO_FREE char *head_path = path_join(folder, "HEAD");
    AUTO_FREE char *index_path = path_join(folder, "index");
    AUTO_FREE char *value = git_refs_read_loose(head_path);
    AUTO_FREE char *branch_path = value && text_starts(value, "ref: ")
                                      ? path_join(check->repository, value + strlen("ref: "))
                                      : NULL;
    struct git_change *head = git_plan_find(check->plan, head_path);
    struct git_change *branch = branch_path ? git_plan_find(check->plan, branch_path) : NULL;
    bool work_stays = stays(branch) || stays(git_plan_find(check->plan, index_path));
    if (work_stays && is_planned(check, head))
        restore_set_outcome(&head->step, OUTCOME_KEPT, "it stays with its branch and the index");
    size_t end;
    for (size_t i = compare_range(check->restore->comparison, folder, &end); i < end; i++)
        if ((work_stays || stays(head)) && check->restore->steps[i].outcome == OUTCOME_RESTORED &&
            is_operation_state(check->restore->comparison->items[i].path + strlen(folder) + 1))
            restore_set_outcome(&check->restore->steps[i], OUTCOME_HELD, "it stays with HEAD");
    bool head_stays = !is_planned(check, head) && !file_goes_back(check, head_path);
    if (head_stays && branch && is_planned(check, branch) && !branch->wanted &&
        nofollow_stat_path(head_path).changed_ns >= check->started_ns)
        restore_set_outcome(&branch->step, OUTCOME_KEPT, "it is checked out");
}

/* refs/heads/a and refs/heads/a/b cannot both exist. */
static bool clashes(const struct repository_check *check, const struct git_refs *refs,
                    const char *name)
{
    const struct hash_table *tables[] = { &refs->loose, &refs->packed };
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (struct hash_cursor at = { 0 }; hash_table_next(tables[i], &at);) {
            if (!path_within(at.key, name) && !path_within(name, at.key))
                continue;
            AUTO_FREE char *path = path_join(check->repository, at.key);
            const struct git_change *other = git_plan_find(check->plan, path);
            if (!is_planned(check, other) || other->wanted)
                return true;
        }
    return false;
}

static bool is_locked(const struct repository_check *check, const char *path)
{
    AUTO_FREE char *lock = string_format("%s.lock", path);
    return nofollow_stat_path(lock).mode && !file_goes_back(check, lock);
}

static void check_names(const struct repository_check *check)
{
    AUTO_GIT_REFS struct git_refs refs = { 0 };
    AUTO_FREE char *packed = path_join(check->repository, "packed-refs");
    git_refs_read(&refs, check->repository);
    for (size_t i = 0; i < check->plan->count; i++) {
        struct git_change *change = &check->plan->changes[i];
        if (!is_planned(check, change))
            continue;
        if (is_locked(check, change->path) || (!change->wanted && is_locked(check, packed)))
            restore_set_outcome(&change->step, OUTCOME_KEPT, "another git process has locked it");
        else if (!change->now && text_starts(change->name, "refs/") &&
                 clashes(check, &refs, change->name))
            restore_set_outcome(&change->step, OUTCOME_KEPT, "a newer ref's name is in its way");
    }
}

static char *reflog_path(const struct git_change *change)
{
    return string_format("%.*slogs/%s", (int)(change->name - change->path), change->path,
                         change->name);
}

/* A reflog goes back only with its ref. The stash's is the list of stashes, so it does so even if a
 * `git gc` has rewritten it. */
static void tie_reflogs(const struct repository_check *check)
{
    for (size_t i = 0; i < check->plan->count; i++) {
        const struct git_change *change = &check->plan->changes[i];
        AUTO_FREE char *path = reflog_path(change);
        const struct difference *file = compare_find(check->restore->comparison, path);
        struct step *step = restore_step_of(check->restore, file);
        if (!file || !text_equal(change->repository, check->repository))
            continue;
        if (stays(change) && step->outcome == OUTCOME_RESTORED)
            restore_set_outcome(step, OUTCOME_HELD, "it stays with its ref");
        else if (is_planned(check, change) && text_equal(change->name, "refs/stash") &&
                 file->wanted.source != SOURCE_LOST && !file->unchanged)
            restore_set_outcome(step, OUTCOME_RESTORED, NULL);
    }
}

static void check_repository(const struct repository_check *check)
{
    AUTO_FREE char *worktrees = path_join(check->repository, "worktrees");
    AUTO_STRINGS struct string_list folders = { 0 };
    string_list_add(&folders, check->repository);
    nofollow_children(worktrees, &folders);
    check_changes(check);
    for (size_t i = 0; i < folders.count; i++)
        check_checkout(check, folders.items[i]);
    check_names(check);
    tie_reflogs(check);
    check_files(check);
    for (size_t i = 0; i < check->plan->count; i++) {
        struct git_change *change = &check->plan->changes[i];
        AUTO_FREE char *path = reflog_path(change);
        if (is_planned(check, change) && !file_goes_back(check, path))
            change->reflog = TAKE(path);
    }
}

void git_check_plan(struct git_plan *plan, struct restore *restore)
{
    const struct audit_run *run = restore->comparison->run;
    for (size_t i = 0; i < plan->used.count; i++) {
        const char *repository = plan->used.items[i];
        AUTO_OBJECT_CHECK struct object_check objects = { restore, run->workspace,
                                                          .repository = repository };
        check_repository(&(struct repository_check){ plan, restore, repository,
                                                     run->started_ms * 1000000, &objects });
    }
}
