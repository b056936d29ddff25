#include "supervisor/helpers/setup/setup_scan.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

enum { MAX_SETUP_LINKS = 40 };

static void add_record(struct setup_scan *setup, enum setup_record type, const char *path,
                       const void *more, size_t size)
{
    job_add_part(setup->output, &(char){ (char)type }, 1);
    job_add_text(setup->output, path);
    job_add_part(setup->output, more, size);
}

static bool is_new(struct setup_scan *setup, enum setup_record type, const char *path,
                   const char *end)
{
    AUTO_FREE char *key = string_format("%c%s%s", type, path, end);
    return !hash_table_put(&setup->reported, key, strlen(key), setup);
}

struct file_stamp file_stamp_of(const char *path)
{
    struct stat info;
    if (stat(path, &info) < 0)
        return (struct file_stamp){ 0 };
    return (struct file_stamp){ { info.st_dev, info.st_ino, (uint64_t)info.st_size,
                                  (uint64_t)info.st_ctim.tv_sec, (uint64_t)info.st_ctim.tv_nsec } };
}

/* A run may take the rights from a file or folder of the user's, and a later one give them back. */
static bool may_be_hidden_by_run(const char *path)
{
    if (access(path, R_OK) == 0 || errno != EACCES)
        return false;
    AUTO_FREE char *above = string_copy(path);
    struct stat info;
    while (stat(above, &info) < 0) {
        if (path_name(above) <= above + 1)
            return false;
        *strrchr(above, '/') = 0;
    }
    return info.st_uid == geteuid();
}

void setup_watch(struct setup_scan *setup, const char *path)
{
    if (!is_new(setup, RECORD_SCANNED, path, ""))
        return;
    struct file_stamp stamp = file_stamp_of(path);
    add_record(setup, RECORD_SCANNED, path, &stamp, sizeof stamp);
    if (may_be_hidden_by_run(path))
        add_record(setup, RECORD_CLOSED, path, "", 0);
}

static void drop_last_name(struct buffer *path)
{
    if (path->length)
        buffer_resize(path, (size_t)(path_name(path->data) - path->data) - 1);
}

static ssize_t read_link(const struct setup_place *place, const char *path, char target[PATH_MAX])
{
    const struct setup_proposal *proposal = place->proposal;
    if (!proposal || !text_equal(path, proposal->path))
        return readlink(path, target, PATH_MAX);
    snprintf(target, PATH_MAX, "%s", proposal->symlink ? buffer_text(proposal->content) : "");
    return (ssize_t)strlen(target);
}

char *setup_resolve(const struct setup_place *place, const char *path, struct string_list *links,
                    struct string_list *names)
{
    struct buffer done = { 0 };
    AUTO_FREE char *pending = string_copy(path);
    int links_left = MAX_SETUP_LINKS;
    for (const char *rest = pending; *(rest += strspn(rest, "/"));) {
        size_t length = strcspn(rest, "/");
        bool is_dots = length <= 2 && strspn(rest, ".") == length;
        if (is_dots && length == 2)
            drop_last_name(&done);
        if (!is_dots) {
            buffer_add_byte(&done, '/');
            buffer_add(&done, rest, length);
        }
        rest += length;
        if (is_dots || !links_left || path_within(place->home, done.data) ||
            path_within(place->workspace, done.data))
            continue;
        char target[PATH_MAX];
        ssize_t size = read_link(place, done.data, target);
        if (size <= 0)
            continue;
        links_left--;
        string_list_add(links, done.data);
        string_list_give(names, path_clean(done.data, rest + strspn(rest, "/")));
        drop_last_name(&done);
        if (*target == '/')
            buffer_resize(&done, 0);
        char *followed = string_format("%.*s%s", (int)size, target, rest);
        free(pending);
        rest = pending = followed;
    }
    if (!done.length)
        buffer_add_byte(&done, '/');
    return buffer_take(&done);
}

/* Where the path would lead once the proposal has landed. The caller frees the result. */
static char *follow_proposal(const struct setup_place *place, const char *path)
{
    AUTO_STRINGS struct string_list links = { 0 }, names = { 0 };
    return place->proposal ? setup_resolve(place, path, &links, &names) : string_copy(path);
}

char *setup_proposed_in(const struct setup_scan *setup, const char *folder)
{
    const struct setup_proposal *proposal = setup->place->proposal;
    if (!proposal)
        return NULL;
    AUTO_FREE char *real = follow_proposal(setup->place, folder);
    AUTO_FREE char *parent = path_parent(proposal->path);
    return text_equal(real, parent) ? path_join(folder, path_name(proposal->path)) : NULL;
}

static bool is_systems(const struct setup_place *place, const char *path)
{
    static const char *const folders[] = { "/usr", "/bin", "/sbin", "/lib", "/etc",
                                           "/nix", "/dev", "/proc", "/sys" };
    for (size_t i = 0; i < COUNT_OF(folders); i++)
        if (path_within(path, folders[i]))
            return !path_within(path, place->workspace) && !path_within(path, place->home);
    return false;
}

/* Every install rewrites and moves these. */
static bool is_installed_package(const struct setup_place *place, const char *path)
{
    const char *rest = path_within(path, place->workspace) ? path + strlen(place->workspace) : "";
    return strstr(rest, "/node_modules/") || strstr(rest, "/site-packages/");
}

