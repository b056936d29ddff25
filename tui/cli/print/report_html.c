/* All of a run's text goes through put_text, and only into elements, never into attributes. The
 * content security policy is the second line of defence. */
#include "tui/cli/print/report_html.h"

#include "audit/report/effects_print.h"
#include "audit/report/known_secrets.h"
#include "audit/undo/compare.h"
#include "share/base/digest.h"
#include "share/base/embedded.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/version.h"
#include "tui/cli/print/print.h"

#include <inttypes.h>
#include <openssl/evp.h>

#define STYLE_PATH "tui/cli/print/report.css"

enum {
    MAX_BRIEF = 240,
    MAX_LISTED = 50,
    MAX_FILE_PATCH = 64 << 10,
    MAX_PATCH_BYTES = 2 << 20,
    MAX_PATCHES = 1000
};

struct html_page {
    const struct run_summary *summary;
    const struct audit_run *run;
    struct known_secrets secrets;
    size_t patches;
    size_t patch_bytes;
};

/* Tabs and newlines stay as they are. */
static void put_text(const struct html_page *page, const char *text)
{
    AUTO_FREE char *clean = known_secrets_remove(&page->secrets, text ?: "");
    AUTO_BUFFER struct buffer safe = { 0 };
    for (const char *at = clean; *at;) {
        size_t length = strcspn(at, "\t\n"), blanks = strspn(at + length, "\t\n");
        text_add_safe(&safe, at, length, false);
        buffer_add(&safe, at + length, blanks);
        at += length + blanks;
    }
    for (const char *at = buffer_text(&safe); *at; at++)
        if (strchr("<>&\"'", *at))
            printf("&#%d;", *at);
        else
            putchar(*at);
}

static void put_code(const struct html_page *page, const char *before, const char *text)
{
    if (!text || !*text)
        return;
    printf("%s<code>", before);
    put_text(page, text);
    fputs("</code>", stdout);
}

static void put_brief(const struct html_page *page, const char *before, const char *text)
{
    AUTO_FREE char *clean = known_secrets_remove(&page->secrets, text);
    size_t length = strnlen(clean, MAX_BRIEF);
    while (length && (clean[length] & 0xc0) == 0x80)
        length--;
    AUTO_FREE char *brief = string_format("%.*s%s", (int)length, clean, clean[length] ? "..." : "");
    put_code(page, before, brief);
}

static void put_path(const struct html_page *page, const char *before, const char *path)
{
    AUTO_FREE char *shown = *path == '/' ? compare_show_path(page->run, path) : NULL;
    put_code(page, before, shown ?: path);
}

static const char *class_of(enum effect_kind kind)
{
    return kind == EFFECT_SECRET || kind == EFFECT_REFUSAL                            ? "bad"
           : kind == EFFECT_APPROVAL || kind == EFFECT_HOST                           ? "warn"
           : kind == EFFECT_CHANGE || kind == EFFECT_BRANCH || kind == EFFECT_PACKAGE ? "good"
                                                                                      : "dim";
}

static void put_part(enum effect_kind kind, const char *text, void *page)
{
    printf("<span class=%s>", class_of(kind));
    put_brief(page, "", text);
    fputs("</span><br>", stdout);
}

static void put_style(void)
{
    const struct embedded_file *style = embedded_find(STYLE_PATH);
    struct hex_digest hex = sha256_hex(style->text, style->size);
    unsigned char digest[sizeof hex.text / 2], encoded[sizeof hex.text];
    for (size_t i = 0; i < sizeof digest; i++)
        digest[i] =
            (unsigned char)strtoul((char[]){ hex.text[2 * i], hex.text[2 * i + 1], 0 }, NULL, 16);
    EVP_EncodeBlock(encoded, digest, sizeof digest);
    printf("<meta http-equiv=Content-Security-Policy content=\"default-src 'none'; "
           "style-src 'sha256-%s'; base-uri 'none'; form-action 'none'\">\n<style>%s</style>\n",
           encoded, style->text);
}

void report_html_begin(const struct audit_run *only)
{
    puts("<!DOCTYPE html>\n<html lang=en>\n<meta charset=utf-8>");
    put_style();
    puts("<meta name=viewport content=\"width=device-width, initial-scale=1\">");
    if (only)
        printf("<title>gatehouse: run %" PRId64 "</title>\n", only->id);
    else
        puts("<title>gatehouse: report</title>");
}

void report_html_end(void)
{
    puts("<footer>Made by gatehouse " GATEHOUSE_VERSION ". Prompts, steps, reasons and answers are "
         "what the agent reported, and it could have made them up. Effects and patches are what "
         "gatehouse saw. Credentials that it could find are shown as REDACTED.</footer>\n</html>");
}

