#include "tui/dashboard/views/missed_dialog.h"

#include "share/base/memory.h"
#include "tui/dashboard/views/dialog.h"

#include <inttypes.h>

static void on_saved(struct dashboard *dashboard, const struct hub_call *call,
                     struct json_object *reply)
{
    size_t count = label_length(reply, "rules");
    if (state_check_reply(dashboard, reply, "save the rules"))
        state_flash(dashboard, STYLE_GOOD, "Saved %zu rule%s", count, label_plural((int64_t)count));
    if (state_front(dashboard)->rules_changed)
        state_front(dashboard)->rules_changed(dashboard);
}

static void save(struct dashboard *dashboard, const struct dialog *dialog)
{
    struct json_object *message = hub_link_message("allow_missed");
    json_set_text(message, "ids", dialog->text);
    hub_link_call(dialog->link, message, (struct hub_call){ .replied = on_saved, .changes = true });
}

static void on_batch(struct dashboard *dashboard, const struct hub_call *call,
                     struct json_object *reply)
{
    struct dialog *dialog = dialog_refill(dashboard, call, reply);
    if (!dialog)
        return;
    struct buffer ids = { 0 };
    size_t count = label_length(reply, "offered");
    for (size_t i = 0; i < count; i++) {
        struct json_object *request = label_item(reply, "offered", i);
        AUTO_FREE char *run = label_field(request, "run_name");
        AUTO_FREE char *line = json_get_text(request, "suggestion");
        page_format(&dialog->page, NULL, STYLE_STRONG, "%s  (%s)", line ?: "", run);
        buffer_add_format(&ids, "%s%" PRId64, i ? " " : "", json_get_int(request, "id"));
    }
    if (!count)
        page_add(&dialog->page, NULL, STYLE_DIM, "There is no rule to offer.");
    for (size_t i = 0; i < label_length(reply, "left_out"); i++) {
        AUTO_FREE char *line = label_field(label_item(reply, "left_out", i), "left_out");
        page_format(&dialog->page, NULL, STYLE_WARN, "Left out: %s", line);
    }
    dialog->text = ids.data;
    if (!count)
        return;
    dialog->yes =
        string_format("save %zu rule%s, each for its project", count, label_plural((int64_t)count));
    dialog->confirmed = save;
}

void missed_dialog_open(struct dashboard *dashboard)
{
    struct dialog *dialog = dialog_open(dashboard, "Allow what was missed?");
    dialog->link = state_shown_machine(dashboard);
    page_add(&dialog->page, NULL, STYLE_DIM, "Reading...");
    hub_link_call(dialog->link, hub_link_message("missed_batch"),
                  (struct hub_call){ .replied = on_batch, .token = dialog->token });
}
