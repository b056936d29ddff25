#include "audit/report/report_item.h"

#include "audit/report/report.h"
#include "share/base/text.h"
#include "share/base/units.h"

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
