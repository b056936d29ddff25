#include "supervisor/broker/calls/tool_files.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/broker/resolve/host_view.h"
#include "supervisor/broker/serve/broker_state.h"
#include "supervisor/sandbox/sandbox.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <linux/openat2.h>

enum { MAX_LINKS = 8 };

/* No agent loads these, so they need no tool call, which an agent without hooks never announces. */
static const char source_files[] = "*.@(h|hh|hpp|hxx|c|cc|cpp|pc|cmake)";

/* Claude Code spells a folder by a descriptor. */
char *tool_files_spell_out(const struct lookup *lookup)
{
    struct lookup from = *lookup;
    lookup_from_descriptor(&from);
    if (*from.path == '/')
        return path_clean("/", from.path);
    AUTO_FD int folder = resolve_open_base(&from);
    AUTO_BUFFER struct buffer name = { 0 };
    if (folder < 0 || sandbox_fs_name(from.fs, folder, &name) < 0 || *name.data != '/')
        return NULL;
    return path_clean(name.data, from.path);
}

/* An edit opens or makes the folders on the way, and writes a sibling such as PATH.tmp.123. */
static bool is_used_for(const char *path, const char *file)
{
    return path_within(file, path) ||
           (text_starts(path, file) && text_starts(path + strlen(file), ".tmp") &&
            !strchr(path + strlen(file), '/'));
}

/* Adds the file's path without the symlinks in its folder, and so on for each link that it is.
 * False if it ends outside the system, where a tool must not be led. */
static bool add_other_names(const struct sandbox_fs *fs, struct string_list *names)
{
    for (int links = 0; links < MAX_LINKS; links++) {
        const char *path = names->items[names->count - 1];
        AUTO_FREE char *parent = path_parent(path);
        AUTO_FD int folder = open_limited(fs->sandbox->root, parent, O_PATH, RESOLVE_IN_ROOT);
        AUTO_BUFFER struct buffer real = { 0 };
        char text[PATH_MAX] = "";
        if (folder < 0 || sandbox_fs_name(fs, folder, &real) < 0)
            return folder == -ENOENT && plan_in_system(fs->plan, path);
        string_list_give(names, path_clean(real.data, path_name(path)));
        if (readlinkat(folder, path_name(path), text, sizeof text - 1) < 0)
            return plan_in_system(fs->plan, names->items[names->count - 1]);
        string_list_give(names, path_clean(real.data, text));
    }
    return false;
}

static bool leads_to(const struct sandbox_fs *fs, const char *asked_for, const char *path)
{
    AUTO_STRINGS struct string_list names = { 0 };
    string_list_add(&names, asked_for);
    if (!add_other_names(fs, &names))
        return false;
    bool found = false;
    for (size_t i = 0; i < names.count; i++) {
        if (host_view_may_load(fs->plan, names.items[i]))
            return false;
        found |= is_used_for(path, names.items[i]);
    }
    return found;
}

/* Claude Code checks an edit against the file before it announces the call, and later looks whether
 * a file that it has read has changed. So a name stays the model's, but not those it leads to. */
bool tool_files_include(struct call *call, const struct lookup *lookup)
{
    AUTO_FREE char *path = tool_files_spell_out(lookup);
    if (!path || !plan_in_system(lookup->fs->plan, path))
        return false;
    AUTO_STRINGS struct string_list asked_for = { 0 };
    steps_add_open_paths(call->deps->steps, &asked_for);
    if (steps_have_named(call->deps->steps, path) || fnmatch(source_files, path, FNM_EXTMATCH) == 0)
        string_list_add(&asked_for, path);
    for (size_t i = 0; i < asked_for.count; i++)
        if (leads_to(lookup->fs, asked_for.items[i], path))
            return true;
    return false;
}