/* end is what follows the path in the rule. */
static void add_guard(struct setup_scan *setup, const struct setup_source *source, const char *path,
                      const char *end)
{
    bool too_wide = *end != '/' && path_within(setup->place->workspace, path);
    if (too_wide || is_systems(setup->place, path) || is_installed_package(setup->place, path) ||
        strlen(path) >= PATH_MAX || !is_new(setup, RECORD_GUARD, path, end))
        return;
    add_record(setup, source->in_project ? RECORD_PROJECTS_FILE : RECORD_USERS_FILE, source->path,
               "", 0);
    add_record(setup, RECORD_GUARD, path, end, strlen(end));
}

static void guard_names(struct setup_scan *setup, const struct setup_source *source,
                        const char *path, const char *end, bool only_if_linked)
{
    AUTO_STRINGS struct string_list links = { 0 }, names = { 0 };
    string_list_give(&names, setup_resolve(setup->place, path, &links, &names));
    for (size_t i = 0; i < names.count && (links.count || !only_if_linked); i++)
        add_guard(setup, source, names.items[i], end);
}

void setup_guard(struct setup_scan *setup, const struct setup_source *source, const char *path)
{
    guard_names(setup, source, path, "", false);
}

void setup_guard_link(struct setup_scan *setup, const char *path)
{
    guard_names(setup, &(struct setup_source){ .path = path, .in_project = true }, path, "", true);
}

void setup_guard_links_in(struct setup_scan *setup, const struct setup_source *source,
                          const char *folder)
{
    setup_guard_link(setup, folder);
    setup_watch(setup, folder);
    AUTO_FREE char *proposed = setup_proposed_in(setup, folder);
    if (proposed)
        setup_guard_link(setup, proposed);
    AUTO_FREE char *real = follow_proposal(setup->place, folder);
    AUTO_DIR DIR *listing = opendir(real);
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        if (entry->d_type != DT_LNK && entry->d_type != DT_UNKNOWN)
            continue;
        AUTO_FREE char *path = path_join(folder, entry->d_name);
        setup_guard_link(setup, path);
        if (source)
            setup_want_read(setup, source, path, GRANT_AS_IS);
    }
}

void setup_guard_matches(struct setup_scan *setup, const struct setup_source *source,
                         const char *folder, const char *pattern)
{
    AUTO_FREE char *end = string_format("/%s/.", pattern);
    guard_names(setup, source, folder, end, false);
}

void setup_want_read(struct setup_scan *setup, const struct setup_source *source, const char *path,
                     enum read_grant grant)
{
    if (source && source->in_project)
        return;
    if (source != setup->reads_from && !source)
        add_record(setup, RECORD_NO_SOURCE, "", "", 0);
    for (const struct setup_source *at = source; source != setup->reads_from && at;
         at = at->named_by)
        add_record(setup, at == source ? RECORD_FIRST_SOURCE : RECORD_NEXT_SOURCE, at->path,
                   at->agent, at->agent ? strlen(at->agent) : 0);
    setup->reads_from = source;
    add_record(setup, RECORD_READ, path, &(char){ (char)grant }, 1);
}

const struct setup_source *setup_read(struct setup_scan *setup, const struct setup_source *like,
                                      struct buffer *text)
{
    /* A dangling link counts too. */
    setup_guard_link(setup, like->path);
    setup_watch(setup, like->path);
    const struct setup_proposal *proposal = setup->place->proposal;
    AUTO_FREE char *real = follow_proposal(setup->place, like->path);
    bool proposed = proposal && text_equal(real, proposal->path);
    struct stat info = { 0 };
    if (!proposed && (stat(real, &info) < 0 || !S_ISREG(info.st_mode) || !info.st_size))
        return NULL;
    const struct setup_source *first = like;
    while (first->named_by)
        first = first->named_by;
    AUTO_FREE char *key =
        string_format("%ju %ju %s", (uintmax_t)info.st_dev, (uintmax_t)info.st_ino, first->path);
    if (hash_table_put(&setup->visited, key, strlen(key), setup))
        return NULL;
    struct setup_source *source = arena_new(&setup->memory, sizeof *source);
    *source = *like;
    source->path = arena_text(&setup->memory, like->path);
    source->in_project |= like->named_by && like->named_by->in_project;

    if (proposed) {
        buffer_add(text, proposal->content->data, proposal->content->length);
        return source;
    }
    AUTO_FD int fd = open(real, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    int result = fd < 0 ? -errno : io_read_all(fd, (size_t)MAX_SETUP_FILE_MB << 20, text);
    if (result == -EFBIG)
        add_record(setup, RECORD_TOO_LARGE, like->path, "", 0);
    if (result >= 0 && setup->on_read)
        setup->on_read(source, text, setup->data);
    return result < 0 ? NULL : source;
}

struct command_scan {
    struct setup_scan *setup;
    const struct setup_source *source;
    enum read_grant grant;
};

static void add_script(struct script_search *search, const char *pattern, enum script_use use)
{
    const struct command_scan *scan = search->data;
    AUTO_FREE char *path = script_pattern_path(pattern);
    struct stat info;
    if (!path)
        return;
    bool is_folder = stat(path, &info) == 0 && S_ISDIR(info.st_mode);
    if (use != SCRIPT_PACKAGE && !is_folder)
        setup_guard(scan->setup, scan->source, path);
    setup_want_read(scan->setup, scan->source, path,
                    use == SCRIPT_SOURCED ? GRANT_START_UP : scan->grant);
}

void setup_add_command(struct setup_scan *setup, const struct setup_source *source, const char *cwd,
                       const char *code, enum read_grant grant)
{
    struct script_search search = { .home = setup->place->home,
                                    .project = cwd,
                                    .cwd = cwd,
                                    .environment = environ,
                                    .found = add_script,
                                    .data = &(struct command_scan){ setup, source, grant } };
    scripts_find(&search, code);
}
