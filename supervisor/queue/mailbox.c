#include "supervisor/queue/mailbox.h"

#include "share/base/memory.h"

#include <pthread.h>
#include <stdlib.h>

struct letter {
    struct letter *next;
    void (*work)(void *data);
    void *data;
};

struct mailbox {
    uv_async_t bell;
    pthread_mutex_t lock;
    struct letter *first;
    struct letter **end;
};

static void deliver(uv_async_t *bell)
{
    struct mailbox *mailbox = bell->data;
    pthread_mutex_lock(&mailbox->lock);
    struct letter *letter = mailbox->first;
    mailbox->first = NULL;
    mailbox->end = &mailbox->first;
    pthread_mutex_unlock(&mailbox->lock);
    while (letter) {
        struct letter *next = letter->next;
        letter->work(letter->data);
        free(letter);
        letter = next;
    }
}

struct mailbox *mailbox_new(uv_loop_t *loop)
{
    struct mailbox *mailbox = memory_new(sizeof *mailbox);
    uv_async_init(loop, &mailbox->bell, deliver);
    mailbox->bell.data = mailbox;
    mailbox->end = &mailbox->first;
    pthread_mutex_init(&mailbox->lock, NULL);
    return mailbox;
}

void mailbox_post(struct mailbox *mailbox, void (*work)(void *data), void *data)
{
    struct letter *letter = memory_new(sizeof *letter);
    *letter = (struct letter){ NULL, work, data };
    pthread_mutex_lock(&mailbox->lock);
    *mailbox->end = letter;
    mailbox->end = &letter->next;
    pthread_mutex_unlock(&mailbox->lock);
    uv_async_send(&mailbox->bell);
}
