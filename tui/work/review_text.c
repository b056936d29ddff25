/* review_text.c - a review as a person reads it. Every line of the run's own text is indented
 * behind a label, so that it cannot pass for one of gatehouse's. */
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/units.h"
#include "share/base/xdg_dirs.h"
#include "tui/work/work_review.h"

#include <inttypes.h>
#include <stdarg.h>
#include <sys/param.h>

enum { LABEL_WIDTH = 11, BRIEF_ITEMS = 5, BRIEF_LINES = 3, MAX_PATH_WIDTH = 44, MIN_WIDTH = 20 };

#define PLAIN ""
#define BOLD "\033[1m"
#define RED "\033[31m"
#define GREEN "\033[32m"
#define YELLOW "\033[33m"
#define CYAN "\033[36m"

struct review_writer {
    struct json_object *review;
    struct buffer *out;
    bool whole, color;
    size_t columns;
    char *home;
};

static void add_styled(const struct review_writer *writer, const char *style, const char *safe,
                       size_t size)
{
    bool styled = writer->color && *style;
    buffer_add_format(writer->out, "%s%.*s%s", styled ? style : "", (int)size, safe,
                      styled ? "\033[m" : "");
}

/* How many bytes fit, ending at a space if there is one. */
static size_t fit(const char *safe, size_t width)
{
    size_t size = 0, space = 0;
    for (size_t shown = 0; safe[size] && (shown < width || (safe[size] & 0xc0) == 0x80); size++) {
        shown += (safe[size] & 0xc0) != 0x80;
        space = safe[size] == ' ' ? size : space;
    }
    return safe[size] && safe[size] != ' ' && space > width / 2 ? space : size;
}

/* Wraps text behind its label. Unless the review is whole, only the first lines are shown. */
static void add_text(const struct review_writer *writer, const char *label, const char *style,
                     const char *text)
{
    size_t width = MAX(writer->columns, LABEL_WIDTH + MIN_WIDTH + 3) - LABEL_WIDTH - 3, lines = 0;
    AUTO_FREE char *copy = string_copy(text);
    for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
        AUTO_FREE char *safe = text_safe(line);
        for (const char *at = safe; *at; at += *at == ' ') {
            if (!writer->whole && lines == BRIEF_LINES)
                return buffer_add_format(writer->out, "  %-*s ...\n", LABEL_WIDTH, "");
            size_t size = fit(at, width);
            buffer_add_format(writer->out, "  %-*s ", LABEL_WIDTH, lines++ ? "" : label);
            add_styled(writer, style, at, size);
            buffer_add_byte(writer->out, '\n');
            at += size;
        }
    }
}

__attribute__((format(printf, 4, 5))) static void add_line(const struct review_writer *writer,
                                                           const char *label, const char *style,
                                                           const char *format, ...)
{
    AUTO_FREE char *line = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&line, format, arguments);
    va_end(arguments);
    if (length < 0)
        abort();
    AUTO_FREE char *safe = text_safe(line);
    add_text(writer, label, style, safe);
}

static size_t length_of(const struct review_writer *writer, const char *key)
{
    struct json_object *array = json_get(writer->review, key, json_type_array);
    return array ? json_object_array_length(array) : 0;
}

static struct json_object *item_of(const struct review_writer *writer, const char *key,
                                   size_t index)
{
    return json_object_array_get_idx(json_get(writer->review, key, json_type_array), index);
}

static size_t shown_of(const struct review_writer *writer, size_t count)
{
    return writer->whole || count <= BRIEF_ITEMS + 1 ? count : BRIEF_ITEMS;
}

static void add_rest(const struct review_writer *writer, size_t count)
{
    if (shown_of(writer, count) < count)
        add_line(writer, "", PLAIN, "and %zu more", count - shown_of(writer, count));
}

static void add_list(const struct review_writer *writer, const char *label, const char *style,
                     const char *key)
{
    for (size_t i = 0; i < shown_of(writer, length_of(writer, key)); i++) {
        AUTO_FREE char *text = json_to_text(item_of(writer, key, i));
        /* What a service printed has several lines. Elsewhere a newline is part of a name. */
        if (text_equal(key, "services"))
            add_text(writer, i ? "" : label, style, text);
        else
            add_line(writer, i ? "" : label, style, "%s", text);
    }
    add_rest(writer, length_of(writer, key));
}

static void add_count(struct buffer *text, int64_t count, const char *one, const char *many)
{
    if (count)
        buffer_add_format(text, ", %" PRId64 " %s", count, count == 1 ? one : many);
}

