#include "supervisor/outside/find_program.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"

#include <string.h>
#include <sys/stat.h>

enum { MAX_LINKS = 40 };

static bool run_can_write(const struct parts *parts, const char *path)
{
    struct request request = { .kind = KIND_WRITE, .op = OP_MODIFY, .target = path };
    struct policy *policy = gate_policy(parts->gate);
    bool allowed = policy_decide(policy, &request).verdict == VERDICT_ALLOW;
    policy_unref(policy);
    return allowed || path_within(path, parts->project->workspace);
}

/* Whoever can replace any symlink on the way chooses the program. */
static bool run_can_redirect(const struct parts *parts, const char *path, int *links_left)
{
    AUTO_FREE char *parent = path_parent(path);
    if (strcmp(parent, path) == 0)
        return false;
    if (run_can_redirect(parts, parent, links_left))
        return true;
    char text[PATH_MAX];
    ssize_t length = readlink(path, text, sizeof text - 1);
    if (length < 0)
        return false;
    text[length] = '\0';
    AUTO_FREE char *folder = io_real_path(parent);
    AUTO_FREE char *link = path_join(folder, path_name(path));
    AUTO_FREE char *next = path_clean(folder, text);
    return --*links_left < 0 || run_can_write(parts, link) ||
           run_can_redirect(parts, next, links_left);
}

static bool examine(const struct parts *parts, const char *path, struct program *program)
{
    struct stat facts;
    if (stat(path, &facts) < 0 || !S_ISREG(facts.st_mode) || access(path, X_OK) < 0)
        return false;
    int links_left = MAX_LINKS;
    program->path = string_copy(path);
    program->real = io_real_path(path);
    program->writable =
        run_can_write(parts, program->real) || run_can_redirect(parts, path, &links_left);
    return true;
}

static void search_path(const struct parts *parts, const char *name, struct program *program)
{
    AUTO_FREE char *folders = string_copy(getenv("PATH") ?: "/usr/bin:/bin");
    char *rest = folders;
    for (const char *folder; (folder = strsep(&rest, ":"));) {
        AUTO_FREE char *path = folder[0] == '/' ? path_clean(folder, name) : NULL;
        AUTO_PROGRAM struct program found = { 0 };
        if (!path || !examine(parts, path, &found) || (program->path && found.writable))
            continue;
        struct program worse = *program;
        *program = found;
        found = worse;
        if (!program->writable)
            return;
    }
}

int program_find(const struct parts *parts, const char *name, const char *cwd,
                 struct program *program, struct error *error)
{
    if (strchr(name, '/')) {
        AUTO_FREE char *path = path_clean(cwd, name);
        examine(parts, path, program);
    } else {
        search_path(parts, name, program);
    }
    return program->path ? 0 : error_message(error, ENOENT, "there is no program %.200s", name);
}

void program_release(struct program *program)
{
    free(program->path);
    free(program->real);
}
