#include "supervisor/system/system_store.h"

#include "share/base/digest.h"
#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/units.h"
#include "share/base/xdg_dirs.h"
#include "supervisor/system/system_pending.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

/* A system's folder is named KEY-NAME, where KEY is the start of a digest of its project's root. */
enum { KEY_LENGTH = 16 };

/* Drafts, and systems that are being deleted. Whoever works on one holds its lock. */
#define TEMPORARY_PREFIX "tmp."

#define LETTERS_AND_DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

int system_check_name(const char *what, const char *name, struct error *error)
{
    size_t length = strspn(name, LETTERS_AND_DIGITS "._-");
    if (strspn(name, LETTERS_AND_DIGITS) && !name[length] && length <= MAX_SYSTEM_NAME)
        return 0;
    return error_message(error, EINVAL,
                         "'%.80s' cannot name a %s: use up to %d letters, digits, dots, dashes and "
                         "underscores, starting with a letter or digit",
                         name, what, MAX_SYSTEM_NAME);
}

char *system_store_folder(void)
{
    AUTO_FREE char *state = xdg_dir_path(XDG_DIR_STATE);
    return path_join(state, "systems");
}

static char *folder_of(const char *project, const char *name)
{
    AUTO_FREE char *store = system_store_folder();
    return string_format("%s/%.*s-%s", store, KEY_LENGTH, sha256_hex(project, strlen(project)).text,
                         name);
}

static void list_store(struct string_list *paths)
{
    AUTO_FREE char *store = system_store_folder();
    AUTO_FREE struct dirent **entries = NULL;
    int count = scandir(store, &entries, NULL, alphasort);
    for (int i = 0; i < count; i++) {
        string_list_give(paths, path_join(store, entries[i]->d_name));
        free(entries[i]);
    }
}

void system_list_folders(const char *project, struct string_list *folders)
{
    AUTO_STRINGS struct string_list paths = { 0 };
    AUTO_FREE char *prefix = project ? folder_of(project, "") : string_copy("");
    list_store(&paths);
    for (size_t i = 0; i < paths.count; i++)
        if (strspn(path_name(paths.items[i]), "0123456789abcdef") == KEY_LENGTH &&
            text_starts(paths.items[i], prefix))
            string_list_add(folders, paths.items[i]);
}

