#include "audit/query/export.h"

#include "audit/store/entry.h"
#include "share/base/memory.h"
#include "share/base/text.h"
#include "share/base/units.h"

#include <inttypes.h>
#include <syslog.h>

enum { EXPORT_VERSION = 1, MAX_HOST = 255, MIN_TEXT = 32 };

/* Every row repeats the command line that made the request, which can be tens of kilobytes. */
enum { MAX_JSON_COMMAND = 2048 };

static void set_or_null(struct json_object *object, const char *key, int64_t value)
{
    json_object_object_add(object, key, value ? json_object_new_int64(value) : NULL);
}

static void add_common(struct json_object *object, const struct audit_row *row)
{
    json_set_int(object, "id", row->id);
    json_set_text(object, "time", time_label(row->time_ms).text);
    set_or_null(object, "run", row->run);
    json_set_text(object, "run_name", row->run_name);
    json_set_int(object, "step", row->step);
    set_or_null(object, "pid", row->pid);
    set_or_null(object, "serial", (int64_t)row->serial);
    bool cut = row->command && strnlen(row->command, MAX_JSON_COMMAND + 1) > MAX_JSON_COMMAND;
    AUTO_FREE char *start = cut ? string_format("%.*s...", MAX_JSON_COMMAND, row->command) : NULL;
    json_set_text(object, "command", cut ? start : row->command);
    json_set_text(object, "kind", row->kind);
    json_set_text(object, "op", row->op);
    json_set_text(object, "target", row->target);
    json_set_text(object, "verdict", row->decision ? verdict_name(row->verdict) : NULL);
    json_set_text(object, "by", row->decision ? decided_by_name(row->by) : NULL);
    json_set_text(object, "rule", row->rule);
    json_set_text(object, "result", row->result);
    json_set_int(object, "count", row->count);
    json_set_bool(object, "sensitive", row->sensitive);
    json_set_bool(object, "secret", row->secret);
}

static void add_particular(struct json_object *object, const struct audit_row *row)
{
    const struct request *request = &row->request;
    const char *texts[][2] = {
        { "rule_origin", row->rule_origin },
        { "other", request->other },
        { "program", request->program },
        { "cwd", request->cwd },
        { "who", row->who },
        { "reason", row->reason },
        { "lifetime", row->lifetime },
        { "project", row->decision ? NULL : row->project },
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        extra_set_text(&object, texts[i][0], texts[i][1]);
    if (row->by_agent)
        json_set_bool(object, "agent", true);
    if (row->last_ms)
        json_set_text(object, "last_time", time_label(row->last_ms).text);
    extra_set_int(&object, "rule_id", row->rule_id);
    extra_set_int(&object, "request", row->request_id);
    extra_set_int(&object, "waited_ms", row->waited_ms);
    extra_set_int(&object, "started", (int64_t)row->started);
    extra_set_int(&object, "parent", (int64_t)row->parent);
    if (request->other)
        json_set_bool(object, "arriving", request->arriving);
    if (row->decision && request->kind == KIND_EXEC)
        json_set_strings(object, "argv", &request->argv);
    if (row->has_status)
        json_set_int(object, "status", row->status);
    if (row->has_outcome)
        json_set_int(object, "duration_ms", row->duration_ms);
    if (row->address || row->bytes_out || row->bytes_in ||
        (row->decision && request->kind == KIND_CONNECT)) {
        json_set_text(object, "address", row->address);
        json_set_int(object, "bytes_out", row->bytes_out);
        json_set_int(object, "bytes_in", row->bytes_in);
    }
}

static void add_details(struct json_object *object, const char *text)
{
    AUTO_JSON struct json_object *details = json_parse_line(text, strlen(text));
    if (!details)
        return;
    json_object_object_foreach(details, key, value)
    {
        if (!json_object_object_get_ex(object, key, NULL))
            json_object_object_add(object, key, json_object_get(value));
    }
}

struct json_object *audit_row_json(const struct audit_row *row)
{
    struct json_object *object = json_object_new_object();
    add_common(object, row);
    add_particular(object, row);
    if (row->details)
        add_details(object, row->details);
    return object;
}

static struct json_object *describe(const struct audit_row *row, const char *host)
{
    struct json_object *object = audit_row_json(row);
    json_set_int(object, "v", EXPORT_VERSION);
    json_set_text(object, "host", host);
    if (row->number)
        json_set_int(object, "number", (int64_t)row->number);
    if (row->event)
        json_set_int(object, "of", (int64_t)row->event);
    return object;
}

void export_json(struct buffer *out, const struct audit_row *row, const char *host)
{
    AUTO_JSON struct json_object *object = describe(row, host);
    json_add_line(out, object);
}

static int severity(const struct audit_row *row)
{
    if (row->decision && row->verdict == VERDICT_DENY)
        return LOG_WARNING;
    bool notable = row->decision ? row->secret || row->by > BY_DEFAULT : row->details != NULL;
    return notable ? LOG_NOTICE : LOG_INFO;
}

static void add_header(struct buffer *out, const struct audit_row *row, const char *host)
{
    buffer_add_format(out, "<%d>1 %s ", LOG_USER | severity(row), time_label(row->time_ms).text);
    for (size_t i = 0; host[i] && i < MAX_HOST; i++)
        buffer_add_byte(out, host[i] > ' ' && host[i] < 0x7f ? host[i] : '_');
    buffer_add_text(out, *host ? " gatehouse " : "- gatehouse ");
    if (row->run)
        buffer_add_format(out, "%" PRId64, row->run);
    buffer_add_format(out, "%s %s - ", row->run ? "" : "-", row->kind);
}

static void shorten(struct json_object *object, size_t max_length)
{
    json_object_object_del(object, "argv");
    json_set_bool(object, "truncated", true);
    json_object_object_foreach(object, key, value)
    {
        AUTO_FREE char *text = json_to_text(value);
        size_t length = text ? strnlen(text, max_length) : 0;
        while (length && (text[length] & 0xc0) == 0x80)
            length--;
        if (text && text[length])
            json_set_bytes(object, key, text, length);
    }
}

void export_syslog(struct buffer *out, const struct audit_row *row, const char *host)
{
    size_t start = out->length;
    add_header(out, row, host);
    size_t body = out->length;
    AUTO_JSON struct json_object *object = describe(row, host);
    json_add_line(out, object);
    for (size_t max_length = MAX_SYSLOG / 2;
         out->length - start > MAX_SYSLOG && max_length >= MIN_TEXT; max_length /= 2) {
        shorten(object, max_length);
        buffer_resize(out, body);
        json_add_line(out, object);
    }
    buffer_resize(out, out->length - 1);
}
