#include "supervisor/rules/setup_credentials.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "supervisor/rules/setup_internal.h"

/* A placeholder can be worked out without reading the file, so the rules for reading it are applied
 * here. A symlink in the workspace could lead to another project's file. */
static char *resolve_if_masked(const struct setup *setup, const struct policy *policy,
                               const char *path)
{
    AUTO_STRINGS struct string_list links = { 0 }, names = { 0 };
    AUTO_FREE char *real = setup_resolve(&setup->place, path, &links, &names);
    for (size_t i = 0; i < links.count; i++)
        if (path_within(links.items[i], setup->place.workspace))
            return NULL;
    struct request read = { KIND_READ, OP_READ, .target = real, .maskable = true };
    return policy_decide(policy, &read).masked ? TAKE(real) : NULL;
}

static void add_files(const struct setup *setup, const struct policy *policy, bool in_workspace,
                      struct string_list *paths)
{
    struct scan_record record;
    for (size_t offset = 0; setup_next_record(setup, &offset, &record);) {
        if (record.type != RECORD_CREDENTIALS || *record.path != '/' ||
            path_within(record.path, setup->place.workspace) != in_workspace)
            continue;
        AUTO_FREE char *real = resolve_if_masked(setup, policy, record.path);
        if (real && !string_list_contains(paths, real))
            string_list_add(paths, real);
    }
}

void setup_list_credential_files(const struct setup *setup, const struct policy *policy,
                                 struct string_list *paths)
{
    add_files(setup, policy, false, paths);
    add_files(setup, policy, true, paths);
}
