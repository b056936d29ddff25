#include "tui/cli/options/history_options.h"

#include "audit/query/steps.h"
#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/units.h"
#include "tui/client/last_run.h"
#include <inttypes.h>

#include <poll.h>

int history_options_filter(struct audit *audit, const struct arguments *arguments,
                           struct audit_filter *filter, struct error *error)
{
    static const struct option_spec options[] = { HISTORY_FILTER_OPTIONS };
    audit_settle(audit);
    audit_warn_of_backlog(audit);
    for (size_t given = 0; given < arguments->names.count; given++)
        for (size_t i = 0; i < COUNT_OF(options); i++) {
            if (!text_equal(options[i].name, arguments->names.items[given]))
                continue;
            const char *value = arguments->values.items[given];
            int result = last_run_filter_set(audit, filter, options[i].name, value, error);
            if (result < 0)
                return result == -EINVAL ? arguments_refuse(arguments, "%s", error->message)
                                         : result;
        }
    return 0;
}

/* Returns whether the output still has a reader. */
static bool await_change(int watch, int output)
{
    struct pollfd fds[] = { { .fd = watch, .events = POLLIN }, { .fd = output } };
    TEMP_FAILURE_RETRY(poll(fds, COUNT_OF(fds), -1));
    char events[4096];
    while (read(watch, events, sizeof events) > 0)
        continue;
    return !fds[1].revents;
}

struct first_late {
    int64_t until_ms;
    int64_t id;
};

static int note_if_late(const struct audit_row *row, void *data)
{
    struct first_late *late = data;
    late->id = row->time_ms >= late->until_ms ? row->id : 0;
    return late->id != 0;
}

/* The first row that only --until leaves out, 0 if there is none, or -errno. */
static int64_t find_first_late(struct audit *audit, struct audit_filter filter, struct error *error)
{
    struct first_late late = { .until_ms = filter.until_ms };
    if (!filter.until_ms)
        return 0;
    filter.since_ms = filter.until_ms;
    filter.until_ms = 0;
    int result = audit_query(audit, &filter, note_if_late, &late, error);
    return result < 0 ? result : late.id;
}

int history_options_read(struct audit *audit, struct audit_filter filter, bool follow,
                         const struct history_reader *reader, struct error *error)
{
    AUTO_FD int watch = follow ? audit_watch(audit, error) : -1;
    if (follow && watch < 0)
        return watch;
    int result;
    int64_t first_late = 0;
    do {
        int64_t newest = audit_newest_id(audit, error);
        if (newest < 0)
            return (int)newest;
        filter.before_id = newest + 1;
        if (!first_late && (first_late = find_first_late(audit, filter, error)) < 0)
            return (int)first_late;
        result = audit_query(audit, &filter, reader->visit, reader->data, error);
        /* A cursor must not pass the rows that a later export is to take. */
        if (result == 0)
            result = reader->caught_up(first_late ? first_late - 1 : newest, reader->data);
        filter.after_id = newest;
        audit_set_progress(audit, (struct audit_progress){ 0 });
    } while (follow && result == 0 && await_change(watch, reader->output));
    return result;
}

int run_operands_read(const struct arguments *arguments, size_t max_paths,
                      struct run_operands *operands, struct error *error)
{
    const struct string_list *words = &arguments->operands;
    int result = audit_open(&operands->audit, error);
    if (result == 0)
        result =
            last_run_find(operands->audit, words->items[0], LAST_HERE_ONLY, &operands->run, error);
    if (result < 0)
        return result;
    AUTO_FREE char *cwd = getcwd(NULL, 0);
    const char *workspace = operands->run->workspace;
    for (size_t i = 1; i < words->count && i <= max_paths; i++) {
        if (!words->items[i][0])
            return error_message(error, EINVAL, "a path cannot be empty");
        AUTO_FREE char *path =
            path_clean(cwd && path_within(cwd, workspace) ? cwd : workspace, words->items[i]);
        AUTO_FREE char *parent = path_parent(path);
        /* Within the workspace a symlink may be the run's, and is not followed. */
        AUTO_FREE char *real = path_within(path, workspace) ? NULL : io_real_path(parent);
        string_list_give(&operands->paths, real ? path_clean(real, path_name(path)) : TAKE(path));
    }
    return 0;
}

void run_operands_release(struct run_operands *operands)
{
    string_list_release(&operands->paths);
    if (operands->run)
        audit_run_free(operands->run);
    audit_release(&operands->audit);
}

int history_options_step(struct audit *audit, const struct audit_run *run,
                         const struct arguments *arguments, int64_t *step, struct error *error)
{
    const char *text = arguments_value(arguments, "step");
    audit_warn_of_backlog(audit);
    int64_t last = text ? audit_last_step(audit, run->id, error) : 0;
    *step = 0;
    if (last < 0)
        return (int)last;
    if (!text || number_parse(text, 1, last, step))
        return 0;
    if (!last)
        return error_message(error, EINVAL, "run %" PRId64 " has no steps", run->id);
    return error_message(error, EINVAL,
                         "run %" PRId64 " has no step '%s'; `gatehouse timeline %" PRId64
                         "` shows its steps, 1 to %" PRId64,
                         run->id, text, run->id, last);
}
