#include "tui/cli/print/log_text.h"

#include "audit/report/report.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "tui/cli/print/print.h"

#include <inttypes.h>

#define COLUMNS "%-8s  %-10s  %-5s  %-10s  %-7s  "

enum { RUN_WIDTH = 10, MAX_TEXT = 300 };

static bool is_within(const char *path, const char *folder)
{
    return folder && *folder && !text_equal(folder, "/") && path_within(path, folder);
}

static bool is_routine(const struct audit_row *row)
{
    bool allowed_read =
        row->decision && row->request.kind == KIND_READ && row->verdict == VERDICT_ALLOW;
    bool unasked = row->by <= BY_DEFAULT;
    if (!allowed_read || !unasked || row->secret)
        return false;
    return !is_within(row->target, row->home) && !is_within(row->target, row->project) &&
           !is_within(row->target, row->workspace);
}

static void print_columns(struct log_text *log, const struct audit_row *row, const char *by)
{
    struct label day = print_time_label(row->time_ms, "%F");
    if (!*log->day)
        printf("%7s  " COLUMNS "%s\n", "ID", "TIME", "RUN", "", "BY", "OP", "TARGET");
    if (!text_equal(day.text, log->day))
        printf("%7s  %s\n", "", print_time_label(row->time_ms, "%F %a %Z").text);
    snprintf(log->day, sizeof log->day, "%.15s", day.text);

    AUTO_BUFFER struct buffer run = { 0 };
    if (row->run)
        buffer_add_format(&run, "%" PRId64 " ", row->run);
    if (row->run_name)
        text_add_safe(&run, row->run_name, strlen(row->run_name), true);
    if (run.length > RUN_WIDTH) {
        buffer_resize(&run, RUN_WIDTH - 1);
        buffer_add_byte(&run, '+');
    }
    const char *verdict = !row->decision                 ? row->kind
                          : row->verdict == VERDICT_DENY ? "DENY"
                                                         : "allow";
    AUTO_FREE char *op = text_safe(text_equal(row->op, row->kind) && !row->decision ? "" : row->op);
    printf("%7" PRId64 "  " COLUMNS, row->id, print_time_label(row->time_ms, "%T").text,
           buffer_text(&run), verdict, by, op);
}

static char *describe_path(const struct audit_row *row, const char *path)
{
    return row->home && *path == '/' ? path_abbreviate(path, row->home) : string_copy(path);
}

static void add_remark(struct buffer *remarks, const char *before, const char *text)
{
    if (text && *text)
        buffer_add_format(remarks, "%s%s%s", remarks->length ? "; " : "", before, text);
}

static void add_remarks(struct buffer *remarks, const struct audit_row *row)
{
    bool refused = row->decision && row->verdict == VERDICT_DENY;
    add_remark(remarks, "", row->secret ? "secret" : NULL);
    if (row->last_ms / 1000 > row->time_ms / 1000) {
        bool same_day = text_equal(print_time_label(row->last_ms, "%F").text,
                                   print_time_label(row->time_ms, "%F").text);
        add_remark(remarks, "last at ",
                   print_time_label(row->last_ms, same_day ? "%T" : "%F %T").text);
    }
    add_remark(remarks, "", refused || text_equal(row->result, "ok") ? NULL : row->result);
    if (row->decision && row->has_status && row->status) {
        AUTO_FREE char *status = string_format("%d", row->status);
        add_remark(remarks, "status ", status);
    }
    if (row->bytes_out || row->bytes_in) {
        add_remark(remarks, "sent ", size_label(row->bytes_out).text);
        add_remark(remarks, "received ", size_label(row->bytes_in).text);
    }
    add_remark(remarks, "", refused || row->sensitive ? row->rule : NULL);
    add_remark(remarks, "by ", text_equal(row->kind, "run") ? NULL : row->who);
    add_remark(remarks, "for ", text_equal(row->lifetime, "once") ? NULL : row->lifetime);
    add_remark(remarks, "", row->reason);
}

static void print_row(struct log_text *log, const struct audit_row *row)
{
    size_t max = log->whole ? SIZE_MAX : MAX_TEXT;
    const struct request *request = &row->request;
    bool exec = row->decision && request->kind == KIND_EXEC;
    print_columns(log, row, row->decision ? decided_by_name(row->by) : "");
    AUTO_FREE char *target =
        exec && !log->whole ? report_command(row->target) : describe_path(row, row->target);
    print_escaped_text(target, max);
    if (request->other) {
        AUTO_FREE char *other = describe_path(row, request->other);
        fputs(request->arriving && request->op != OP_SYMLINK ? " <- " : " -> ", stdout);
        print_escaped_text(other, max);
    }
    if (row->count > 1)
        printf("  x%" PRId64, row->count);
    AUTO_BUFFER struct buffer remarks = { 0 };
    add_remarks(&remarks, row);
    if (remarks.length) {
        fputs("  [", stdout);
        print_escaped_text(remarks.data, max);
        putchar(']');
    }
    putchar('\n');
}

void log_text_flush(struct log_text *log)
{
    if (log->folded && log->folded_count == 1) {
        print_row(log, log->folded);
    } else if (log->folded) {
        log->folded->op = op_name(OP_READ);
        print_columns(log, log->folded, decided_by_name(log->folded->by));
        printf("(%" PRId64 " routine reads)\n", log->folded_count);
    }
    audit_row_free(TAKE(log->folded));
    log->folded_count = 0;
}

void log_text_add(struct log_text *log, const struct audit_row *row)
{
    bool folds = !log->whole && is_routine(row);
    if (log->folded && (!folds || log->folded->run != row->run))
        log_text_flush(log);
    if (!folds) {
        print_row(log, row);
        return;
    }
    if (!log->folded)
        log->folded = audit_row_copy(row);
    log->folded_count += row->count;
}
