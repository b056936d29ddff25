#include "tui/dashboard/model/label.h"

#include "policies/match/shell_unwrap.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

#include <sys/param.h>
#include <time.h>

enum { KEPT_AT_EACH_END = 400 };

static const struct {
    const char *kind, *op;
    struct badge badge;
} badges[] = {
    { "read", NULL, { "READ", STYLE_READ, CUT_MIDDLE } },
    { "write", "delete", { "DELETE", STYLE_BAD, CUT_MIDDLE } },
    { "write", NULL, { "WRITE", STYLE_WRITE, CUT_MIDDLE } },
    { "exec", "outside", { "ESCAPE", STYLE_ALARM, CUT_END } },
    { "exec", "browse", { "BROWSE", STYLE_WARN, CUT_END } },
    { "exec", NULL, { "EXEC", STYLE_EXEC, CUT_END } },
    { "connect", NULL, { "NET", STYLE_NET, CUT_MIDDLE } },
    { "http", NULL, { "HTTP", STYLE_NET, CUT_END } },
    { "run", NULL, { "RUN", STYLE_STRONG, CUT_END } },
    { "rule", NULL, { "RULE", STYLE_STRONG, CUT_END } },
    { "note", "limit", { "LIMIT", STYLE_ALARM, CUT_END } },
};

struct badge label_badge(struct json_object *request)
{
    const char *kind = json_get_name(request, "kind"), *op = json_get_name(request, "op");
    for (size_t i = 0; i < COUNT_OF(badges); i++)
        if (text_equal(badges[i].kind, kind) && (!badges[i].op || text_equal(badges[i].op, op)))
            return badges[i].badge;
    return (struct badge){ "NOTE", STYLE_STRONG, CUT_END };
}

char *label_shorten(char *text)
{
    size_t length = strlen(text);
    if (length <= 2 * KEPT_AT_EACH_END)
        return text;
    AUTO_FREE char *whole = text;
    return string_format("%.*s[...]%s", KEPT_AT_EACH_END, whole, whole + length - KEPT_AT_EACH_END);
}

char *label_field(struct json_object *object, const char *key)
{
    return label_shorten(json_get_text(object, key) ?: string_copy(""));
}

char *label_command(struct json_object *object)
{
    AUTO_STRINGS struct string_list argv = { 0 };
    json_get_strings(object, "argv", &argv);
    /* A command that is to run outside the sandbox is shown in full, because its wrapper reads
     * files that the run can write. */
    bool outside = text_equal(json_get_name(object, "op"), "outside");
    AUTO_FREE char *inside = argv.count && !outside ? shell_unwrap(&argv) : NULL;
    return inside ? string_format("%s: %s", path_name(argv.items[0]), inside) : shell_join(&argv);
}

char *label_words(struct json_object *object)
{
    AUTO_STRINGS struct string_list argv = { 0 };
    json_get_strings(object, "argv", &argv);
    return shell_join(&argv);
}

char *label_target(struct json_object *request, const char *home)
{
    if (label_length(request, "argv"))
        return label_command(request);
    AUTO_FREE char *target = json_get_text(request, "target") ?: string_copy("");
    if (target[0] != '/' || home[0] != '/')
        return TAKE(target);
    AUTO_FREE char *brief = path_abbreviate(target, home);
    bool folder = json_get_bool(request, "directory") && !text_ends(brief, "/");
    return string_format("%s%s", brief, folder ? "/" : "");
}

struct label label_span(int64_t ms)
{
    return ms < 1000 ? (struct label){ "0s" } : duration_label(ms - ms % 1000);
}

struct label label_clock(int64_t wall_ms)
{
    time_t then = wall_ms / 1000, now = time(NULL);
    struct tm local = { 0 }, today = { 0 };
    struct label label = { "" };
    localtime_r(&then, &local);
    localtime_r(&now, &today);
    bool same_day = local.tm_yday == today.tm_yday && local.tm_year == today.tm_year;
    strftime(label.text, sizeof label.text, same_day ? "%H:%M" : "%b %d %H:%M", &local);
    return label;
}

const char *label_plural(int64_t count)
{
    return count == 1 ? "" : "s";
}

int64_t label_count(struct json_object *object, const char *key)
{
    int64_t count = json_get_int(object, key);
    return MIN(MAX(count, 0), INT64_C(1) << 48);
}

size_t label_length(struct json_object *object, const char *key)
{
    struct json_object *array = json_get(object, key, json_type_array);
    return array ? json_object_array_length(array) : 0;
}

struct json_object *label_item(struct json_object *object, const char *key, size_t index)
{
    struct json_object *array = json_get(object, key, json_type_array);
    return array ? json_object_array_get_idx(array, index) : NULL;
}
