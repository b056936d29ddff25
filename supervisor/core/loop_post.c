#include "supervisor/core/loop_post.h"

#include "share/base/memory.h"

#include <pthread.h>
#include <stdlib.h>

struct letter {
    struct letter *next;
    void (*work)(void *data);
    void *data;
};

struct loop_post {
    uv_async_t bell;
    pthread_mutex_t lock;
    struct letter *first;
    struct letter **end;
};

static void deliver(uv_async_t *bell)
{
    struct loop_post *post = bell->data;
    pthread_mutex_lock(&post->lock);
    struct letter *letter = post->first;
    post->first = NULL;
    post->end = &post->first;
    pthread_mutex_unlock(&post->lock);
    while (letter) {
        struct letter *next = letter->next;
        letter->work(letter->data);
        free(letter);
        letter = next;
    }
}

struct loop_post *loop_post_new(uv_loop_t *loop)
{
    struct loop_post *post = memory_new(sizeof *post);
    uv_async_init(loop, &post->bell, deliver);
    post->bell.data = post;
    post->end = &post->first;
    pthread_mutex_init(&post->lock, NULL);
    return post;
}

void loop_post(struct loop_post *post, void (*work)(void *data), void *data)
{
    struct letter *letter = memory_new(sizeof *letter);
    *letter = (struct letter){ NULL, work, data };
    pthread_mutex_lock(&post->lock);
    *post->end = letter;
    post->end = &letter->next;
    pthread_mutex_unlock(&post->lock);
    uv_async_send(&post->bell);
}
