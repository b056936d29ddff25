#include "tui/doctor/results.h"

#include "share/base/json.h"
#include "share/base/memory.h"
#include "share/base/text.h"

enum { HEALTH_WIDTH = 9, CHECK_WIDTH = 12 };

static const char *const health_names[] = { "ok", "limited", "failed" };

/* The first line goes on from where the cursor is. */
static void print_lines(const char *text)
{
    AUTO_FREE char *copy = string_copy(text);
    int indent = 0;
    for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
        AUTO_FREE char *safe = text_safe(line);
        if (*line || !indent)
            printf("%*s%s\n", indent, "", safe);
        indent = HEALTH_WIDTH + CHECK_WIDTH;
    }
}

void findings_add(struct findings *findings, const char *check, enum health health,
                  const char *detail, const char *mend)
{
    findings->failed |= health == HEALTH_FAILED;
    if (findings->json) {
        AUTO_JSON struct json_object *finding = json_object_new_object();
        json_set_text(finding, "check", check);
        json_set_text(finding, "state", health_names[health]);
        json_set_text(finding, "detail", detail);
        json_set_text(finding, "mend", mend);
        json_print_line(finding);
        return;
    }
    printf("%-*s%-*s", HEALTH_WIDTH, health_names[health], CHECK_WIDTH, check);
    print_lines(detail);
    if (mend) {
        printf("%-*s%-*s", HEALTH_WIDTH, "", CHECK_WIDTH, "  to mend:");
        print_lines(mend);
    }
}
