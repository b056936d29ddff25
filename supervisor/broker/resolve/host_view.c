#include "supervisor/broker/resolve/host_view.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/sandbox/plan/host_programs.h"
#include "supervisor/sandbox/sandbox.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <linux/openat2.h>

/* What a model reads, and no agent loads unless it is written in that language. */
static const struct data_folder {
    const char *pattern;
    const char *language;
} data_folders[] = {
    { "/@(app|srv|go)", NULL },
    { "/var/@(log|www)", NULL },
    { "/usr/@(include|src)", NULL },
    { "/usr/share/@(doc|man)", NULL },
    { "/usr/local/@(include|src|go|cargo|rustup)", NULL },
    { "/etc/os-release", NULL },
    { "/usr/lib/os-release", NULL },
    { "/usr/@(lib|lib64)/python*", "python" },
    { "/usr/local/@(lib|lib64)/python*", "python" },
    { "/usr/local/user", "python" },
    { "/usr/lib/ruby", "ruby" },
    { "/usr/local/bundle", "ruby" },
    { "/var/lib/gems", "ruby" },
};

enum { DATA_FOLDER_DEPTH = 4 };

/* Node and musl's loader look for these in the folders above a program, and the host's programs are
 * mounted below one that commands can write. */
static const char above_programs[] = "/dev/shm/@(node_modules|package.json|etc)";

/* What agents load from the system's folders, besides libraries. The names at the top are those of
 * a project's settings and instructions, and of Node's packages. */
static const char *const loaded_files[] = {
    "/.*",
    "/@(node_modules|package.json|opencode.json|opencode.jsonc)",
    "/@(AGENTS|CLAUDE|GEMINI|QWEN)*.md",
    "/etc/@(ld[.-]*|ssl|pki|npmrc)",
    "/etc/*@(claude|codex|gemini|qwen|copilot|opencode|ampcode)*",
    "/usr/@(lib|lib64)/@(ssl|node|nodejs)",
    "/usr/share/@(ca-certificates|nodejs)",
    "/usr/@(lib|lib64)/gconv",
    "/usr/lib/*/gconv",
};

/* What the C library and the languages' runtimes read in /etc by themselves. */
static const char runtime_settings[] =
    "/etc/@(passwd|group|hosts|host.conf|hostname|resolv.conf|nsswitch.conf|gai.conf|services|"
    "protocols|localtime|timezone|machine-id|shells|gitconfig|mime.types|locale*|terminfo|inputrc|"
    "fonts|python*|*[-_]release|*_version)";

static bool runs_host_program(const struct sandbox_fs *fs, const struct caller *caller)
{
    char program[PATH_MAX] = "";
    return readlinkat(caller->folder, "exe", program, sizeof program - 1) > 0 &&
           host_programs_origin(fs->plan, program);
}

static bool is_for_loader(const char *path)
{
    const char *name = path_name(path);
    return text_ends(name, ".so") || strstr(name, ".so.") || text_starts(name, "ld-musl-");
}

/* With `agent-only off` there are no roles. The agent's program may also be its grep, under another
 * name. */
static bool was_started_as_agent(const struct plan *plan, struct process *process)
{
    struct command *command = process_command(process);
    const char *name = command->argv.count ? command->argv.items[0] : "";
    bool agent = text_equal(name, plan->argv.items[0]) || text_equal(name, plan->program);
    command_unref(command);
    return agent;
}

bool host_view_applies(const struct sandbox_fs *fs, const struct caller *caller, const char *path)
{
    const struct plan *plan = fs->plan;
    if (!plan->system)
        return false;
    if (plan->has_agent && process_is_agent(caller->process))
        return true;
    bool has_no_roles = !plan->has_agent && plan->agent_file;
    return (is_for_loader(path) || (has_no_roles && was_started_as_agent(plan, caller->process))) &&
           runs_host_program(fs, caller);
}

static bool holds_program(const struct plan *plan, const char *folder, const char *program)
{
    return program && path_within(host_programs_origin(plan, program) ?: program, folder);
}

static bool is_agents_language(const struct plan *plan, const struct data_folder *data)
{
    return data->language && plan->program && strstr(path_name(plan->program), data->language);
}

/* Agents take settings from the folders above the workspace, and code from those above themselves.
 */
static bool is_plain_data(const struct plan *plan, const struct data_folder *data,
                          const char *folder)
{
    for (size_t i = 0; i < plan->system->kept.count; i++)
        if (path_within(plan->system->kept.items[i], folder))
            return false;
    return !is_agents_language(plan, data) && !holds_program(plan, folder, plan->program) &&
           !holds_program(plan, folder, plan->agent_file);
}

