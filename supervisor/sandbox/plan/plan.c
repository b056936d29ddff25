#include "supervisor/sandbox/plan/plan.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

#include <fcntl.h>
#include <string.h>

const char *const plan_temporary_folders[] = { "/tmp", "/var/tmp", "/dev/shm", NULL };

const char *plan_temporary_folder(const char *path)
{
    for (const char *const *folder = plan_temporary_folders; *folder; folder++)
        if (path_within(path, *folder))
            return *folder;
    return NULL;
}

/* The length of the longest folder that holds path, or at_least. */
static size_t deepest(const struct string_list *folders, const char *path, size_t at_least)
{
    for (size_t i = 0; i < folders->count; i++)
        if (path_within(path, folders->items[i]) && strlen(folders->items[i]) > at_least)
            at_least = strlen(folders->items[i]);
    return at_least;
}

bool plan_is_scratch(const struct plan *plan, const char *path)
{
    if (plan->isolation == ISOLATION_FLAT)
        return deepest(&plan->private_folders, path, 0) || path_within(path, plan->folder);
    const char *temporary = plan_temporary_folder(path);
    size_t own = deepest(&plan->private_paths, path, temporary ? strlen(temporary) : 0);
    return own && own > deepest(&plan->visible, path, 0);
}

bool plan_is_private(const struct plan *plan, const char *path)
{
    bool flat = plan->isolation == ISOLATION_FLAT;
    return deepest(flat ? &plan->private_folders : &plan->private_paths, path, 0) &&
           plan_is_scratch(plan, path);
}

bool plan_names_runner_cache(const struct plan *plan, const char *entry)
{
    const char *value = strchr(entry, '=');
    return plan->runner_cache && value && !text_starts(entry, "PATH=") &&
           path_within(value + 1, plan->runner_cache);
}

bool plan_in_system(const struct plan *plan, const char *path)
{
    const struct system_plan *system = plan->system;
    size_t kept = system ? deepest(&system->kept, path, 0) : 0;
    return system && (!kept || kept < deepest(&system->trees, path, 0));
}

static bool holds_any(const char *path, const struct string_list *mounted)
{
    for (size_t i = 0; i < mounted->count; i++)
        if (path_within(mounted->items[i], path))
            return true;
    return false;
}

bool plan_pins(const struct plan *plan, const char *path)
{
    return holds_any(path, &plan->visible) || holds_any(path, &plan->private_paths) ||
           holds_any(path, &plan->private_folders) || holds_any(path, &plan->closed) ||
           (plan->system &&
            (holds_any(path, &plan->system->kept) || holds_any(path, &plan->system->trees))) ||
           (plan->overlay && path_within(plan->overlay, path));
}

void plan_add_replacement(struct plan *plan, const char *path, const char *content)
{
    plan->replacements =
        memory_resize(plan->replacements, plan->replacement_count + 1, sizeof *plan->replacements);
    plan->replacements[plan->replacement_count++] =
        (struct replacement){ string_copy(path), string_copy(content) };
}

void plan_remove_folders(const struct plan *plan)
{
    io_remove_tree(AT_FDCWD, plan->folder);
    if (plan->temporary)
        io_remove_tree(AT_FDCWD, plan->temporary);
}

static void free_system(struct system_plan *system)
{
    if (!system)
        return;
    fd_close(&system->host_status);
    free(system->image);
    free(system->workspace);
    free(system->upper);
    free(system->work);
    free(system->host_folders);
    layer_files_release(&system->top);
    string_list_release(&system->layers);
    layer_files_release(&system->defaults);
    string_list_release(&system->trees);
    string_list_release(&system->hidden);
    string_list_release(&system->kept);
    free(system);
}

void plan_release(struct plan *plan)
{
    free_system(plan->system);
    for (size_t i = 0; i < plan->replacement_count; i++) {
        free(plan->replacements[i].path);
        free(plan->replacements[i].content);
    }
    free(plan->replacements);
    struct string_list *lists[] = { &plan->argv,
                                    &plan->environment,
                                    &plan->visible,
                                    &plan->private_paths,
                                    &plan->private_folders,
                                    &plan->readable,
                                    &plan->writable,
                                    &plan->closed,
                                    &plan->masked_objects,
                                    &plan->masked_object_files,
                                    &plan->agent_keys,
                                    &plan->own_links,
                                    &plan->agents_code,
                                    &plan->others_code,
                                    &plan->command_environment,
                                    &plan->host_sources,
                                    &plan->host_targets };
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        string_list_release(lists[i]);
    free(plan->cwd);
    free(plan->folder);
    free(plan->temporary);
    free(plan->own_program);
    free(plan->agent_file);
    free(plan->program);
    free(plan->runner_caches);
    free(plan->runner_cache);
    free(plan->overlay);
    free(plan->trial);
    string_list_release(&plan->trial_folders);
    *plan = (struct plan){ 0 };
}
