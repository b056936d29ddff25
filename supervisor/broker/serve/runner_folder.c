#include "supervisor/broker/serve/runner_folder.h"

#include "share/base/hash_table.h"
#include "share/base/memory.h"
#include "share/base/path.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#define PACKAGES "/node_modules"

enum { MAX_CHANGED = 100 * 1000 };

struct runner_folder {
    pthread_mutex_t lock;
    _Atomic(char *) path; /* set before `closed` */
    atomic_bool closed;
    atomic_bool has_hidden;
    struct hash_table changed; /* hashes of the folders in or below which none may be chosen */
};

struct runner_folder *runner_folder_new(void)
{
    struct runner_folder runner = { .lock = PTHREAD_MUTEX_INITIALIZER };
    return memory_copy(&runner, sizeof runner);
}

const char *runner_folder_get(struct runner_folder *runner)
{
    return runner->path;
}

/* Node also loads from the node_modules of each folder above. */
static bool is_changed(const struct runner_folder *runner, const char *path, size_t size)
{
    for (size_t end = 0; end <= size; end++) {
        uint64_t key = path[end] == '/' ? keyed_hash(path, end) : 0;
        if (key && hash_table_get(&runner->changed, &key, sizeof key))
            return true;
    }
    return false;
}

void runner_folder_choose(struct runner_folder *runner, const char *file)
{
    size_t size = (size_t)(strstr(file, PACKAGES "/") - file);
    pthread_mutex_lock(&runner->lock);
    if (!runner->closed && !is_changed(runner, file, size)) {
        runner->path = memory_copy(file, size);
        runner->closed = true;
    }
    pthread_mutex_unlock(&runner->lock);
}

void runner_folder_close(struct runner_folder *runner)
{
    runner->closed = true;
}

bool runner_folder_note_hidden(struct runner_folder *runner)
{
    return !atomic_exchange(&runner->has_hidden, true);
}

/* A moved folder or a symlink brings whatever is below it. */
static void note_change(struct runner_folder *runner, const struct request *request)
{
    const char *path = request->target, *packages = strstr(path, PACKAGES);
    bool brings_more = request->op == OP_SYMLINK || (request->directory && request->arriving);
    if (!packages && !brings_more)
        return;
    uint64_t key = keyed_hash(path, packages ? (size_t)(packages - path) : strlen(path));
    pthread_mutex_lock(&runner->lock);
    hash_table_put(&runner->changed, &key, sizeof key, runner);
    if (runner->changed.count >= MAX_CHANGED)
        runner->closed = true;
    pthread_mutex_unlock(&runner->lock);
}

/* The change is noted first. So either it is seen by a choice, or it sees that choice. */
bool runner_folder_admits(struct runner_folder *runner, const struct request *request)
{
    if (!runner->closed)
        note_change(runner, request);
    const char *folder = runner->path;
    return !folder || !(path_within(request->target, folder) ||
                        (request->op == OP_RENAME && path_within(folder, request->target)));
}
