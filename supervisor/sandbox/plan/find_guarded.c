#include "supervisor/sandbox/plan/find_guarded.h"

#include "policies/match/decide_path.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/sandbox/plan/mount_plan.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>

enum { MAX_DEPTH = 256, MAX_SHARED = 32, MAX_WORKERS = 7, LISTING_SIZE = 32 << 10 };

struct search_folder {
    int fd;
    struct buffer path;
    unsigned depth;
};

struct guarded_search {
    const struct policy *policy;
    const struct string_list *trees;

    pthread_mutex_t lock; /* for all below */
    pthread_cond_t changed;
    struct search_folder shared[MAX_SHARED]; /* for whichever thread is free */
    size_t shared_count;
    unsigned busy;
    struct string_list *guarded;
    int result;
    struct error *error;
};

/* Nothing can be mounted in a folder that cannot be entered, so that is guarded as a whole. */
static void add_guarded(struct guarded_search *search, int parent, const char *path)
{
    bool closed = parent != AT_FDCWD && faccessat(parent, ".", X_OK, 0) < 0;
    pthread_mutex_lock(&search->lock);
    string_list_give(search->guarded, closed ? path_parent(path) : string_copy(path));
    pthread_mutex_unlock(&search->lock);
}

static void fail(struct guarded_search *search, const char *path, int code)
{
    pthread_mutex_lock(&search->lock);
    if (code == E2BIG)
        search->result = error_message(
            search->error, code, "--reads walled searches at most %d folders deep", MAX_DEPTH);
    else
        search->result = error_errno(search->error, code, "--reads walled cannot search %s", path);
    pthread_mutex_unlock(&search->lock);
}

static bool share(struct guarded_search *search, const struct search_folder *folder)
{
    pthread_mutex_lock(&search->lock);
    bool room = search->shared_count < MAX_SHARED;
    if (room)
        search->shared[search->shared_count++] = *folder;
    pthread_mutex_unlock(&search->lock);
    if (room)
        pthread_cond_signal(&search->changed);
    return room;
}

/* It can neither be entered, nor be opened up by a chmod of the run's. */
static bool stays_closed(int parent, const char *name)
{
    struct stat info;
    return fstatat(parent, name, &info, 0) == 0 && info.st_uid != geteuid() &&
           faccessat(parent, name, X_OK, 0) < 0;
}

static void search_folder(struct guarded_search *search, struct search_folder *folder);

static void enter(struct guarded_search *search, int parent, const char *name, const char *path,
                  unsigned depth)
{
    struct search_folder folder = {
        openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC), .depth = depth
    };
    if (folder.fd >= 0) {
        buffer_add_text(&folder.path, path);
        if (!share(search, &folder))
            search_folder(search, &folder);
    } else if (errno == EACCES) {
        /* A folder that cannot be listed could hold anything. */
        if (!stays_closed(parent, name))
            add_guarded(search, parent, path);
    } else if (errno != ENOENT && errno != ENOTDIR && errno != ELOOP) {
        fail(search, path, errno);
    }
}

/* git names its objects by their hashes, and has many. The run has a /proc of its own. */
static bool is_passed_over(const struct guarded_search *search, const char *path)
{
    return text_ends(path, "/.git/objects") || text_equal(path, "/proc") ||
           string_list_contains(search->trees, path);
}

bool find_guarded_looks_inside(const char *path)
{
    AUTO_FREE char *marker = path_join(path, "pyvenv.cfg");
    return text_starts(path_name(path), ".env") && access(marker, F_OK) == 0;
}

/* Returns whether the entry may be read. */
static bool check_entry(struct guarded_search *search, struct search_folder *folder,
                        const struct dirent64 *entry)
{
    struct buffer *path = &folder->path;
    size_t length = path->length;
    if (length > 1)
        buffer_add_byte(path, '/');
    buffer_add_text(path, entry->d_name);
    bool allowed = policy_allows_read(search->policy, path->data);
    if (!allowed && !(entry->d_type == DT_DIR && find_guarded_looks_inside(path->data)))
        add_guarded(search, folder->fd, path->data);
    else if ((entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN) &&
             !is_passed_over(search, path->data))
        enter(search, folder->fd, entry->d_name, path->data, folder->depth + 1);
    buffer_resize(path, length);
    return allowed;
}

