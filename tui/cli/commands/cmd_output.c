#include "audit/store/run_output.h"
#include "share/base/text.h"
#include "tui/cli/options/subcommand.h"
#include "tui/client/control_client.h"
#include "tui/client/last_run.h"

#include <inttypes.h>

enum { FOLLOW_EVERY_US = 100000, MAX_CHARACTER_BYTES = 4 };

/* Prints the text escaped, but for its tabs and newlines. Unless it is the last, a character that
 * may be cut short is left in the buffer. */
static void print_text(struct buffer *text, bool last)
{
    AUTO_BUFFER struct buffer safe = { 0 };
    size_t end = text->length;
    while (!last && end && text->length - end < MAX_CHARACTER_BYTES && text->data[end - 1] & 0x80)
        if ((text->data[--end] & 0xc0) == 0xc0)
            break;
    for (size_t start = 0, at = 0; at <= end && end; at++) {
        if (at < end && text->data[at] != '\n' && text->data[at] != '\t')
            continue;
        text_add_safe(&safe, text->data + start, at - start, false);
        buffer_add(&safe, text->data + at, at < end);
        start = at + 1;
    }
    fwrite(buffer_text(&safe), 1, safe.length, stdout);
    if (end)
        buffer_drop(text, end);
}

static void print_new(struct output_reader *reader, struct buffer *text)
{
    while (run_output_read(reader, text)) {
        if (reader->skipped) {
            fflush(stdout);
            notice_print("earlier output was dropped: only the last 4 to 8 MB are kept");
        }
        reader->skipped = false;
        print_text(text, false);
    }
    fflush(stdout);
}

/* An unfinished line, or the screen of a program that redraws it. */
static void add_unsaved(int64_t run, struct buffer *text)
{
    AUTO_JSON struct json_object *message = control_client_message("screen");
    AUTO_JSON struct json_object *reply = NULL;
    control_client_ask(run, message, &reply, &(struct error){ "" });
    AUTO_FREE char *unsaved = json_get_text(reply, "unsaved");
    buffer_add_text(text, unsaved ?: "");
}

static int print_output(const struct audit_run *run, bool follow, struct error *error)
{
    AUTO_OUTPUT_READER struct output_reader reader;
    AUTO_BUFFER struct buffer text = { 0 };
    int result = run_output_open(&reader, run);
    if (result == -ENOENT)
        return error_message(error, ENOENT,
                             "no output of run %" PRId64 " was kept: only a detached run's is",
                             run->id);
    if (result < 0)
        return error_errno(error, result, "cannot read the output of run %" PRId64, run->id);
    while (follow && !run_output_is_complete(&reader)) {
        print_new(&reader, &text);
        usleep(FOLLOW_EVERY_US);
    }
    bool complete = run_output_is_complete(&reader);
    print_new(&reader, &text);
    if (!complete)
        add_unsaved(run->id, &text);
    print_text(&text, true);
    return 0;
}

static int output(const struct arguments *arguments, struct error *error)
{
    AUTO_AUDIT struct audit *audit = NULL;
    struct audit_run *run = NULL;
    const char *name = arguments->operands.count ? arguments->operands.items[0] : "last";
    int result =
        audit_open(&audit, error) ?: last_run_find(audit, name, LAST_OR_ELSEWHERE, &run, error);
    audit_release(&audit);
    if (result == 0)
        result = print_output(run, arguments_flag(arguments, "follow"), error);
    audit_run_free(run);
    return result;
}

const struct subcommand cmd_output = {
    .name = "output",
    .operands = "[RUN]",
    .summary = "Show what a detached run printed",
    .details = "It is plain text, without colours and with secrets redacted. At least the last\n"
               "4 MB are kept, until `prune` removes the run.",
    .group = GROUP_RUNS,
    .options =
        (const struct option_spec[]){
            { "follow", NULL, "go on printing until the run ends", 'f' },
            { 0 },
        },
    .max_operands = 1,
    .run = output,
};
