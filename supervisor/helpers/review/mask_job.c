#include "supervisor/helpers/review/mask_job.h"

#include "share/base/memory.h"

#include <string.h>

/* The input is the path, edited content, and then two parts for each version. With edited content
 * the output is that restored, or nothing. Otherwise it is the parts of a struct masked_file. */
static void run(const struct buffer *input, int fd, struct buffer *output)
{
    struct buffer path, edited;
    struct masked_version version;
    AUTO_BUFFER struct buffer versions = { 0 }, result = { 0 }, names = { 0 };
    size_t offset = 0;
    if (!job_next_part(input, &offset, &path) || !job_next_part(input, &offset, &edited))
        return;
    while (job_next_part(input, &offset, &version.content) &&
           job_next_part(input, &offset, &version.retired))
        buffer_add(&versions, &version, sizeof version);
    if (edited.length) {
        if (masked_restore(path.data, (const void *)versions.data, versions.length / sizeof version,
                           &edited, &result))
            job_add_part(output, result.data, result.length);
        return;
    }
    size_t count = masked_make_version(path.data, &version, &result);
    masked_list_names(&result, &names);
    job_add_part(output, &count, sizeof count);
    job_add_part(output, result.data, count ? result.length : 0);
    job_add_part(output, names.data, names.length);
}

static const struct job_spec mask_job = {
    .process_name = "gatehouse-mask",
    .title = "masking",
    .consequence = "a file that may hold a credential is asked about",
    .max_output = (size_t)8 * MAX_MASKED_BYTES,
    .timeout_ms = 20 * 1000,
    .run = run,
};

void masked_file_release(struct masked_file *file)
{
    buffer_release(&file->content);
    buffer_release(&file->names);
}

char *masked_file_describe(const struct masked_file *file, const char *path)
{
    return string_format("%s is read with %zu credential%s masked", path, file->credentials,
                         file->credentials == 1 ? "" : "s");
}

void mask_job_add_version(struct buffer *versions, const struct masked_version *version)
{
    job_add_part(versions, version->content.data, version->content.length);
    job_add_part(versions, version->retired.data, version->retired.length);
}

int mask_job_mask(struct launcher *launcher, const char *path, const struct masked_version *version,
                  struct masked_file *file)
{
    AUTO_BUFFER struct buffer input = { 0 }, output = { 0 };
    if (!version->content.length)
        return 0;
    job_add_text(&input, path);
    job_add_text(&input, "");
    mask_job_add_version(&input, version);
    int result = job_run(&mask_job, launcher, &input, -1, &output);

    struct buffer count, masked, names;
    size_t offset = 0;
    if (result < 0 || !job_next_part(&output, &offset, &count) ||
        count.length != sizeof file->credentials || !job_next_part(&output, &offset, &masked) ||
        !job_next_part(&output, &offset, &names))
        return result ?: -EPROTO;
    memcpy(&file->credentials, count.data, count.length);
    buffer_add(&file->content, masked.data, masked.length);
    buffer_add(&file->names, names.data, names.length);
    return 0;
}

bool mask_job_finds_any(const struct buffer *content)
{
    AUTO_MASKED_FILE struct masked_file file = { 0 };
    return mask_job_mask(NULL, "", &(struct masked_version){ .content = *content }, &file) < 0 ||
           file.credentials;
}

int mask_job_restore(struct launcher *launcher, const char *path, const struct buffer *versions,
                     const struct buffer *edited, struct buffer *restored)
{
    AUTO_BUFFER struct buffer input = { 0 }, output = { 0 };
    job_add_text(&input, path);
    job_add_part(&input, edited->data, edited->length);
    buffer_add(&input, versions->data, versions->length);
    struct buffer part;
    size_t offset = 0;
    int result = job_run(&mask_job, launcher, &input, -1, &output);
    if (result < 0 || !job_next_part(&output, &offset, &part))
        return result ?: -EINVAL;
    buffer_add(restored, part.data, part.length);
    return 0;
}

/* The input is a file's content, and the output has a part for each credential of one line. */
static void list_values(const struct buffer *content, int fd, struct buffer *output)
{
    struct masked_credential *found;
    size_t count = masked_list("", content, &found);
    for (size_t i = 0; i < count; i++) {
        const char *value = content->data + found[i].value.start;
        if (strcspn(value, "\n") >= found[i].value.length)
            job_add_part(output, value, found[i].value.length);
    }
    masked_list_free(found, count);
}

static const struct job_spec values_job = {
    .process_name = "gatehouse-mask",
    .title = "masking",
    .consequence = "a file's credentials are kept out of the history only by their form",
    .max_output = (size_t)8 * MAX_MASKED_BYTES,
    .timeout_ms = 20 * 1000,
    .run = list_values,
};

int mask_job_list_values(struct launcher *launcher, const struct buffer *content,
                         struct string_list *values)
{
    AUTO_BUFFER struct buffer output = { 0 };
    int result = content->length ? job_run(&values_job, launcher, content, -1, &output) : 0;
    if (result < 0)
        return result;
    struct buffer part;
    for (size_t offset = 0; job_next_part(&output, &offset, &part);)
        string_list_add(values, part.data);
    return 0;
}