static char *describe_ending(const struct review_writer *writer)
{
    struct json_object *review = writer->review;
    const char *state = json_get_name(review, "state");
    struct buffer text = { 0 };
    if (!state)
        buffer_add_text(&text, "its run is no longer in the history");
    else if (text_equal(state, "died"))
        buffer_add_text(&text, "its supervisor was killed");
    else if (!json_get_int(review, "ended_ms"))
        buffer_add_text(&text, "still running");
    else
        buffer_add_format(
            &text, "%s (%" PRId64 ") after %s", state, json_get_int(review, "status"),
            duration_label(json_get_int(review, "ended_ms") - json_get_int(review, "started_ms"))
                .text);
    add_count(&text, json_get_int(review, "refusals"), "REFUSED", "REFUSED");
    add_count(&text, (int64_t)length_of(writer, "limits"), "LIMIT HIT", "LIMITS HIT");
    add_count(&text, (int64_t)length_of(writer, "services"), "SERVICE FAILED", "SERVICES FAILED");
    return buffer_take(&text);
}

static void add_heading(const struct review_writer *writer)
{
    struct json_object *review = writer->review;
    AUTO_FREE char *name = json_get_text(review, "name");
    AUTO_FREE char *title =
        json_get_int(review, "run")
            ? string_format("Run %" PRId64 ", %s: ", json_get_int(review, "run"), name)
            : string_format("%s: ", name);
    AUTO_FREE char *safe = text_safe(title);
    AUTO_FREE char *ending = describe_ending(writer);
    add_styled(writer, BOLD, safe, strlen(safe));
    add_styled(writer, json_get_bool(review, "clean") ? GREEN : RED, ending, strlen(ending));
    buffer_add_byte(writer->out, '\n');
}

static void add_words(const struct review_writer *writer)
{
    struct json_object *review = writer->review;
    AUTO_FREE char *prompt = json_get_text(review, "prompt");
    AUTO_FREE char *command = json_get_text(review, "command");
    AUTO_FREE char *answer = json_get_text(review, "answer");
    int64_t later = json_get_int(review, "prompts") - 1;
    add_text(writer, prompt ? "You asked" : "Command", PLAIN, prompt ?: command ?: "");
    if (prompt && later > 0)
        add_line(writer, "", PLAIN, "(and %" PRId64 " later prompt%s)", later,
                 later == 1 ? "" : "s");
    bool printed = text_equal(json_get_name(review, "answer_from"), "output");
    const char *shown = answer ?: "";
    /* Of what a program printed, the end matters. */
    for (size_t at = strlen(shown), lines = 0; printed && !writer->whole && at > 1; at--)
        if (answer[at - 2] == '\n' && ++lines == BRIEF_LINES)
            shown = answer + at - 1;
    add_text(writer, printed ? "It printed" : "It said", PLAIN, shown);
}

static void add_refusals(const struct review_writer *writer)
{
    size_t count = length_of(writer, "refused_requests");
    for (size_t i = 0; i < shown_of(writer, count); i++) {
        struct json_object *request = item_of(writer, "refused_requests", i);
        AUTO_FREE char *target = json_get_text(request, "target");
        AUTO_FREE char *folder = json_get_text(writer->review, "folder");
        AUTO_FREE char *shown =
            *target == '/' ? path_abbreviate(target, writer->home) : string_copy(target);
        bool inside = folder && path_within(target, folder) && target[strlen(folder)];
        const char *by = json_get_name(request, "by");
        add_line(writer, i ? "" : "Refused", RED, "%s %s (%s)", json_get_name(request, "kind"),
                 inside ? target + strlen(folder) + 1 : shown,
                 text_equal(by, "person")                              ? "by you"
                 : text_equal(by, "rule") || text_equal(by, "default") ? "by a rule"
                                                                       : "nobody answered");
    }
    add_rest(writer, count);
}

static char *name_file(struct json_object *file)
{
    AUTO_FREE char *path = json_get_text(file, "path");
    AUTO_FREE char *from = json_get_text(file, "from");
    AUTO_FREE char *name = string_format("%s%s%s", from ?: "", from ? " -> " : "", path);
    return text_safe(name);
}

static void add_file(const struct review_writer *writer, const char *label,
                     struct json_object *file, size_t width)
{
    AUTO_FREE char *name = name_file(file);
    AUTO_BUFFER struct buffer line = { 0 };
    const char *later = json_get_name(file, "runs_later"), *change = json_get_name(file, "change");
    bool guarded = json_get_bool(file, "guarded");
    buffer_add_format(&line, "%-*s ", (int)width, name);
    if (!text_equal(change, "modified") && !text_equal(change, "renamed"))
        buffer_add_format(&line, " %s",
                          text_equal(change, "history") ? "only in a commit" : change);
    if (json_get_int(file, "added"))
        buffer_add_format(&line, " +%" PRId64, json_get_int(file, "added"));
    if (json_get_int(file, "removed"))
        buffer_add_format(&line, " -%" PRId64, json_get_int(file, "removed"));
    if (later || guarded)
        buffer_add_format(&line, "  (%s)", guarded ? "GUARDED, not approved" : later);
    add_text(writer, label, guarded ? RED : later ? YELLOW : PLAIN, line.data);
}

