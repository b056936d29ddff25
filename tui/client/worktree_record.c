#include "tui/client/worktree_record.h"

#include "audit/undo/nofollow_fs.h"
#include "share/base/hash_table.h"
#include "share/base/json.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/xdg_dirs.h"
#include "supervisor/known/known_folder.h"

#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stddef.h>
#include <sys/file.h>

#define RECORD_FILE "record"

enum { FORMAT = 1, MAX_NAME = 40, MAX_RECORD_BYTES = 64 << 20 };

static const char *const stages[] = { "waiting",  "merging", "removing", "merged",
                                      "dropping", "dropped", "restoring" };

struct record_field {
    const char *name;
    size_t offset;
};

/* clang-format off */
#define FIELD(name) { #name, offsetof(struct worktree_record, name) }
/* clang-format on */
#define FIELD_OF(record, field) ((void *)((char *)(record) + (field).offset))

/* Every record has the first REQUIRED_TEXTS. */
enum { REQUIRED_TEXTS = 6 };
static const struct record_field texts[] = {
    FIELD(path),     FIELD(git_dir),    FIELD(repository), FIELD(project),
    FIELD(checkout), FIELD(reference),  FIELD(work_id),    FIELD(work_commit),
    FIELD(target),   FIELD(old_commit), FIELD(new_commit), FIELD(fingerprint),
};
static const struct record_field lists[] = { FIELD(copies), FIELD(elsewhere), FIELD(made_branches),
                                             FIELD(removed_branches), FIELD(ignored) };

void worktree_record_release(struct worktree_record *record)
{
    free(record->folder);
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        free(*(char **)FIELD_OF(record, texts[i]));
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        string_list_release(FIELD_OF(record, lists[i]));
    *record = (struct worktree_record){ 0 };
}

/* Resolved, since what examines these folders follows no symlink. */
static char *worktrees_in(enum xdg_dir place)
{
    AUTO_FREE char *parent = xdg_dir_path(place);
    AUTO_FREE char *folder = path_join(parent, "worktrees");
    return io_real_path(folder);
}

char *worktree_record_worktrees(void)
{
    return worktrees_in(XDG_DIR_DATA);
}

char *worktree_record_project_folder(const char *project)
{
    AUTO_FREE char *worktrees = worktree_record_worktrees();
    AUTO_FREE char *plain = worktree_record_plain_name(path_name(project));
    AUTO_FREE char *folder = string_format("%s/%s-%08" PRIx32, worktrees, plain,
                                           (uint32_t)stable_hash(project, strlen(project)));
    return io_real_path(folder);
}

char *worktree_record_plain_name(const char *name)
{
    char *plain = memory_copy(name, strnlen(name, MAX_NAME));
    for (char *at = plain; *at; at++)
        if (!isascii(*at) || (!isalnum((unsigned char)*at) && (at == plain || *at != '-')))
            *at = '_';
    return plain;
}

void worktree_record_list(struct string_list *folders)
{
    AUTO_FREE char *parent = worktrees_in(XDG_DIR_STATE);
    nofollow_children(parent, folders);
}

static bool read_fields(struct json_object *object, struct worktree_record *record)
{
    bool complete = true;
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        char **text = FIELD_OF(record, texts[i]);
        *text = json_get_text(object, texts[i].name);
        complete &= *text || i >= REQUIRED_TEXTS;
    }
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        json_get_strings(object, lists[i].name, FIELD_OF(record, lists[i]));
    record->made_ms = json_get_int(object, "made_ms");
    record->ended_ms = json_get_int(object, "ended_ms");
    record->branches_known = json_get_bool(object, "branches_known");
    record->pushed = json_get_bool(object, "pushed");
    while (record->stage < COUNT_OF(stages) &&
           !text_equal(stages[record->stage], json_get_name(object, "stage")))
        record->stage++;
    return complete && record->stage < COUNT_OF(stages);
}

int worktree_record_load(const char *folder, struct worktree_record *record, struct error *error)
{
    AUTO_FREE char *file = path_join(folder, RECORD_FILE);
    AUTO_BUFFER struct buffer text = { 0 };
    int result = io_read_file(AT_FDCWD, file, MAX_RECORD_BYTES, &text);
    if (result < 0)
        return error_errno(error, result, "cannot read %s", file);
    AUTO_JSON struct json_object *object =
        json_parse_line(buffer_text(&text), strcspn(buffer_text(&text), "\n"));
    if (json_get_int(object, "format") > FORMAT)
        return error_message(error, ENOTSUP, "%s needs a newer gatehouse", file);
    AUTO_WORKTREE_RECORD struct worktree_record loaded = { .folder = string_copy(folder) };
    if (!read_fields(object, &loaded))
        return error_message(error, EBADMSG, "%s is damaged", file);
    struct worktree_record old = *record;
    *record = loaded;
    loaded = old;
    return 0;
}