/* The entry for the outermost folder on that path that has one, or NULL. Free *folder. */
static const struct data_folder *find_data_folder(const char *path, char **folder)
{
    const char *end = path;
    for (int depth = 0; depth < DATA_FOLDER_DEPTH && *end; depth++) {
        end = strchrnul(end + 1, '/');
        free(*folder);
        *folder = memory_copy(path, (size_t)(end - path));
        for (size_t i = 0; i < COUNT_OF(data_folders); i++)
            if (fnmatch(data_folders[i].pattern, *folder, FNM_EXTMATCH | FNM_PATHNAME) == 0)
                return &data_folders[i];
    }
    return NULL;
}

static bool lies_in_data(const struct plan *plan, const char *path)
{
    AUTO_FREE char *folder = NULL;
    const struct data_folder *data = find_data_folder(path, &folder);
    return data && is_plain_data(plan, data, folder);
}

/* Agents take a project's settings from the folders above the workspace too. */
static bool lies_beside_workspace(const struct plan *plan, const char *path)
{
    AUTO_FREE char *folder = path_parent(path);
    char *hidden = strstr(folder, "/.");
    if (hidden)
        *hidden = '\0';
    return folder[0] && folder[1] && path_within(plan->system->workspace, folder);
}

bool host_view_may_load(const struct plan *plan, const char *path)
{
    AUTO_FREE char *folder = NULL;
    const struct data_folder *data = find_data_folder(path, &folder);
    for (size_t i = 0; i < COUNT_OF(loaded_files); i++)
        if (fnmatch(loaded_files[i], path, FNM_EXTMATCH | FNM_PATHNAME | FNM_LEADING_DIR) == 0)
            return true;
    return is_for_loader(path) || lies_beside_workspace(plan, path) ||
           (data && is_agents_language(plan, data));
}

bool host_view_is_unrelated_etc_file(const struct plan *plan, const char *path)
{
    return path_within(path, "/etc") && !host_view_may_load(plan, path) &&
           fnmatch(runtime_settings, path, FNM_EXTMATCH | FNM_PATHNAME | FNM_LEADING_DIR) != 0;
}

bool host_view_serves(const struct sandbox_fs *fs, const char *path)
{
    return path[1] && plan_in_system(fs->plan, path) && !lies_in_data(fs->plan, path);
}

/* The walk's path has no symlink in it, so each step can start afresh from the root that it belongs
 * to. A descriptor of the host's is never stepped from: that could lead to the host's /tmp. */
int host_view_step(const struct sandbox_fs *fs, struct resolved *at, const char *name,
                   uint64_t flags)
{
    AUTO_FREE char *path = path_clean(at->path.data, name);
    flags |= O_PATH;
    if (fnmatch(above_programs, path, FNM_EXTMATCH) == 0) {
        at->through_host = true;
        return -ENOENT;
    }
    if (host_view_serves(fs, path)) {
        struct stat info;
        int fd = open_limited(AT_FDCWD, path, flags, RESOLVE_NO_SYMLINKS);
        at->through_host |=
            fd < 0 || *name == '.' || fstat(fd, &info) < 0 || !S_ISDIR(info.st_mode);
        return fd;
    }
    if (host_view_serves(fs, at->path.data))
        return open_limited(fs->sandbox->root, path, flags, RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS);
    return open_limited(at->parent, name, flags, RESOLVE_NO_SYMLINKS);
}

/* A name that is not the host's must not be made or removed in the host's folder. */
static int leave_hosts_folder(const struct sandbox_fs *fs, struct resolved *at)
{
    AUTO_FREE char *folder = path_parent(at->path.data);
    if (at->dots || at->last_error || !host_view_serves(fs, folder))
        return 0;
    fd_close(&at->parent);
    at->parent = open_limited(fs->sandbox->root, folder, O_PATH | O_DIRECTORY,
                              RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS);
    return at->parent < 0 ? at->parent : 0;
}

int host_view_finish(const struct lookup *lookup, struct resolved *at)
{
    if (!lookup->fs->plan->system || at->anonymous)
        return 0;
    const char *origin = host_programs_origin(lookup->fs->plan, at->path.data);
    if (origin) {
        struct buffer path = { 0 };
        buffer_add_text(&path, origin);
        buffer_release(&at->path);
        at->path = path;
        at->on_host = true;
        return 0;
    }
    if (!lookup->host_view || at->parent < 0)
        return 0;
    at->on_host = host_view_serves(lookup->fs, at->path.data);
    at->through_host |= at->on_host;
    return at->on_host ? 0 : leave_hosts_folder(lookup->fs, at);
}