/* Those that run later come first, and none of them is left out. */
static void add_files(const struct review_writer *writer, bool later)
{
    size_t count = length_of(writer, "files"), first_plain = 0, width = 0;
    while (first_plain < count &&
           (json_get_name(item_of(writer, "files", first_plain), "runs_later") ||
            json_get_bool(item_of(writer, "files", first_plain), "guarded")))
        first_plain++;
    size_t start = later ? 0 : first_plain;
    size_t end = later ? first_plain : first_plain + shown_of(writer, count - first_plain);
    for (size_t i = start; i < end; i++) {
        AUTO_FREE char *name = name_file(item_of(writer, "files", i));
        width = strlen(name) <= MAX_PATH_WIDTH ? MAX(width, strlen(name)) : width;
    }
    for (size_t i = start; i < end; i++)
        add_file(writer,
                 i > start     ? ""
                 : later       ? "Runs later"
                 : first_plain ? "Other files"
                               : "Files",
                 item_of(writer, "files", i), width);
    if (!later)
        add_rest(writer, count - first_plain);
}

static void add_work(const struct review_writer *writer)
{
    struct json_object *review = writer->review;
    const char *state = json_get_name(review, "work");
    AUTO_FREE char *branch = json_get_text(review, "branch");
    AUTO_FREE char *into = json_get_text(review, "into");
    AUTO_FREE char *project = json_get_text(review, "project");
    AUTO_FREE char *folder = json_get_text(review, "folder");
    AUTO_FREE char *error = json_get_text(review, "error");
    AUTO_FREE char *short_project =
        project && branch ? path_abbreviate(project, writer->home) : NULL;
    if (text_equal(state, "merged") || text_equal(state, "dropped"))
        add_line(writer, "Work", PLAIN, "%s", state);
    else if (text_equal(state, "pushed"))
        add_line(writer, "Work", PLAIN, "pushed for a pull request");
    else if (!state && !error && !length_of(writer, "files"))
        add_line(writer, "Work", PLAIN, "none");
    else if (error)
        add_line(writer, "Work", RED, "cannot be examined: %s", error);
    else
        add_line(writer, "Work", PLAIN, "%s%s%s%s%s%s%s", json_get_name(review, "totals"),
                 branch ? "; " : "", branch ?: "", into ? " into " : "", into ?: "",
                 short_project ? " of " : "", short_project ?: "");
    if (folder && (writer->whole || error)) {
        AUTO_FREE char *shown = path_abbreviate(folder, writer->home);
        AUTO_FREE char *safe = text_safe(shown);
        buffer_add_format(writer->out, "  %-*s %s\n", LABEL_WIDTH, "Folder", safe);
    }
}

static const char *style_of(const char *line, bool in_hunk)
{
    if (*line == '@' || !in_hunk)
        return *line == '@' ? CYAN : BOLD;
    return *line == '+' ? GREEN : *line == '-' ? RED : PLAIN;
}

static void add_patches(const struct review_writer *writer)
{
    bool first = true;
    for (size_t i = 0; i < length_of(writer, "files"); i++) {
        AUTO_FREE char *patch = json_get_text(item_of(writer, "files", i), "patch");
        AUTO_FREE char *safe = work_safe_lines(patch ?: "");
        bool in_hunk = false;
        for (char *rest = safe, *line; (line = strsep(&rest, "\n")) && rest; first = false) {
            buffer_add_text(writer->out, first ? "\n" : "");
            in_hunk = *line == '@' || (in_hunk && *line != 'd');
            add_styled(writer, style_of(line, in_hunk), line, strlen(line));
            buffer_add_byte(writer->out, '\n');
        }
    }
}

void work_review_text(struct json_object *review, unsigned flags, size_t columns,
                      struct buffer *out)
{
    AUTO_FREE char *home = xdg_home();
    const struct review_writer writer = { review,  out, flags & REVIEW_WHOLE, flags & REVIEW_COLOR,
                                          columns, home };
    add_heading(&writer);
    add_words(&writer);
    add_refusals(&writer);
    add_list(&writer, "Limits hit", RED, "limits");
    add_list(&writer, "Services", RED, "services");
    if (json_get_int(review, "waited_ms"))
        add_line(&writer, "Waited", YELLOW, "%s for answers",
                 duration_label(json_get_int(review, "waited_ms")).text);
    add_work(&writer);
    add_list(&writer, "Conflicts", RED, "conflicts");
    add_files(&writer, true);
    add_files(&writer, false);
    add_list(&writer, "Commits", PLAIN, "commits");
    add_list(&writer, "Note", YELLOW, "remarks");
    if (writer.whole)
        add_patches(&writer);
}
