#include "tui/cli/print/report_section.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "tui/cli/print/print.h"

#include <inttypes.h>

enum { MAX_TEXT = 200 };

struct report_section report_section_open(const struct report_style *style,
                                          const struct audit_run *run, const char *heading)
{
    return (struct report_section){ style, run, heading,
                                    style->all ? INT64_MAX : MAX_SECTION_LINES };
}

bool report_section_line(struct report_section *section, int depth)
{
    bool markdown = section->style->markdown;
    if (section->heading)
        printf(markdown ? "\n### %s\n\n" : "\n%s\n", TAKE(section->heading));
    if (section->room-- <= 0)
        return false;
    printf("%*s%s", 2 * (depth < MAX_SECTION_DEPTH ? depth : MAX_SECTION_DEPTH), "",
           markdown ? "- " : "  ");
    return true;
}

void report_section_close(struct report_section *section, int64_t omitted)
{
    int64_t hidden = section->room < 0 ? -section->room : 0;
    section->room = 2;
    if (hidden && report_section_line(section, 0))
        printf("and %" PRId64 " more, which --all shows\n", hidden);
    if (omitted && report_section_line(section, 0))
        printf("and %" PRId64 " events beyond what a report holds, which `gatehouse log` shows\n",
               omitted);
}

/* In Markdown, untrusted text goes in a code span, fenced with more backticks than its longest run
 * of them. */
void report_section_put(const struct report_section *section, const char *before, const char *text)
{
    if (!text || !*text)
        return;
    size_t fence = section->style->markdown;
    for (const char *at = text; fence && (at = strchr(at, '`')); at += strspn(at, "`"))
        fence = strspn(at, "`") >= fence ? strspn(at, "`") + 1 : fence;
    fputs(before, stdout);
    for (size_t i = 0; i < fence; i++)
        putchar('`');
    fputs(fence > 1 ? " " : "", stdout);
    print_escaped_text(text, section->style->all ? SIZE_MAX : MAX_TEXT);
    fputs(fence > 1 ? " " : "", stdout);
    for (size_t i = 0; i < fence; i++)
        putchar('`');
}

void report_section_path(const struct report_section *section, const char *before, const char *path)
{
    bool short_form = path && *path == '/' && *section->run->home;
    AUTO_FREE char *shown = short_form ? path_abbreviate(path, section->run->home) : NULL;
    report_section_put(section, before, shown ? shown : path);
}

void report_section_field(const struct report_section *section, const char *before,
                          struct json_object *item, const char *key)
{
    AUTO_FREE char *text = json_get_text(item, key);
    report_section_path(section, before, text);
}

void report_section_fit(const struct report_section *section, int taken, const char *text)
{
    AUTO_FREE char *safe = text_safe(text);
    if (section->style->markdown || section->style->all)
        report_section_put(section, "", text);
    else
        print_fitted(safe, print_room((size_t)taken + strlen("  ")));
    putchar('\n');
}

void report_section_time(struct json_object *item)
{
    printf("%s  ", print_time_label(json_get_int(item, "time_ms"), "%T").text);
}

void report_section_count(int64_t count)
{
    if (count > 1)
        printf("  x%" PRId64, count);
}
