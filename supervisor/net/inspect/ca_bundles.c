#include "supervisor/net/inspect/ca_bundles.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/core/system_cas.h"
#include "supervisor/rules/environment.h"

#include <fcntl.h>

enum { MAX_BUNDLE = 16 * 1024 * 1024 };

/* Each of these takes the place of a program's whole trust store. */
static const char *const bundle_variables[] = { "SSL_CERT_FILE", "CURL_CA_BUNDLE",
                                                "REQUESTS_CA_BUNDLE" };

/* These also override a file that the tool's settings name, such as git's http.sslCAInfo. Without
 * them the tool reads one of the above, or the system's bundle. */
static const char *const tool_variables[] = {
    "GIT_SSL_CAINFO",
    "PIP_CERT",
    "AWS_CA_BUNDLE",
    "CARGO_HTTP_CAINFO",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
};

/* And these add to it. */
static const char *const authority_variables[] = { "NODE_EXTRA_CA_CERTS", "DENO_CERT" };

static const char *value_in(const struct string_list *environment, const char *variable)
{
    AUTO_FREE char *start = string_format("%s=", variable);
    for (size_t i = 0; i < environment->count; i++)
        if (text_starts(environment->items[i], start))
            return environment->items[i] + strlen(start);
    return NULL;
}

struct bundle {
    const char *name;
    const char *pem;
    const char *source; /* a file whose certificates are in it already, or NULL */
};

static char *add_file(struct plan *plan, const char *name, const char *pem)
{
    char *path = path_join(plan->folder, name);
    plan_add_replacement(plan, path, pem);
    return path;
}

/* A variable that named a file, such as a company's authority, keeps that file's certificates. */
static void add_bundle(struct plan *plan, struct bundle bundle, const char *const *variables,
                       size_t count)
{
    AUTO_FREE char *common = add_file(plan, bundle.name, bundle.pem);
    for (size_t i = 0; i < count; i++) {
        const char *former = value_in(&plan->environment, variables[i]);
        AUTO_FREE char *own = NULL;
        if (former && !text_equal(former, bundle.source)) {
            AUTO_FREE char *name = string_format("%s.pem", variables[i]);
            AUTO_BUFFER struct buffer pem = { 0 };
            buffer_add_text(&pem, bundle.pem);
            system_cas_add_file(&pem, former);
            own = add_file(plan, name, pem.data);
        }
        environment_set(&plan->environment, variables[i], own ?: common);
    }
}

/* GnuTLS, and so wget, reads no variable, and a tool's configuration may name this file. The
 * authority comes last, so a reader that goes by the real file's size still gets that whole. */
static void add_to_system_bundle(struct plan *plan, const char *authority)
{
    AUTO_FREE char *path = io_real_path(X509_get_default_cert_file());
    AUTO_BUFFER struct buffer pem = { 0 };
    if (io_read_file(AT_FDCWD, path, MAX_BUNDLE, &pem) < 0)
        return;
    buffer_add_format(&pem, "\n%s", authority);
    plan_add_replacement(plan, path, pem.data);
}

void ca_bundles_plan(struct plan *plan, const char *authority, const char *trusted, bool required)
{
    AUTO_STRINGS struct string_list variables = { 0 };
    for (size_t i = 0; i < COUNT_OF(bundle_variables); i++)
        string_list_add(&variables, bundle_variables[i]);
    for (size_t i = 0; i < COUNT_OF(tool_variables); i++)
        if (required || value_in(&plan->environment, tool_variables[i]))
            string_list_add(&variables, tool_variables[i]);
    AUTO_FREE char *all = string_format("%s%s", authority, trusted);
    add_bundle(plan,
               (struct bundle){ "ca-bundle.pem", all, getenv(X509_get_default_cert_file_env()) },
               (const char *const *)variables.items, variables.count);
    add_bundle(plan, (struct bundle){ "ca.pem", authority, NULL }, authority_variables,
               COUNT_OF(authority_variables));
    add_to_system_bundle(plan, authority);
}
