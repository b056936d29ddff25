#include "tui/cli/print/system_list.h"

#include "share/base/columns.h"
#include "supervisor/system/system_store.h"

int system_list_print(const struct string_list *folders, bool json, struct error *error)
{
    AUTO_COLUMNS struct columns table = { 0 };
    columns_start(&table, (const char *const[]){ "NAME", "BASE", NULL });
    for (size_t i = 0; i < folders->count; i++) {
        AUTO_SYSTEM struct system system = { 0 };
        int result = system_open_folder(folders->items[i], &system, error);
        if (result < 0)
            return result;
        AUTO_JSON struct json_object *object = json_object_new_object();
        json_set_text(object, "name", system.state.name);
        json_set_text(object, "description", system.state.description);
        if (json)
            json_print_line(object);
        columns_add(&table, "%s", system.state.name);
        columns_add(&table, "%s", system.state.description);
    }
    if (!json)
        columns_print(&table);
    return 0;
}
