#include "share/base/find_program.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"

#include <limits.h>
#include <string.h>
#include <sys/stat.h>

enum { MAX_LINKS = 40 };

/* Whoever can replace any symlink on the way chooses the program. */
static bool run_can_redirect(const struct program_search *search, const char *path, int *links_left)
{
    AUTO_FREE char *parent = path_parent(path);
    if (strcmp(parent, path) == 0)
        return false;
    if (run_can_redirect(search, parent, links_left))
        return true;

    char text[PATH_MAX];
    ssize_t length = readlink(path, text, sizeof text - 1);
    if (length < 0)
        return false;
    text[length] = '\0';
    AUTO_FREE char *folder = io_real_path(parent);
    AUTO_FREE char *link = path_join(folder, path_name(path));
    AUTO_FREE char *next = path_clean(folder, text);
    return --*links_left < 0 || search->run_can_write(link, search->data) ||
           run_can_redirect(search, next, links_left);
}

static bool examine(const struct program_search *search, const char *relative,
                    struct found_program *program)
{
    struct stat info;
    if (relative[0] != '/' && !search->cwd)
        return false;
    AUTO_FREE char *path = path_clean(search->cwd ?: "/", relative);
    if (stat(path, &info) < 0 || !S_ISREG(info.st_mode) || access(path, X_OK) < 0)
        return false;
    int links_left = MAX_LINKS;
    program->real = io_real_path(path);
    program->writable =
        search->run_can_write && (search->run_can_write(program->real, search->data) ||
                                  run_can_redirect(search, path, &links_left));
    program->path = TAKE(path);
    return true;
}

static void search_folders(const struct program_search *search, const char *name,
                           struct found_program *program)
{
    AUTO_FREE char *folders = string_copy(search->folders ?: getenv("PATH") ?: "/usr/bin:/bin");
    char *rest = folders;
    for (const char *folder; (folder = strsep(&rest, ":"));) {
        /* Where it matters who wrote a program, "." on PATH is never meant. */
        if (folder[0] != '/' && search->run_can_write)
            continue;
        AUTO_FREE char *path = path_join(folder[0] ? folder : ".", name);
        AUTO_PROGRAM struct found_program found = { 0 };
        if (!examine(search, path, &found) || (program->path && found.writable))
            continue;
        struct found_program worse = *program;
        *program = found;
        found = worse;
        if (!program->writable)
            return;
    }
}

int find_program(const struct program_search *search, const char *name,
                 struct found_program *program, struct error *error)
{
    if (strchr(name, '/'))
        examine(search, name, program);
    else
        search_folders(search, name, program);
    return program->path ? 0 : error_message(error, ENOENT, "there is no program %.200s", name);
}

void program_release(struct found_program *program)
{
    free(program->path);
    free(program->real);
}
