#include "audit/query/verify.h"
#include "share/base/memory.h"
#include "tui/cli/options/subcommand.h"
#include "tui/cli/print/print.h"

#include <inttypes.h>
#include <string.h>

static void print_json(const struct audit_check *check, const char *problem)
{
    AUTO_JSON struct json_object *object = json_object_new_object();
    json_set_bool(object, "ok", !problem);
    json_set_text(object, "problem", problem);
    if (!problem) {
        json_set_text(object, "head", check->head);
        json_set_int(object, "rows", check->entries);
        json_set_int(object, "runs", check->runs);
        json_set_int(object, "open_runs", check->live_runs);
        json_set_int(object, "unchecked", check->unpruned);
    }
    json_print_line(object);
}

static void print_text(const struct audit_check *check, bool kept)
{
    printf("ok: %" PRId64 " rows of %" PRId64 " run%s are intact%s\n",
           check->entries - check->unpruned, check->runs, check->runs == 1 ? "" : "s",
           kept ? ", and agree with the kept head" : "");
    if (check->unpruned)
        printf("%" PRId64 " rows of pruned runs are left over and were not checked; "
               "'gatehouse prune' removes them\n",
               check->unpruned);
    printf("head %s\n", check->head);
    if (!kept)
        puts("Someone who can write the file can also compute new hashes. To find that out too,\n"
             "keep the head elsewhere and later run 'gatehouse verify --head HEAD'.");
}

static int run(const struct arguments *arguments, struct error *error)
{
    const char *given = arguments_value(arguments, "head");
    const char *start = given ? given + strspn(given, " \t") : NULL;
    AUTO_FREE char *kept = start ? memory_copy(start, strcspn(start, " \t\r\n")) : NULL;
    AUTO_AUDIT struct audit *audit = NULL;
    struct audit_check check = { 0 };
    int result = audit_open(&audit, error);
    if (result == 0) {
        AUTO_METER struct progress_meter meter;
        progress_meter_start(&meter, audit);
        result = audit_verify(audit, kept, &check, error);
    }
    if (result == -EINVAL)
        return arguments_refuse(arguments, "%s", error->message);
    if (arguments_flag(arguments, "json"))
        print_json(&check, result < 0 ? error->message : NULL);
    else if (result == 0)
        print_text(&check, kept);
    return result;
}

const struct subcommand cmd_verify = {
    .name = "verify",
    .summary = "Check that the history has not been altered",
    .details = "Names the first row that was edited, removed, inserted or reordered, and exits\n"
               "with status 1. It also finds a history that was cut short or has lost a run. The\n"
               "head is the hash of the newest row. Unless you keep a head elsewhere and give it\n"
               "to --head, verify cannot detect a history that was rewritten with new hashes, or\n"
               "replaced by an older copy.",
    .group = GROUP_HISTORY,
    .options =
        (const struct option_spec[]){
            { "head", "HEAD", "also check a head that verify printed earlier", 0 },
            { "json", NULL, "print the result as JSON", 0 },
            { 0 },
        },
    .run = run,
};
