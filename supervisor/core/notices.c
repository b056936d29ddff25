#include "supervisor/core/notices.h"

#include "share/base/memory.h"
#include "supervisor/core/loop_post.h"

#include <stdlib.h>

struct posted_notice {
    const struct notices *notices;
    char *op;
    char *text;
};

static void deliver(void *data)
{
    struct posted_notice *notice = data;
    notice->notices->deliver(notice->op, notice->text, notice->notices->data);
    free(notice->op);
    free(notice->text);
    free(notice);
}

void notices_announce(const struct notices *notices, const char *op, const char *text)
{
    struct posted_notice notice = { notices, string_copy(op), string_copy(text) };
    loop_post(notices->loop, deliver, memory_copy(&notice, sizeof notice));
}

void notices_stop_run(const struct notices *notices, const char *why)
{
    notices_announce(notices, NOTICE_STOP, why);
}
