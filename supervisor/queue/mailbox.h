/* mailbox.h - hands work to the loop thread, where it runs in the order posted. */
#pragma once

#include <uv.h>

struct mailbox;

/* Loop thread. */
struct mailbox *mailbox_new(uv_loop_t *loop);

/* Any thread. */
void mailbox_post(struct mailbox *mailbox, void (*work)(void *data), void *data);
