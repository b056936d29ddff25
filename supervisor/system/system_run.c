#include "supervisor/system/system_run.h"

#include "share/base/memory.h"

int system_begin_run(struct system *system, bool keep, struct system_run *run, struct error *error)
{
    AUTO_FD int lock = system_state_lock(system->folder, error);
    int result = lock < 0 ? lock : system_state_read(lock, &system->state, error);
    if (result == 0)
        result = system_pending_create(lock, &system->state.stack, keep, &run->pending, error);
    if (result < 0)
        return result;
    layer_stack_add_trees(&system->state.stack, system->folder, &run->lowers);
    run->upper = string_format("%s/layers/%s/tree", system->folder, run->pending.id.text);
    run->work = string_format("%s/layers/%s/work", system->folder, run->pending.id.text);
    run->folder = string_copy(system->folder);
    return 0;
}

void system_name_run(struct system_run *run, int64_t id)
{
    system_pending_set_run(&run->pending, id);
}

char *system_end_run(struct system_run *run)
{
    struct error error;
    AUTO_SYSTEM_STATE struct system_state state = { 0 };
    AUTO_FD int lock = system_state_lock(run->folder, &error);
    int result = lock < 0 ? lock : system_state_read(lock, &state, &error);
    if (result == 0 && run->pending.keep) {
        layer_stack_add(&state.stack,
                        (struct system_layer){ .id = run->pending.id, .run = run->pending.run });
        result = system_state_write(lock, &state, &error);
    }
    if (result < 0)
        return string_copy(error.message);
    system_pending_remove(lock, &run->pending);
    return NULL;
}

void system_run_release(struct system_run *run)
{
    string_list_release(&run->lowers);
    free(run->upper);
    free(run->work);
    free(run->folder);
    system_pending_release(&run->pending);
    *run = (struct system_run){ 0 };
}
