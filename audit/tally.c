#include "audit/tally.h"

#include "audit/report.h"
#include "share/base/text.h"
#include "share/base/units.h"

#include <stdarg.h>

struct json_object *tally_item(struct tally *tally, ...)
{
    AUTO_BUFFER struct buffer key = { 0 };
    va_list texts;
    va_start(texts, tally);
    for (const char *text; (text = va_arg(texts, const char *));)
        buffer_add(&key, text, strlen(text) + 1);
    va_end(texts);
    struct json_object *item = table_get(&tally->by_key, key.data, key.length);
    if (item)
        return item;
    if (tally->by_key.count >= MOST_REPORTED) {
        tally->omitted++;
        return NULL;
    }
    if (!tally->list)
        tally->list = json_object_new_array();
    item = json_object_new_object();
    json_object_array_add(tally->list, item);
    table_put(&tally->by_key, key.data, key.length, item);
    return item;
}

struct json_object *tally_take(struct tally *tally)
{
    table_release(&tally->by_key, NULL);
    return tally->list ? TAKE(tally->list) : json_object_new_array();
}

bool item_is_new(struct json_object *item)
{
    return json_object_object_length(item) == 0;
}

void item_add(struct json_object *item, const char *key, int64_t amount)
{
    json_set_int(item, key, json_get_int(item, key) + amount);
}

void item_place(struct json_object *item, const struct audit_row *row)
{
    AUTO_FREE char *command = report_command(row->command);
    json_set_int(item, "id", row->id);
    json_set_text(item, "time", time_label(row->time_ms).text);
    json_set_int(item, "time_ms", row->time_ms);
    json_set_text(item, "command", command);
}

bool row_happened(const struct audit_row *row)
{
    return row->decision && row->verdict == VERDICT_ALLOW &&
           (!row->result || text_equal(row->result, "ok") || row->bytes_out);
}
