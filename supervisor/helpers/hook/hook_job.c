#include "supervisor/helpers/hook/hook_job.h"

#include "share/base/units.h"
#include "supervisor/helpers/hook/hook_message.h"

#include <limits.h>
#include <poll.h>

/* A message may hold a whole file, before and after an edit. */
enum { MAX_MESSAGE = 16 << 20, MAX_DEPTH = 64, WAIT_MS = 10000 };

/* The agent need not close its end, so this stops at the end of the JSON value. */
static struct json_object *read_message(int fd, struct json_tokener *tokener)
{
    static char bytes[64 << 10];
    int64_t deadline_ms = clock_steady_ms() + WAIT_MS;
    for (size_t total = 0; total <= MAX_MESSAGE;) {
        int64_t left_ms = deadline_ms - clock_steady_ms();
        if (left_ms <= 0 || poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, (int)left_ms) == 0)
            break;
        ssize_t size = read(fd, bytes, sizeof bytes);
        if (size < 0 && (errno == EAGAIN || errno == EINTR))
            continue;
        if (size <= 0)
            break;
        total += (size_t)size;
        struct json_object *message = json_tokener_parse_ex(tokener, bytes, (int)size);
        if (json_tokener_get_error(tokener) != json_tokener_continue)
            return message;
    }
    return NULL;
}

static void run(const struct buffer *unused, int fd, struct buffer *output)
{
    struct json_tokener *tokener = json_tokener_new_ex(MAX_DEPTH);
    if (!tokener)
        return;
    AUTO_JSON struct json_object *message = read_message(fd, tokener);
    json_tokener_free(tokener);
    if (json_object_is_type(message, json_type_object))
        hook_message_flatten(message, output);
}

const struct job_spec hook_job = {
    .process_name = "gatehouse-hook",
    .title = "hook",
    .consequence = "a prompt or a step is missing from the record",
    .max_output = HOOK_PART_COUNT * (MAX_HOOK_TEXT + 64) + MAX_HOOK_PATHS * (PATH_MAX + 64),
    .timeout_ms = 2 * WAIT_MS,
    .run = run,
};