static int make_folder(struct worktree_record *record, struct error *error)
{
    AUTO_FREE char *state = NULL;
    int result = xdg_dir_make(XDG_DIR_STATE, &state, error);
    if (result < 0)
        return result;
    AUTO_FREE char *parent = worktrees_in(XDG_DIR_STATE);
    record->folder = string_format("%s/%" PRId64 "-%016" PRIx64, parent, record->made_ms,
                                   stable_hash(record->path, strlen(record->path)));
    result = io_make_folders(record->folder, S_IRWXU);
    return result < 0 ? error_errno(error, result, "cannot make %s", record->folder) : 0;
}

int worktree_record_save(struct worktree_record *record, struct error *error)
{
    int result = record->folder ? 0 : make_folder(record, error);
    if (result < 0)
        return result;
    AUTO_JSON struct json_object *object = json_object_new_object();
    json_set_int(object, "format", FORMAT);
    json_set_text(object, "stage", stages[record->stage]);
    json_set_int(object, "made_ms", record->made_ms);
    json_set_int(object, "ended_ms", record->ended_ms);
    json_set_bool(object, "branches_known", record->branches_known);
    json_set_bool(object, "pushed", record->pushed);
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        json_set_text(object, texts[i].name, *(char **)FIELD_OF(record, texts[i]));
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        json_set_strings(object, lists[i].name, FIELD_OF(record, lists[i]));
    AUTO_BUFFER struct buffer line = { 0 };
    json_add_line(&line, object);
    AUTO_FD int folder = open(record->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    result = folder < 0 ? -errno : known_folder_write_raw(folder, RECORD_FILE, line.data);
    return result < 0 ? error_errno(error, result, "cannot write in %s", record->folder) : 0;
}

int worktree_record_lock(const struct worktree_record *record, bool wait)
{
    AUTO_FREE char *file = path_join(record->folder, "lock");
    AUTO_FD int fd = open(file, O_RDONLY | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (fd < 0 || TEMP_FAILURE_RETRY(flock(fd, LOCK_EX | (wait ? 0 : LOCK_NB))) < 0)
        return -errno;
    return fd_take(&fd);
}

static int add_to_fingerprint(const char *path, const struct file_stat *info, void *data)
{
    /* A directory's times change even for a temporary file, so they are left out. */
    bool folder = S_ISDIR(info->mode);
    int64_t parts[] = { (int64_t)stable_hash(path, strlen(path)), info->mode,
                        folder ? 0 : info->size, folder ? 0 : info->modified_ns,
                        folder ? 0 : info->changed_ns };
    *(uint64_t *)data += stable_hash(parts, sizeof parts);
    return 0;
}

/* A submodule's refs and their logs show its commits. `git status` rewrites its index. */
static int add_submodule_refs(const char *path, const struct file_stat *info, void *data)
{
    bool is_ref = strstr(path, "/refs/") || text_equal(path_name(path), "HEAD");
    return is_ref ? add_to_fingerprint(path, info, data) : 0;
}

/* `git status` is unsuitable: it would follow .git files that the run has planted, and miss ignored
 * files. */
char *worktree_record_fingerprint(const struct worktree_record *record)
{
    static const char *const heads[] = { "HEAD", "logs/HEAD" };
    uint64_t sum = 0;
    nofollow_walk(record->path, add_to_fingerprint, &sum);
    for (size_t i = 0; i < COUNT_OF(heads); i++) {
        AUTO_FREE char *path = path_join(record->git_dir, heads[i]);
        struct file_stat info = nofollow_stat_path(path);
        add_to_fingerprint(path, &info, &sum);
    }
    AUTO_FREE char *modules = path_join(record->git_dir, "modules");
    nofollow_walk(modules, add_submodule_refs, &sum);
    return string_format("%016" PRIx64, sum);
}

const char *worktree_record_branch(const struct worktree_record *record)
{
    return record->reference + strlen("refs/heads/");
}

bool worktree_record_is_copy(const struct worktree_record *record, const char *path)
{
    for (size_t i = 0; i < record->copies.count; i++)
        if (path_within(path, record->copies.items[i]))
            return true;
    return false;
}
