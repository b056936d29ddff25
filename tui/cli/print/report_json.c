#include "tui/cli/print/report_json.h"

#include "share/base/memory.h"
#include "share/base/text.h"
#include "share/base/units.h"

static const char *const keys[REPORT_LISTS] = {
    [REPORT_SECRETS] = "secrets", [REPORT_COMMANDS] = "commands", [REPORT_FILES] = "files",
    [REPORT_HOSTS] = "hosts",     [REPORT_REFUSALS] = "refusals", [REPORT_ANSWERS] = "answers",
    [REPORT_NOTES] = "notes",
};

static struct json_object *describe_run(const struct audit_run *run)
{
    struct json_object *report = json_object_new_object();
    json_set_int(report, "run", run->id);
    const char *texts[][2] = {
        { "name", run->name },           { "command", run->command },
        { "workspace", run->workspace }, { "isolation", run->isolation },
        { "reads", run->reads },         { "state", run->state },
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        json_set_text(report, texts[i][0], texts[i][1]);
    json_set_text(report, "started", time_label(run->started_ms).text);
    json_set_text(report, "ended", run->ended_ms ? time_label(run->ended_ms).text : NULL);
    bool known = run->ended_ms && !text_equal(run->state, "died");
    json_object_object_add(report, "status", known ? json_object_new_int(run->status) : NULL);
    return report;
}

/* Without its closing brace, so that fields can follow. */
static void print_open(const char *before, struct json_object *object)
{
    AUTO_BUFFER struct buffer text = { 0 };
    buffer_add_text(&text, before);
    json_add_line(&text, object);
    fwrite(text.data, 1, text.length - strlen("}\n"), stdout);
}

static void print_items(const struct tally *list)
{
    const char *before = "";
    TALLY_EACH(item, list)
    {
        print_open(before, item);
        putchar('}');
        before = ",";
    }
}

static void print_secrets(const struct report *report)
{
    const char *before = "";
    TALLY_EACH(secret, &report->lists[REPORT_SECRETS])
    {
        const struct tally *sent = report_sent(report, secret);
        json_object_object_del(secret, "sent");
        if (sent->omitted)
            json_set_int(secret, "omitted", sent->omitted);
        print_open(before, secret);
        fputs(",\"sent\":[", stdout);
        print_items(sent);
        fputs("]}", stdout);
        before = ",";
    }
}

int report_json_print(const struct audit_run *run, const struct report *report, struct error *error)
{
    AUTO_JSON struct json_object *head = describe_run(run);
    AUTO_JSON struct json_object *omitted = json_object_new_object();
    print_open("", head);
    for (size_t i = 0; i < REPORT_LISTS; i++) {
        printf(",\"%s\":[", keys[i]);
        if (i == REPORT_SECRETS)
            print_secrets(report);
        else
            print_items(&report->lists[i]);
        putchar(']');
        if (report->lists[i].omitted)
            json_set_int(omitted, keys[i], report->lists[i].omitted);
    }
    int result = spill_check(report->spill, error);
    if (result < 0)
        return result;
    print_open(",\"omitted\":", omitted);
    puts("}}");
    return 0;
}
