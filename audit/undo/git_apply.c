#include "audit/undo/git_apply.h"

#include "audit/undo/git_refs.h"
#include "audit/undo/restore_steps.h"
#include "audit/undo/run_tool.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/units.h"

#include <inttypes.h>

/* As git does it: PATH.lock is made exclusively, filled, and renamed over PATH. */
struct git_lock {
    const struct step_context *context;
    const char *target;
    char *path; /* while it is held */
    struct file_version version;
};

#define AUTO_GIT_LOCK AUTO(lock_release)

static void lock_release(struct git_lock *lock)
{
    if (lock->path)
        restore_step_remove(
            &(struct step_context){ lock->context->recorder, &(struct error){ "" } }, lock->path);
    free(TAKE(lock->path));
}

/* The new file has the repository's owner, and is as widely readable and writable. */
static int lock_take(struct git_lock *lock, const struct step_context *context,
                     const char *repository, const char *target)
{
    struct file_stat facts = nofollow_stat_path(repository);
    facts.mode = S_IFREG | (facts.mode & DEFFILEMODE);
    facts.modified_ns = record_clock_ns();
    *lock = (struct git_lock){ context, target, .version.facts = facts };
    AUTO_FREE char *path = string_format("%s.lock", target);
    int result = restore_step_create(context, path, &lock->version);
    if (result == 0)
        lock->path = TAKE(path);
    return result;
}

static int lock_commit(struct git_lock *lock, const struct buffer *content)
{
    const struct step_context *context = lock->context;
    AUTO_FD int fd = run_tool_text_file(buffer_text(content), content->length);
    if (fd < 0)
        return error_errno(context->error, fd, "cannot write it");
    /* Removed refs can leave an empty folder of this name. */
    int result = S_ISDIR(nofollow_stat_path(lock->target).mode)
                     ? restore_step_remove(context, lock->target)
                     : 0;
    result = result ?: restore_step_content(context, lock->path, fd)
             ?: restore_step_attributes(context, lock->path, &lock->version)
             ?: restore_step_replace(context, lock->path, lock->target);
    if (result == 0)
        free(TAKE(lock->path));
    return result;
}

static int remove_if_file(const struct step_context *context, const char *path)
{
    return path && S_ISREG(nofollow_stat_path(path).mode) ? restore_step_remove(context, path) : 0;
}

static bool is_due(const struct git_change *change)
{
    return change->step.outcome == OUTCOME_RESTORED && !change->by_files;
}

/* Takes the lock, and makes sure that nobody has moved it since the plan was made. */
static int lock_change(struct git_lock *lock, const struct step_context *context,
                       const struct git_change *change)
{
    int result = lock_take(lock, context, change->repository, change->path);
    if (result < 0)
        return result;
    bool is_index = git_change_is_index(change);
    AUTO_FREE char *now =
        is_index ? git_index_value(change->path) : git_refs_read_loose(change->path);
    if ((now || is_index) && !text_equal(now, change->now))
        return error_message(context->error, EBUSY, RESTORE_EDITED_SINCE);
    return 0;
}

static int add_to_reflog(const struct step_context *context, const struct git_change *change)
{
    AUTO_GIT_LOCK struct git_lock lock = { 0 };
    AUTO_BUFFER struct buffer text = { 0 };
    if (change->reflog)
        git_read_file(change->reflog, &text);
    if (!text.length || !git_is_object_id(change->wanted) || !git_is_object_id(change->now))
        return 0;
    buffer_add_format(&text, "%s %s gatehouse <> %" PRId64 " +0000\tgatehouse undo\n", change->now,
                      change->wanted, clock_wall_ms() / 1000);
    return lock_take(&lock, context, change->repository, change->reflog)
               ?: lock_commit(&lock, &text);
}

static int apply_change(const struct step_context *context, const struct git_change *change)
{
    AUTO_GIT_LOCK struct git_lock lock = { 0 };
    AUTO_BUFFER struct buffer content = { 0 };
    int result = lock_change(&lock, context, change);
    if (result < 0)
        return result;
    if (!change->wanted)
        return remove_if_file(context, change->path) ?: remove_if_file(context, change->reflog);
    if (change->saved)
        git_read_and_close(journal_dir_open_content(context->recorder->journal, change->saved),
                           &content);
    else
        buffer_add_format(&content, "%s\n", change->wanted);
    return lock_commit(&lock, &content) ?: add_to_reflog(context, change);
}

static bool removes_ref(const struct git_change *change, const char *repository)
{
    return is_due(change) && !change->wanted && text_equal(change->repository, repository) &&
           change->name == change->path + strlen(repository) + 1;
}

/* Comes before the loose files are removed, or older packed values would show through. */
static int remove_packed(const struct step_context *context, const struct git_plan *plan,
                         const char *repository)
{
    AUTO_FREE char *path = path_join(repository, "packed-refs");
    AUTO_GIT_LOCK struct git_lock lock = { 0 };
    AUTO_BUFFER struct buffer before = { 0 };
    AUTO_BUFFER struct buffer after = { 0 };
    struct hash_table names = { 0 };
    for (size_t i = 0; i < plan->count; i++) {
        struct git_change *change = &plan->changes[i];
        if (removes_ref(change, repository))
            hash_table_put(&names, change->name, strlen(change->name), change);
    }
    int result = names.count ? lock_take(&lock, context, repository, path) : 0;
    if (lock.path)
        git_read_file(path, &before);
    git_refs_filter_packed(&after, buffer_text(&before), &names);
    hash_table_release(&names, NULL);
    return after.length < before.length ? lock_commit(&lock, &after) : result;
}

void git_apply(struct git_plan *plan, struct recorder *recorder)
{
    struct error error;
    const struct step_context context = { recorder, &error };
    for (size_t i = 0; i < plan->used.count; i++) {
        if (remove_packed(&context, plan, plan->used.items[i]) == 0)
            continue;
        for (size_t j = 0; j < plan->count; j++)
            if (removes_ref(&plan->changes[j], plan->used.items[i]))
                restore_set_outcome(&plan->changes[j].step, OUTCOME_FAILED, error.message);
    }
    /* Removals first, since they can free a name. */
    for (int removing = 1; removing >= 0; removing--)
        for (size_t i = 0; i < plan->count; i++) {
            struct git_change *change = &plan->changes[i];
            if (is_due(change) && (change->wanted == NULL) == removing &&
                apply_change(&context, change) < 0)
                restore_set_outcome(&change->step, OUTCOME_FAILED, error.message);
        }
}
