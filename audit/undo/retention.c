#include "audit/undo/retention.h"

#include "audit/undo/journal_dir.h"
#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/units.h"

#include <fcntl.h>
#include <sys/file.h>

static const struct retention standard = { .age_ms = 14 * 86400000LL, .bytes = 20LL << 30 };

enum { EVERY_MS = 3600000 };

struct stored {
    const char *name;
    int64_t written_ms;
};

static int newest_first(const void *a, const void *b)
{
    int64_t first = ((const struct stored *)a)->written_ms;
    int64_t second = ((const struct stored *)b)->written_ms;
    return (first < second) - (first > second);
}

static int add_size(const char *path, const struct file_stat *facts, void *total)
{
    *(int64_t *)total += facts->allocated;
    return 0;
}

static void expire(const char *path)
{
    AUTO_FD int folder = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder < 0 || flock(folder, LOCK_EX | LOCK_NB) < 0)
        return;
    io_write_file(folder, SHELF_EXPIRED, "", 0, S_IRUSR | S_IWUSR);
    if (io_remove_tree(folder, SHELF_SAVED) == 0)
        unlinkat(folder, SHELF_LOG, 0);
}

void retention_apply(struct retention retention, int64_t now_ms)
{
    AUTO_FREE char *root = shelf_root();
    AUTO_FD int pinned = disk_pin(root, NULL);
    AUTO_STRINGS struct string_list names = { 0 };
    disk_list(pinned, &names);
    AUTO_FREE struct stored *journals = memory_resize(NULL, names.count + 1, sizeof *journals);
    size_t count = 0;
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *log = path_join(names.items[i], SHELF_LOG);
        struct file_stat facts;
        if (disk_facts(pinned, log, &facts) == 0)
            journals[count++] = (struct stored){ names.items[i], facts.modified_ns / 1000000 };
    }
    qsort(journals, count, sizeof *journals, newest_first);
    int64_t total = 0;
    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *path = path_join(root, journals[i].name);
        bool old = now_ms - journals[i].written_ms > retention.age_ms;
        if (!old && total <= retention.bytes)
            disk_walk(path, add_size, &total);
        if (old || (i > 0 && total > retention.bytes))
            expire(path);
    }
}

void retention_apply_if_due(void)
{
    AUTO_FREE char *root = shelf_root();
    AUTO_FREE char *mark = path_join(root, "swept");
    struct file_stat facts;
    int64_t now_ms = clock_wall_ms();
    if (disk_facts(AT_FDCWD, mark, &facts) == 0 &&
        llabs(now_ms - facts.modified_ns / 1000000) < EVERY_MS)
        return;
    retention_apply(standard, now_ms);
    io_write_file(AT_FDCWD, mark, "\n", 1, S_IRUSR | S_IWUSR);
}
