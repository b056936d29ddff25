#include "supervisor/system/system_run.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/text.h"
#include "supervisor/system/system_commit.h"
#include "supervisor/system/system_upkeep.h"

#include <fcntl.h>

/* A stack is squashed when a run ends, so it is deep here only after a restore or a crash. */
static int lock_flattened(struct system *system, struct error *error)
{
    AUTO_BUFFER struct buffer notes = { 0 };
    int lock = system_lock(system, NULL, &notes, error);
    if (lock >= 0 && layer_stack_depth(&system->state.stack) > MAX_STACK_DEPTH) {
        close(lock);
        system_flatten(system);
        lock = system_lock(system, NULL, &notes, error);
    }
    notice_print_lines(notes.data);
    return lock;
}

int system_begin_run(struct system *system, bool keep, struct system_run *run, struct error *error)
{
    AUTO_FD int lock = lock_flattened(system, error);
    int result =
        lock < 0 ? lock
                 : system_pending_create(lock, &system->state.stack, keep, &run->pending, error);
    if (result < 0)
        return error_prefix(error, result, "system %s", system->reference);
    layer_stack_add_trees(&system->state.stack, system->folder, &run->lowers);
    run->upper = layer_tree_path(system->folder, &run->pending.id);
    run->work = string_format("%s/layers/%s/work", system->folder, run->pending.id.text);
    run->system = (struct system){ .folder = string_copy(system->folder),
                                   .reference = string_copy(system->reference),
                                   .base_tree = string_copy(system->base_tree) };
    return 0;
}

int system_name_run(struct system_run *run, int64_t id, int64_t started_ms, struct error *error)
{
    AUTO_FREE char *path = system_changes_path(run->system.folder, id, started_ms);
    int result = system_pending_set_run(&run->pending, id, started_ms);
    if (result == 0 && run->pending.keep)
        result = io_write_file(AT_FDCWD, path, "", 0, 0600);
    return result < 0
               ? error_errno(error, result, "cannot write to system %s", run->system.reference)
               : 0;
}

char *system_end_run(struct system_run *run, struct launcher *launcher)
{
    struct error error;
    struct buffer notes = { 0 };
    int result = system_commit(&run->system, &run->pending, launcher, &notes, &error);
    if (result < 0 && run->pending.keep) {
        AUTO_FREE char *cause = text_safe(error.message);
        buffer_add_format(&notes, "%s%s; this run's changes are added when %s is next used",
                          notes.length ? "\n" : "", cause, run->system.reference);
    }
    system_pending_release(&run->pending);
    if (result == 0) {
        system_flatten(&run->system);
        system_collect(&run->system);
    }
    return notes.data;
}
