#include "audit/query/export.h"

#include "share/base/text.h"
#include "share/base/units.h"

#include <inttypes.h>
#include <syslog.h>

enum { EXPORT_VERSION = 1, MAX_HOST = 255, MIN_TEXT = 32 };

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

static void shorten(struct json_object *object, size_t most)
{
    json_object_object_del(object, "argv");
    json_set_bool(object, "truncated", true);
    json_object_object_foreach(object, key, value)
    {
        AUTO_FREE char *text = json_to_text(value);
        size_t length = text ? strnlen(text, most) : 0;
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
    for (size_t most = MAX_SYSLOG / 2; out->length - start > MAX_SYSLOG && most >= MIN_TEXT;
         most /= 2) {
        shorten(object, most);
        buffer_resize(out, body);
        json_add_line(out, object);
    }
    buffer_resize(out, out->length - 1);
}
