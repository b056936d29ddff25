#include "supervisor/helpers/review/review_job.h"

#include "policies/content/harmless.h"
#include "policies/redact/redact.h"
#include "policies/risk/risk.h"
#include "share/base/line_diff.h"
#include "share/base/memory.h"

#include <limits.h>
#include <string.h>

enum { CONTEXT_LINES = 2 };

struct preview {
    struct buffer text;
    size_t changes_left_out;
};

/* What the run has added is shown as it is: a command could hide in a redacted value. */
static void add_line(char mark, const char *line, size_t length, void *data)
{
    struct preview *preview = data;
    if (preview->changes_left_out || preview->text.length + length > MAX_PREVIEW_BYTES) {
        preview->changes_left_out += mark == '+' || mark == '-';
        return;
    }
    AUTO_BUFFER struct buffer text = { 0 };
    for (size_t i = 0; i < length; i++) {
        if (line[i] && line[i] != '\t')
            buffer_add_byte(&text, line[i]);
        else
            buffer_add_text(&text, line[i] ? "    " : "\\0");
    }
    AUTO_FREE char *redacted = mark == '+' ? NULL : redact_text(buffer_text(&text));
    buffer_add_format(&preview->text, "%c%s\n", mark, mark == '@' ? "@" : redacted ?: buffer_text(&text));
}

static void review(const struct buffer *input, int fd, struct buffer *output)
{
    struct buffer format, path, workspace, git_common_dir, notes, content,
        trusted[MAX_TRUSTED_VERSIONS];
    struct buffer *fixed[] = { &format, &path,    &workspace, &git_common_dir,
                               &notes,  &content, &trusted[0] };
    size_t offset = 0, count = 1;
    for (size_t i = 0; i < COUNT_OF(fixed); i++)
        if (!job_next_part(input, &offset, fixed[i]))
            return;
    while (count < COUNT_OF(trusted) && job_next_part(input, &offset, &trusted[count]))
        count++;

    AUTO_BUFFER struct buffer new_notes = { 0 };
    struct content_change change = {
        .format = (enum file_format)format.data[0],
        .path = path.data,
        .workspace = workspace.data,
        .git_common_dir = git_common_dir.length ? git_common_dir.data : NULL,
        .bases = trusted,
        .base_count = count,
        .content = &content,
        .remote_notes = &notes,
        .new_remote_notes = &new_notes,
    };
    AUTO_STRINGS struct string_list hook_folders = { 0 };
    char harmless =
        (char)(change.format != FORMAT_NONE && change_is_harmless(&change, &hook_folders));
    /* The supervisor may still ask about a harmless change of git's configuration. */
    struct preview preview = { 0 };
    if (!harmless || change.format == FORMAT_GIT_CONFIG)
        line_diff(&trusted[0], &content, CONTEXT_LINES, add_line, &preview);
    if (preview.changes_left_out)
        buffer_add_format(&preview.text, "! %zu more changed lines are too long to show\n",
                          preview.changes_left_out);

    job_add_part(output, &harmless, 1);
    job_add_part(output, preview.text.data, preview.text.length);
    AUTO_FREE char *risk = preview.text.length ? risk_of_change(&change) : NULL;
    job_add_text(output, risk);
    job_add_part(output, new_notes.data, new_notes.length);
    for (size_t i = 0; i < hook_folders.count; i++)
        job_add_text(output, hook_folders.items[i]);
    buffer_release(&preview.text);
}

const struct job_spec review_job = {
    .process_name = "gatehouse-diff",
    .title = "review",
    .consequence = "a write to a guarded file is refused",
    .max_output = (size_t)8 * MAX_PREVIEW_BYTES,
    .timeout_ms = 20 * 1000,
    .run = review,
};