static void put_heading(const struct html_page *page)
{
    const struct audit_run *run = page->run;
    AUTO_FREE char *workspace = path_abbreviate(run->workspace, run->home);
    AUTO_FREE char *ending = run_summary_ending(run);
    AUTO_FREE char *totals = run_summary_totals(page->summary);
    AUTO_FREE char *own_hosts = run_summary_own_hosts(page->summary);
    printf("<h1>Run %" PRId64 " ", run->id);
    put_text(page, run->name);
    put_code(page, "</h1>\n<p>", run->command ?: "?");
    put_code(page, " in ", workspace);
    printf("</p>\n<p class=dim>Started %s; ", print_time_label(run->started_ms, "%F %T %z").text);
    put_text(page, ending);
    printf("</p>\n<p>%s", totals);
    put_code(page, "</p>\n<p class=dim>The agent itself: ", own_hosts);
    puts("</p>");
    if (text_equal(run->reads, "walled"))
        puts("<p>Reads were walled, not traced: those inside the walls are not on record.</p>");
}

static void put_time_cell(struct json_object *item)
{
    printf("<tr><td>%s<td>", print_time_label(json_get_int(item, "time_ms"), "%T").text);
}

static void put_exposure(const struct html_page *page, const struct report *report)
{
    AUTO_EXPOSURE struct exposure exposure;
    exposure_find(&exposure, page->run, report);
    if (!exposure.secret_count) {
        puts("<p>No secret was read before data was sent.</p>");
        return;
    }
    puts("<div class=alert><h2>Secrets read before data was sent</h2><table>");
    for (size_t i = 0; i < exposure.secret_count; i++) {
        put_time_cell(exposure.secrets[i].first);
        put_path(page, "", exposure.secrets[i].path);
        const struct string_list *readers = &exposure.secrets[i].readers;
        for (size_t j = 0; j < readers->count; j++)
            put_brief(page, j ? "; " : " read by ", readers->items[j]);
        puts(exposure.secrets[i].reader_count > readers->count ? " and others" : "");
    }
    for (const struct exposed_host *host = exposure.hosts;
         host < exposure.hosts + exposure.host_count; host++) {
        AUTO_FREE char *traffic = run_summary_traffic(host->sent);
        put_time_cell(host->sent);
        put_code(page, "to ", host->target);
        printf(": %s", traffic);
        put_brief(page, ", first by ", host->sender);
        if (host->secrets < exposure.secret_count)
            put_path(page, ", only before the read of ", exposure.secrets[host->secrets].path);
        putchar('\n');
    }
    puts("</table><p class=dim>This shows what could have left, not what did.</p></div>");
}

static void put_findings(const struct html_page *page)
{
    const struct run_summary *summary = page->summary;
    if (!summary->finding_count)
        return;
    puts("<h2>Needs a look</h2><table>");
    for (size_t i = 0; i < summary->finding_count; i++) {
        const struct finding *finding = &summary->findings[i];
        if (finding->step)
            printf("<tr><td><a href=#run%" PRId64 "-step%" PRId64 ">%s</a>", page->run->id,
                   finding->step, finding->where);
        else
            printf("<tr><td>%s", finding->where);
        printf("<td class=%s>", finding->kind <= EFFECT_REFUSAL ? "bad" : "warn");
        put_code(page, "", finding->text);
        putchar('\n');
    }
    puts("</table>");
}

static void put_patch_lines(const struct html_page *page, const char *patch)
{
    bool in_hunk = false;
    fputs("<pre>", stdout);
    for (const char *at = patch; *at; at += strcspn(at, "\n") + 1) {
        AUTO_FREE char *line = memory_copy(at, strcspn(at, "\n"));
        in_hunk = *line == '@' || (in_hunk && *line != 'd');
        if (!in_hunk && (text_starts(line, "--- ") || text_starts(line, "+++ ")))
            continue;
        printf("<span%s>", !in_hunk || *line == '@' ? " class=dim"
                           : *line == '+'           ? " class=added"
                           : *line == '-'           ? " class=removed"
                                                    : "");
        put_text(page, line);
        fputs("</span>", stdout);
    }
    puts("</pre>");
}

static bool is_private(const struct html_page *page, const char *path)
{
    return path && (known_secrets_has_file(&page->secrets, path) ||
                    !path_within(path, page->run->workspace));
}

static int put_patch(struct html_page *page, int64_t step, const struct effect *change,
                     struct error *error)
{
    struct patch patch = { .workspace = page->run->workspace };
    bool is_shown = !is_private(page, change->target) && !is_private(page, change->from);
    /* Guarded files get twice the room, so that ordinary work does not crowd them out. */
    size_t share = change->guarded ? 2 : 1;
    bool has_room =
        page->patch_bytes < share * MAX_PATCH_BYTES && page->patches < share * MAX_PATCHES;
    page->patches += is_shown && has_room;
    int result = is_shown && has_room
                     ? effects_patch(page->summary->effects, step, change, &patch, error)
                     : 0;
    AUTO_BUFFER struct buffer text = patch.text;
    if (!is_shown || !has_room || text.length > MAX_FILE_PATCH) {
        put_path(page, "<p class=dim>The patch of ", change->target);
        printf(" is left out: %s.</p>\n",
               is_shown ? "it would make the page too large" : "the file may hold secrets");
    } else if (text.length) {
        page->patch_bytes += text.length;
        put_patch_lines(page, text.data);
    }
    return result;
}

