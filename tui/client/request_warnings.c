#include "tui/client/request_warnings.h"

#include "share/base/io.h"
#include "supervisor/core/confine.h"
#include "supervisor/core/job.h"
#include "supervisor/helpers/http/host_credentials.h"
#include "supervisor/rules/setup_credentials.h"

#include <fcntl.h>

static int confine_search(const struct buffer *input, int fd, struct error *error)
{
    return confine_reader(error);
}

/* The output has no value, only what the HTTP helper tells a run's supervisor. */
static void find_hosts(const struct buffer *input, int fd, struct buffer *output)
{
    struct host_credentials found = { 0 };
    struct buffer path;
    for (size_t file = 0, offset = 0; job_next_part(input, &offset, &path); file++) {
        AUTO_FD int opened = open(path.data, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
        AUTO_BUFFER struct buffer text = { 0 };
        if (opened >= 0 && io_read_all(opened, MAX_CREDENTIAL_FILE, &text) == 0)
            host_credentials_add(&found, file, path.data, &text);
    }
    AUTO_JSON struct json_object *reply = json_object_new_object();
    host_credentials_describe(&found, reply);
    buffer_add_text(output, json_object_to_json_string(reply));
    host_credentials_release(&found);
}

static const struct job_spec credentials_job = {
    .process_name = "gatehouse-scan",
    .max_output = 1 << 20,
    .timeout_ms = 20 * 1000,
    .confine = confine_search,
    .run = find_hosts,
};

static void read_files(struct request_warnings *warnings, const struct request *request)
{
    const struct string_list *files = &warnings->credentials.files;
    if (request->kind != KIND_CONNECT || warnings->files_read || !files->count)
        return;
    warnings->files_read = true;
    AUTO_BUFFER struct buffer input = { 0 }, output = { 0 };
    for (size_t i = 0; i < files->count; i++)
        job_add_text(&input, files->items[i]);
    struct forked_job job = job_fork(&credentials_job, &input);
    struct error error;
    if (job_collect(&job, &output, &error) < 0) {
        notice_print("cannot tell which hosts your credentials are for: %s", error.message);
        return;
    }
    AUTO_JSON struct json_object *reply = json_parse_line(buffer_text(&output), output.length);
    credential_uses_read(&warnings->credentials, reply);
}

void request_warnings_open(struct request_warnings *warnings, const struct rulebook *book,
                           const struct policy *policy)
{
    setup_list_credential_files(rulebook_setup(book), policy, &warnings->credentials.files);
}

void request_warnings_release(struct request_warnings *warnings)
{
    credential_uses_release(&warnings->credentials);
    warnings->files_read = false;
}

bool request_warnings_have_credential(struct request_warnings *warnings,
                                      const struct request *request)
{
    read_files(warnings, request);
    AUTO_FREE char *warning = credential_uses_warning(&warnings->credentials, request, NULL);
    return warning != NULL;
}

char *request_warnings_text(struct request_warnings *warnings, const struct request *request)
{
    read_files(warnings, request);
    return credential_uses_warning(&warnings->credentials, request, policy_warning(request));
}

void request_warnings_set(struct request_warnings *warnings, const struct request *request,
                          struct json_object *object)
{
    AUTO_FREE char *text = request_warnings_text(warnings, request);
    json_set_text(object, "warning", text);
}
