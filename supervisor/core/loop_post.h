/* loop_post.h - hands work to the loop thread, where it runs in the order posted. */
#pragma once

#include <uv.h>

/* On the loop thread, before anything is posted. It takes over loop->data. */
void loop_post_init(uv_loop_t *loop);

/* Any thread. */
void loop_post(uv_loop_t *loop, void (*work)(void *data), void *data);
