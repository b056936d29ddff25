#include "audit/undo/path_class.h"

#include "audit/undo/git_files.h"
#include "policies/content/plain_values.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

#include <fcntl.h>

enum { MAX_GITIGNORE_BYTES = 1 << 20 };

static const char *const build_folders[] = { "build", "dist", "out", "target", "coverage", "obj" };

/* Names that mean the same in any folder. */
static const struct {
    const char *name;
    enum path_class class;
} known_names[] = {
    { "node_modules", PATH_PACKAGES },
    { ".venv", PATH_PACKAGES },
    { "site-packages", PATH_PACKAGES },
    { ".pnpm-store", PATH_PACKAGES },
    { ".tox", PATH_PACKAGES },
    { ".nox", PATH_PACKAGES },
    { ".cache", PATH_CACHE },
    { "__pycache__", PATH_CACHE },
    { ".pytest_cache", PATH_CACHE },
    { ".mypy_cache", PATH_CACHE },
    { ".ruff_cache", PATH_CACHE },
    { ".hypothesis", PATH_CACHE },
    { ".eslintcache", PATH_CACHE },
    { ".parcel-cache", PATH_CACHE },
    { ".turbo", PATH_CACHE },
    { "_cacache", PATH_CACHE },
    { ".next", PATH_BUILD },
    { ".nuxt", PATH_BUILD },
    { ".svelte-kit", PATH_BUILD },
};

static const struct {
    const char *name;
    const char *label;
} classes[PATH_CLASSES] = {
    [PATH_PROJECT] = { "project", "in the project" },
    [PATH_OTHER] = { "other", "outside the project" },
    [PATH_GIT] = { "git", "within .git" },
    [PATH_PACKAGES] = { "packages", "in packages" },
    [PATH_BUILD] = { "build", "in build output" },
    [PATH_CACHE] = { "cache", "in caches" },
    [PATH_SYSTEM] = { "system", "in the system" },
    [PATH_TEMPORARY] = { "temporary", "temporary" },
    [PATH_AGENT_STATE] = { "agent_state", "in the agent's own state" },
};

static bool is_name(const char *name, size_t length, const char *wanted)
{
    return strlen(wanted) == length && memcmp(name, wanted, length) == 0;
}

static unsigned build_folder_bit(const char *name, size_t length)
{
    for (size_t i = 0; i < COUNT_OF(build_folders); i++)
        if (is_name(name, length, build_folders[i]))
            return 1U << i;
    return 0;
}

struct path_classifier path_classifier_of(const struct audit_run *run)
{
    struct path_classifier classifier = { run, 0 };
    AUTO_FREE char *path = path_join(run->workspace, ".gitignore");
    AUTO_BUFFER struct buffer text = { 0 };
    struct file_stat info;
    AUTO_FD int pinned = nofollow_pin(path, &info);
    AUTO_FD int fd = S_ISREG(info.mode) ? nofollow_reopen(pinned, O_RDONLY) : -1;
    io_read_all(fd, MAX_GITIGNORE_BYTES, &text);
    const char *line = buffer_text(&text);
    for (line += text_starts(line, "\xef\xbb\xbf") ? 3 : 0; *line; line += strspn(line, "\n")) {
        const char *name = line + (*line == '/');
        size_t length = strcspn(name, "/ \r\n");
        const char *rest = name + length + strspn(name + length, "/ \r");
        if (!*rest || *rest == '\n')
            classifier.ignored |= build_folder_bit(name, length);
        line += strcspn(line, "\n");
    }
    return classifier;
}

enum path_class path_class_of(const struct path_classifier *classifier, const char *path)
{
    const char *workspace = classifier->run->workspace;
    bool inside = path_within(path, workspace);
    enum path_class listed = inside ? PATH_PROJECT : PATH_OTHER;
    /* The folders that the workspace itself lies in say nothing about its files. */
    size_t common = 0;
    for (size_t i = 0; path[i] == workspace[i] && path[i]; i++)
        common = path[i] == '/' ? i : common;
    const char *below = path + (inside ? strlen(workspace) : common);
    if (git_folder_length(path + common))
        return git_is_internal(path) ? PATH_GIT : listed;
    for (const char *name = below; *(name += strspn(name, "/"));) {
        size_t length = strcspn(name, "/");
        for (size_t i = 0; i < COUNT_OF(known_names); i++)
            if (is_name(name, length, known_names[i].name))
                return known_names[i].class;
        if (inside && name <= below + 1 && (classifier->ignored & build_folder_bit(name, length)))
            return PATH_BUILD;
        name += length;
    }
    return listed;
}

enum path_class path_class_of_change(const struct path_classifier *classifier, const char *path,
                                     const struct journal_record *by)
{
    return by && (by->flags & RECORD_AGENT_STATE) ? PATH_AGENT_STATE
                                                  : path_class_of(classifier, path);
}

/* In a new home, as in a container, an agent makes these as it starts. */
static bool makes_usual_parent(const struct audit_run *run, const struct audit_row *row)
{
    return row->request.op == OP_MKDIR && !row->step && row->by == BY_DEFAULT &&
           path_within(row->target, run->home) &&
           value_is_one_of(row->target + strlen(run->home),
                           "/.config /.local /.local/share /.local/state");
}

/* The history does not mark an agent's state as the journal does. Its usual places do, and so does
 * a rule that names the agent's folder, wherever that has been moved. */
static bool is_agent_state(const struct audit_run *run, const struct audit_row *row)
{
    static const char *const folders[] = { "/.claude", "/.local/state/claude", "/.codex",
                                           "/.gemini" };
    static const char *const variables[] = { " $CLAUDE_DIR", " $CODEX_DIR", " $GEMINI_DIR" };
    if (path_within(row->target, run->workspace) && !path_within(run->home, run->workspace))
        return false;
    if (row->sensitive)
        return row->by != BY_PERSON && text_starts(path_name(row->target), ".claude.json");
    if (makes_usual_parent(run, row))
        return true;
    for (size_t i = 0; i < COUNT_OF(variables) && row->rule; i++)
        if (strstr(row->rule, variables[i]))
            return true;
    for (size_t i = 0; i < COUNT_OF(folders) && path_within(row->target, run->home); i++)
        if (record_path_is_skipped(row->target + strlen(run->home), folders[i]))
            return true;
    return false;
}

enum path_class path_class_of_row(const struct path_classifier *classifier,
                                  const struct audit_row *row)
{
    const struct audit_run *run = classifier->run;
    const char *path = row->target;
    bool inside = path_within(path, run->workspace);
    if (row->request.system)
        return PATH_SYSTEM;
    if (is_agent_state(run, row))
        return PATH_AGENT_STATE;
    if (!inside && (path_within(path, "/dev") || path_within(path, "/proc")))
        return PATH_TEMPORARY;
    enum path_class class = path_class_of(classifier, path);
    if (row->request.scratch)
        return class == PATH_CACHE ? PATH_CACHE : PATH_TEMPORARY;
    if (row->by == BY_PERSON || row->by == BY_UNATTENDED)
        return inside ? PATH_PROJECT : PATH_OTHER;
    return class;
}

const char *path_class_name(enum path_class class)
{
    return classes[class].name;
}

const char *path_class_label(enum path_class class)
{
    return classes[class].label;
}