static int check_entries(struct guarded_search *search, struct search_folder *folder)
{
    AUTO_POINTER_LIST(patterns);
    policy_folder_patterns(search->policy, folder->path.data, &patterns);
    AUTO_FREE char *listing = memory_resize(NULL, LISTING_SIZE, 1);
    bool rest_allowed = false;
    ssize_t size;
    while ((size = getdents64(folder->fd, listing, LISTING_SIZE)) > 0)
        for (ssize_t at = 0; at < size;) {
            const struct dirent64 *entry = (const void *)(listing + at);
            at += entry->d_reclen;
            if (entry->d_type == DT_REG && !policy_folder_patterns_match(&patterns, entry->d_name))
                rest_allowed = rest_allowed || check_entry(search, folder, entry);
            else if (entry->d_type != DT_LNK && !text_equal(entry->d_name, ".") &&
                     !text_equal(entry->d_name, ".."))
                check_entry(search, folder, entry);
        }
    return size < 0 && errno != ENOENT ? errno : 0;
}

static void search_folder(struct guarded_search *search, struct search_folder *folder)
{
    int code = folder->depth > MAX_DEPTH ? E2BIG : check_entries(search, folder);
    if (code)
        fail(search, folder->path.data, code);
    close(folder->fd);
    buffer_release(&folder->path);
}

/* The thread counts as busy when it comes here. */
static void *take_shared(void *data)
{
    struct guarded_search *search = data;
    pthread_mutex_lock(&search->lock);
    for (search->busy--; search->busy || search->shared_count;) {
        if (!search->shared_count) {
            pthread_cond_wait(&search->changed, &search->lock);
            continue;
        }
        struct search_folder folder = search->shared[--search->shared_count];
        search->busy++;
        pthread_mutex_unlock(&search->lock);
        search_folder(search, &folder);
        pthread_mutex_lock(&search->lock);
        search->busy--;
    }
    pthread_cond_broadcast(&search->changed);
    pthread_mutex_unlock(&search->lock);
    return NULL;
}

/* Left to itself, the scheduler may queue a new thread behind this one for milliseconds. */
static int start_workers(struct guarded_search *search, pthread_t workers[MAX_WORKERS])
{
    pthread_attr_t attributes;
    cpu_set_t others = { 0 };
    sched_getaffinity(0, sizeof others, &others);
    CPU_CLR(sched_getcpu(), &others);
    pthread_attr_init(&attributes);
    pthread_attr_setaffinity_np(&attributes, sizeof others, &others);
    int count = 0;
    pthread_mutex_lock(&search->lock);
    while (count < MAX_WORKERS && count < CPU_COUNT(&others) &&
           pthread_create(&workers[count], &attributes, take_shared, search) == 0)
        count++;
    search->busy += (unsigned)count;
    pthread_mutex_unlock(&search->lock);
    pthread_attr_destroy(&attributes);
    return count;
}

int find_guarded(const struct policy *policy, const struct string_list *trees,
                 struct string_list *guarded, struct error *error)
{
    struct guarded_search search = { policy,
                                     trees,
                                     PTHREAD_MUTEX_INITIALIZER,
                                     PTHREAD_COND_INITIALIZER,
                                     .busy = 1,
                                     .guarded = guarded,
                                     .error = error };
    pthread_t workers[MAX_WORKERS];
    int count = start_workers(&search, workers);
    for (size_t i = 0; i < trees->count; i++)
        enter(&search, AT_FDCWD, trees->items[i], trees->items[i], 0);
    take_shared(&search);
    while (count)
        pthread_join(workers[--count], NULL);
    string_list_sort(guarded);
    return search.result;
}
