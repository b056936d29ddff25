#include "supervisor/decide/secret_reads.h"

#include "share/base/memory.h"
#include "share/base/text.h"

#include <pthread.h>

enum { MAX_READS = 64 };

struct secret_reads {
    pthread_mutex_t lock;
    struct noted_read {
        int64_t step;
        char *path;
    } items[MAX_READS]; /* newest first; those not in use have no path */
};

struct secret_reads *secret_reads_new(void)
{
    struct secret_reads *reads = memory_new(sizeof *reads);
    pthread_mutex_init(&reads->lock, NULL);
    return reads;
}

void secret_reads_add(struct secret_reads *reads, int64_t step, const char *path)
{
    pthread_mutex_lock(&reads->lock);
    struct noted_read *items = reads->items;
    size_t replaced = 0;
    while (replaced < MAX_READS - 1 &&
           !(items[replaced].step == step && text_equal(items[replaced].path, path)))
        replaced++;
    free(items[replaced].path);
    memmove(items + 1, items, replaced * sizeof *items);
    items[0] = (struct noted_read){ step, string_copy(path) };
    pthread_mutex_unlock(&reads->lock);
}

void secret_reads_list(struct secret_reads *reads, int64_t step, struct string_list *in_step,
                       struct string_list *earlier)
{
    pthread_mutex_lock(&reads->lock);
    const struct noted_read *items = reads->items;
    for (size_t i = 0; i < MAX_READS && items[i].path; i++)
        if (step && items[i].step == step)
            string_list_add(in_step, items[i].path);
    for (size_t i = 0; i < MAX_READS && items[i].path; i++)
        if (!string_list_contains(in_step, items[i].path) &&
            !string_list_contains(earlier, items[i].path))
            string_list_add(earlier, items[i].path);
    pthread_mutex_unlock(&reads->lock);
}
