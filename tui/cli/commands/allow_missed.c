#include "tui/cli/commands/allow_missed.h"

#include "share/base/columns.h"
#include "share/base/memory.h"
#include "share/base/text.h"
#include "tui/client/confirm.h"
#include "tui/client/missed_requests.h"

#include <inttypes.h>

static void print_offered(struct json_object *offered)
{
    static const char *const headings[] = { "ID", "RUN", "COUNT", "RULE", NULL };
    AUTO_COLUMNS struct columns table = { 0 };
    columns_start(&table, headings);
    for (size_t i = 0; i < json_object_array_length(offered); i++) {
        struct json_object *request = json_object_array_get_idx(offered, i);
        AUTO_FREE char *run = json_get_text(request, "run_name");
        AUTO_FREE char *line = json_get_text(request, "suggestion");
        columns_add(&table, "%" PRId64, json_get_int(request, "id"));
        columns_add(&table, "%s", run ?: "");
        columns_add(&table, "%" PRId64, json_get_int(request, "count"));
        columns_add(&table, "%s", line);
    }
    columns_print(&table);
}

static void print_left_out(struct json_object *left_out)
{
    for (size_t i = 0; i < json_object_array_length(left_out); i++) {
        struct json_object *request = json_object_array_get_idx(left_out, i);
        AUTO_FREE char *line = json_get_text(request, "left_out");
        AUTO_FREE char *safe = text_safe(line);
        printf("%s  %" PRId64 "  %s\n", i ? "" : "Left out; answer each by its id:\n",
               json_get_int(request, "id"), safe);
    }
}

static bool is_picked(struct json_object *request)
{
    AUTO_FREE char *line = json_get_text(request, "suggestion");
    AUTO_FREE char *safe = text_safe(line);
    return confirm("%s", safe);
}

int allow_missed_choose(const struct arguments *arguments, struct string_list *ids,
                        struct error *error)
{
    AUTO_JSON struct json_object *batch = json_object_new_object();
    int result = missed_requests_batch(arguments_value(arguments, "run"), batch, error);
    if (result < 0)
        return result;
    struct json_object *offered = json_get(batch, "offered", json_type_array);
    struct json_object *left_out = json_get(batch, "left_out", json_type_array);
    size_t count = json_object_array_length(offered);
    if (count)
        print_offered(offered);
    else if (!json_object_array_length(left_out))
        notice_print("nothing was missed");
    print_left_out(left_out);
    if (!count)
        return 0;
    bool yes = arguments_flag(arguments, "yes");
    fflush(stdout);
    if (!yes && !isatty(STDIN_FILENO))
        return error_message(error, ENOTTY, "nothing was saved; --yes saves these without asking");
    enum confirmation reply =
        yes ? CONFIRM_YES : confirm_list("\nSave %zu rule%s?", count, count == 1 ? "" : "s");
    for (size_t i = 0; i < count && reply != CONFIRM_NO; i++) {
        struct json_object *request = json_object_array_get_idx(offered, i);
        if (reply == CONFIRM_YES || is_picked(request))
            string_list_give(ids, string_format("%" PRId64, json_get_int(request, "id")));
    }
    return 0;
}