void system_sweep(void)
{
    AUTO_STRINGS struct string_list paths = { 0 };
    AUTO_FREE char *store = system_store_folder();
    struct error ignored;
    /* A new draft is locked before the process that creates it releases the store's lock. */
    AUTO_FD int store_lock = system_state_lock(store, &ignored);
    list_store(&paths);
    fd_close(&store_lock);
    for (size_t i = 0; i < paths.count; i++) {
        if (!text_starts(path_name(paths.items[i]), TEMPORARY_PREFIX))
            continue;
        AUTO_FD int fd = open(paths.items[i], O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
            io_remove_tree(AT_FDCWD, paths.items[i]);
    }
}

static int exists_already(const char *name, struct error *error)
{
    return error_message(error, EEXIST,
                         "this project already has a system named %s; `gatehouse system remove %s` "
                         "removes it",
                         name, name);
}

static int make_draft(struct system_draft *draft, struct error *error)
{
    AUTO_FREE char *store = system_store_folder();
    if (mkdir(store, 0700) < 0 && errno != EEXIST)
        return error_errno(error, errno, "cannot make %s", store);
    AUTO_FD int store_lock = system_state_lock(store, error);
    if (store_lock < 0)
        return store_lock;
    AUTO_FREE char *folder = path_join(store, TEMPORARY_PREFIX "XXXXXX");
    if (!mkdtemp(folder))
        return error_errno(error, errno, "cannot make a folder in %s", store);
    draft->folder = TAKE(folder);
    draft->tree = path_join(draft->folder, "base");
    draft->lock = system_state_lock(draft->folder, error);
    if (draft->lock < 0)
        return draft->lock;
    if (mkdirat(draft->lock, "base", 0755) < 0 || mkdirat(draft->lock, "layers", 0700) < 0 ||
        mkdirat(draft->lock, "pending", 0700) < 0 || mkdirat(draft->lock, "changes", 0700) < 0)
        return error_errno(error, errno, "cannot make a folder in %s", draft->folder);
    return 0;
}

int system_begin_create(const char *name, const char *project, struct system_draft *draft,
                        struct error *error)
{
    AUTO_FREE char *state = NULL;
    int result =
        system_check_name("system", name, error) ?: xdg_dir_make(XDG_DIR_STATE, &state, error);
    if (result < 0)
        return result;
    AUTO_FREE char *folder = folder_of(project, name);
    if (access(folder, F_OK) == 0)
        return exists_already(name, error);
    system_sweep();
    draft->name = string_copy(name);
    draft->project = string_copy(project);
    return make_draft(draft, error);
}

static void sync_store(void)
{
    AUTO_FREE char *store = system_store_folder();
    AUTO_FD int fd = open(store, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0)
        fsync(fd);
}

int system_finish_create(struct system_draft *draft, enum system_base base, const char *description,
                         const struct string_list *policy, struct error *error)
{
    const struct system_state state = {
        .name = draft->name,
        .project = draft->project,
        .base = base,
        .description = (char *)description,
        .policy = policy ? *policy : (struct string_list){ 0 },
        .created_ms = clock_wall_ms(),
    };
    int result = system_state_write(draft->lock, &state, error);
    if (result < 0)
        return result;
    AUTO_FREE char *folder = folder_of(draft->project, draft->name);
    if (syncfs(draft->lock) < 0 ||
        renameat2(AT_FDCWD, draft->folder, AT_FDCWD, folder, RENAME_NOREPLACE) < 0)
        return errno == EEXIST ? exists_already(draft->name, error)
                               : error_errno(error, errno, "cannot save system %s", draft->name);
    sync_store();
    fd_close(&draft->lock);
    free(TAKE(draft->folder));
    return 0;
}

void system_draft_release(struct system_draft *draft)
{
    if (draft->folder) {
        io_remove_tree(AT_FDCWD, draft->folder);
        fd_close(&draft->lock);
    }
    free(draft->folder);
    free(draft->tree);
    free(draft->name);
    free(draft->project);
    *draft = (struct system_draft){ 0 };
}

/* Symlinks in FOLDER are not followed, since a run could point one at another project. */
static char *owner_of(const char *reference, const char *project)
{
    const char *colon = strrchr(reference, ':');
    if (!colon)
        return string_copy(project);
    AUTO_FREE char *written = memory_copy(reference, (size_t)(colon - reference));
    AUTO_FREE char *home = xdg_home();
    return text_starts(written, "~/") || text_equal(written, "~")
               ? path_clean(home, written + 1 + strspn(written + 1, "/"))
               : path_clean(project, written);
}

static const char *name_of(const char *reference)
{
    const char *colon = strrchr(reference, ':');
    return colon ? colon + 1 : reference;
}

/* Says what to do, and names any other project that has a system of that name. */
static int report_missing(const char *reference, const char *project, struct error *error)
{
    const char *name = name_of(reference);
    AUTO_FREE char *owner = owner_of(reference, project);
    if (name != reference)
        return error_message(error, ENOENT,
                             "%s has no system named %s; `gatehouse system list --everywhere` "
                             "shows every project's",
                             owner, name);
    AUTO_STRINGS struct string_list folders = { 0 };
    AUTO_BUFFER struct buffer others = { 0 };
    system_list_folders(NULL, &folders);
    for (size_t i = 0; i < folders.count && !others.length; i++) {
        AUTO_SYSTEM struct system other = { 0 };
        if (text_ends(folders.items[i], name) &&
            system_open_folder(folders.items[i], NULL, &other, error) == 0 &&
            text_equal(other.state.name, name))
            buffer_add_format(&others, ". To use another project's, name it in full: %s",
                              other.reference);
    }
    return error_message(error, ENOENT,
                         "this project has no system named %s; `gatehouse system create %s` makes "
                         "it%s",
                         name, name, buffer_text(&others));
}

int system_locate(const char *reference, const char *project, char **folder, struct error *error)
{
    int result = system_check_name("system", name_of(reference), error);
    if (result < 0)
        return result;
    AUTO_FREE char *owner = owner_of(reference, project);
    AUTO_FREE char *found = folder_of(owner, name_of(reference));
    if (access(found, F_OK) < 0)
        return report_missing(reference, project, error);
    *folder = TAKE(found);
    return 0;
}

int system_open_folder(const char *folder, const char *project, struct system *system,
                       struct error *error)
{
    AUTO_FD int lock = system_state_lock(folder, error);
    int result = lock < 0 ? lock : system_state_read(lock, &system->state, error);
    if (result < 0)
        return result;
    const struct system_state *state = &system->state;
    AUTO_FREE char *home = xdg_home();
    AUTO_FREE char *owner = path_abbreviate(state->project, home);
    system->folder = string_copy(folder);
    system->reference = text_equal(project, state->project)
                            ? string_copy(state->name)
                            : string_format("%s:%s", owner, state->name);
    if (system->state.base == SYSTEM_BASE_IMAGE)
        system->base_tree = path_join(folder, "base");
    return 0;
}

int system_open(const char *reference, const char *project, struct system *system,
                struct error *error)
{
    AUTO_FREE char *folder = NULL;
    return system_locate(reference, project, &folder, error)
               ?: system_open_folder(folder, project, system, error);
}

void system_release(struct system *system)
{
    free(system->folder);
    free(system->reference);
    free(system->base_tree);
    system_state_release(&system->state);
    *system = (struct system){ 0 };
}

int system_remove(const char *folder, struct error *error)
{
    system_sweep();
    AUTO_FD int lock = system_state_lock(folder, error);
    if (lock < 0)
        return lock;
    const char *name = path_name(folder) + KEY_LENGTH + 1;
    AUTO_FREE char *runs = system_pending_live_runs(lock);
    if (runs)
        return error_message(error, EBUSY, "system %s is in use by %s", name, runs);
    struct stat info = { 0 };
    fstat(lock, &info);
    AUTO_FREE char *store = system_store_folder();
    AUTO_FREE char *removed =
        string_format("%s/" TEMPORARY_PREFIX "%llu", store, (unsigned long long)info.st_ino);
    if (rename(folder, removed) < 0)
        return error_errno(error, errno, "cannot remove system %s", name);
    sync_store();
    int result = io_remove_tree(AT_FDCWD, removed);
    return result < 0 ? error_errno(error, result, "cannot delete all of %s", removed) : 0;
}