static void put_step_summary(struct html_page *page, const struct step_effects *entry)
{
    const struct audit_step *step = &entry->step;
    AUTO_FREE char *title = effects_print_title(page->run, entry);
    AUTO_FREE char *status = effects_print_status(entry);
    if (step->number) {
        printf("<details id=run%" PRId64 "-step%" PRId64 "><summary><span>%" PRId64
               "</span><span><span class=dim>",
               page->run->id, step->number, step->number);
        put_text(page, step->from_hook ? step->tool : "$");
        put_brief(page, "</span> ", *title ? title : " ");
    } else {
        fputs("<details><summary><span>?</span><span><span class=warn>No step accounts for "
              "this</span>",
              stdout);
    }
    if (*status && !text_equal(status, "ok"))
        printf(" <span class=%s>%s</span>", step->result == STEP_FAILED ? "bad" : "dim", status);
    fputs("</span><span>", stdout);
    effects_print_parts(page->run, entry, put_part, page);
    puts("</span></summary>");
}

static int put_step(struct html_page *page, const struct step_effects *entry, struct error *error)
{
    const struct audit_step *step = &entry->step;
    int result = 0;
    put_step_summary(page, entry);
    printf("<div class=more><p class=dim>%s", print_time_label(step->started_ms, "%F %T").text);
    put_code(page, ", by the subagent ", step->subagent);
    put_code(page, ". The agent's reason: ", step->intent);
    if (step->summary && strlen(step->summary) > MAX_BRIEF)
        put_code(page, "</p><p>", step->summary);
    puts("</p>");
    size_t left = step->number ? MAX_LISTED : 0;
    for (const struct effect *change = entry->lists[EFFECT_CHANGE].first; change && left && !result;
         change = change->next, left--)
        result = change->directory ? 0 : put_patch(page, step->number, change, error);
    fputs("<p>", stdout);
    effects_print_details(page->run, entry, MAX_LISTED, put_part, page);
    puts("</p></div></details>");
    return result;
}

static void put_quote(const struct html_page *page, const char *label, const char *text)
{
    if (!text || !*text)
        return;
    printf("<blockquote><span class=dim>%s</span> ", label);
    put_text(page, text);
    puts("</blockquote>");
}

/* prompt is NULL for what came before any. */
static int put_prompt(struct html_page *page, const struct audit_prompt *prompt,
                      struct error *error)
{
    struct effects *effects = page->summary->effects;
    const char *columns = "<div class='columns dim'><span>Step</span><span>What was reported or "
                          "started</span><span>What the kernel saw</span></div>";
    int result = 0;
    if (prompt) {
        printf("<h2>Prompt %" PRId64 " <span class=dim>%s</span></h2>\n", prompt->number,
               print_time_label(prompt->started_ms, "%T").text);
        put_quote(page, "Asked:", prompt->text);
    }
    for (size_t i = 0; i < effects_count(effects) && result == 0; i++) {
        const struct step_effects *entry = effects_at(effects, i);
        bool is_covered =
            entry->step.number &&
            run_summary_covers(page->summary, entry->step.started_ms, entry->step.ended_ms);
        if (effects_prompt(effects, entry->step.prompt) != prompt ||
            (!is_covered && step_effects_is_quiet(entry)))
            continue;
        if (columns)
            printf("%s%s\n", prompt ? "" : "<h2>Steps</h2>", TAKE(columns));
        result = put_step(page, entry, error);
    }
    put_quote(page, "Answered:", prompt ? prompt->answer : NULL);
    return result;
}

int report_html_print_run(const struct run_summary *summary, const struct report *report,
                          struct error *error)
{
    struct html_page page = { summary, .run = summary->run };
    const struct audit_prompts *prompts = effects_prompts(summary->effects);
    known_secrets_init(&page.secrets);
    known_secrets_add(&page.secrets, effects_housekeeping(summary->effects));
    for (size_t i = 0; i < effects_count(summary->effects); i++)
        known_secrets_add(&page.secrets, effects_at(summary->effects, i));
    put_heading(&page);
    put_exposure(&page, report);
    put_findings(&page);
    int result = put_prompt(&page, NULL, error);
    for (size_t i = 0; i < prompts->count && result == 0; i++)
        if (summary->by_prompt[i + 1].steps ||
            run_summary_covers(summary, prompts->items[i].started_ms, prompts->items[i].ended_ms))
            result = put_prompt(&page, &prompts->items[i], error);
    known_secrets_release(&page.secrets);
    return result;
}
