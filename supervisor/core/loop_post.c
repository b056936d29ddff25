#include "supervisor/core/loop_post.h"

#include "share/base/memory.h"

#include <pthread.h>
#include <stdlib.h>

struct posted_work {
    struct posted_work *next;
    void (*work)(void *data);
    void *data;
};

struct loop_post {
    uv_async_t wakeup;
    pthread_mutex_t lock;
    struct posted_work *first;
    struct posted_work **end;
};

static void deliver(uv_async_t *wakeup)
{
    struct loop_post *post = wakeup->data;
    pthread_mutex_lock(&post->lock);
    struct posted_work *item = post->first;
    post->first = NULL;
    post->end = &post->first;
    pthread_mutex_unlock(&post->lock);
    while (item) {
        struct posted_work *next = item->next;
        item->work(item->data);
        free(item);
        item = next;
    }
}

void loop_post_init(uv_loop_t *loop)
{
    struct loop_post *post = loop->data = memory_new(sizeof *post);
    uv_async_init(loop, &post->wakeup, deliver);
    post->wakeup.data = post;
    post->end = &post->first;
    pthread_mutex_init(&post->lock, NULL);
}

void loop_post(uv_loop_t *loop, void (*work)(void *data), void *data)
{
    struct loop_post *post = loop->data;
    struct posted_work *item = memory_new(sizeof *item);
    *item = (struct posted_work){ NULL, work, data };
    pthread_mutex_lock(&post->lock);
    *post->end = item;
    post->end = &item->next;
    pthread_mutex_unlock(&post->lock);
    uv_async_send(&post->wakeup);
}
