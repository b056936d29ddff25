/* loop_post.h - hands work to the loop thread, where it runs in the order posted. */
#pragma once

#include <uv.h>

struct loop_post;

/* Loop thread. */
struct loop_post *loop_post_new(uv_loop_t *loop);

/* Any thread. */
void loop_post(struct loop_post *post, void (*work)(void *data), void *data);
