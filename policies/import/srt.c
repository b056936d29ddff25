/* srt.c - srt's settings, which are also the `sandbox` part of Claude Code's. They are read as srt
 * reads them on Linux. */
#include "policies/import/importer.h"

#include "policies/parse/tokens.h"
#include "share/base/memory.h"
#include "share/base/text.h"

/* Adds a rule for each path under the key. Each allowed one also joins the set, unless that is
 * NULL. */
static void add_allowed(struct importer *importer, struct json_object *files, const char *key,
                        enum kind kind, const char *base, struct string_list *set)
{
    AUTO_STRINGS struct string_list paths = { 0 };
    importer_take_words(importer, files, key, &paths);
    for (size_t i = 0; i < paths.count; i++) {
        const char *path = paths.items[i];
        AUTO_FREE char *from = string_format("%s %s", key, path);
        AUTO_FREE char *word = NULL;
        size_t size = strlen(path) - (text_ends(path, "/**") ? 3 : 0);
        if (kind == KIND_WRITE && strcspn(path, "*?[") < size)
            importer_skip(importer, from, "on Linux, srt ignores a pattern there too");
        else
            word = importer_plain_pattern(importer, from, VERDICT_ALLOW, base, path);
        if (word)
            importer_add_path(importer, from, VERDICT_ALLOW, kind, word);
        if (word && set)
            path_set_add(set, importer, word);
    }
}

static void add_denied(struct importer *importer, struct json_object *files, const char *key,
                       enum kind kind, const char *base, const struct string_list *exceptions)
{
    AUTO_STRINGS struct string_list paths = { 0 };
    importer_take_words(importer, files, key, &paths);
    for (size_t i = 0; i < paths.count; i++) {
        AUTO_FREE char *from = string_format("%s %s", key, paths.items[i]);
        AUTO_FREE char *word =
            importer_plain_pattern(importer, from, VERDICT_DENY, base, paths.items[i]);
        if (word)
            importer_add_denial(importer, from, kind, word,
                                exceptions && path_set_has_within(exceptions, importer, word));
    }
}

/* allowRead wins within denyRead, but denyWrite wins over allowWrite. */
static void add_files(struct importer *importer, struct json_object *files, const char *base)
{
    AUTO_STRINGS struct string_list readable = { 0 };
    add_allowed(importer, files, "allowRead", KIND_READ, base, &readable);
    string_list_sort(&readable);
    add_denied(importer, files, "denyRead", KIND_READ, base, &readable);
    add_allowed(importer, files, "allowWrite", KIND_WRITE, base, NULL);
    add_denied(importer, files, "denyWrite", KIND_WRITE, base, NULL);
    importer_skip_rest(importer, files, "filesystem.", NULL);
}

static void add_hosts(struct importer *importer, struct json_object *network, const char *key,
                      enum verdict verdict)
{
    AUTO_STRINGS struct string_list hosts = { 0 };
    importer_take_words(importer, network, key, &hosts);
    for (size_t i = 0; i < hosts.count; i++) {
        AUTO_FREE char *from = string_format("%s %s", key, hosts.items[i]);
        importer_add_host(importer, from, verdict, hosts.items[i]);
    }
}

static void add_network(struct importer *importer, struct json_object *network)
{
    add_hosts(importer, network, "deniedDomains", VERDICT_DENY);
    add_hosts(importer, network, "deniedResolvedAddresses", VERDICT_DENY);
    add_hosts(importer, network, "allowedDomains", VERDICT_ALLOW);
    AUTO_STRINGS struct string_list sockets = { 0 };
    importer_take_words(importer, network, "allowUnixSockets", &sockets);
    for (size_t i = 0; i < sockets.count; i++) {
        AUTO_FREE char *from = string_format("allowUnixSockets %s", sockets.items[i]);
        importer_skip(importer, from, "on Linux, srt ignores it too; see `allow connect`");
    }
    importer_skip_rest(importer, network, "network.", NULL);
}

static void add_credential_file(struct importer *importer, struct json_object *file,
                                const char *base)
{
    const char *path = json_get_name(file, "path");
    AUTO_FREE char *from = string_format("credentials.files %s", path ?: "entry");
    if (!path || !*path) {
        importer_skip(importer, from, "it has no path");
        return;
    }
    AUTO_FREE char *word = importer_plain_pattern(importer, from, VERDICT_DENY, base, path);
    if (word)
        importer_add_path(importer, from, VERDICT_DENY, KIND_READ, word);
    if (word && text_equal(json_get_name(file, "mode"), "mask"))
        importer_note(importer, "%s is denied, not masked; see `secret`", from);
}

static void add_credential_variable(struct importer *importer, struct json_object *variable,
                                    bool may_send_secrets)
{
    const char *name = json_get_name(variable, "name");
    AUTO_FREE char *from = string_format("credentials.envVars %s", name ?: "entry");
    if (!name || !importer_is_variable(name)) {
        importer_skip(importer, from, "it names no variable");
        return;
    }
    hash_table_put(&importer->withheld, name, strlen(name), importer);
    if (!text_equal(json_get_name(variable, "mode"), "mask")) {
        importer_note(importer,
                      "%s has no line: a run gets a variable only if an `env` line or its profile "
                      "passes it, which `run --dry-run` shows",
                      from);
        return;
    }
    AUTO_STRINGS struct string_list hosts = { 0 };
    importer_take_words(importer, variable, "injectHosts", &hosts);
    AUTO_BUFFER struct buffer line = { 0 };
    buffer_add_format(&line, "secret %s", name);
    bool valid = hosts.count > 0;
    for (size_t i = 0; i < hosts.count; i++) {
        bool subdomains = text_starts(hosts.items[i], "*.");
        valid &= *hosts.items[i] != '-'; /* which would be an option, such as --command */
        buffer_add_text(&line, subdomains ? " *" : " ");
        token_quote(&line, hosts.items[i] + subdomains);
    }
    AUTO_FREE char *why = string_format(
        "Claude Code ignores it in a project's file; add `%s` if you mean to", line.data);
    if (!valid)
        importer_skip(importer, from, "a `secret` line needs the hosts that may get the value");
    else if (!may_send_secrets)
        importer_skip(importer, from, why);
    else
        importer_add(importer, from, "%s", line.data);
}

static void add_credentials(struct importer *importer, struct json_object *credentials,
                            const char *base, bool may_send_secrets)
{
    AUTO_JSON struct json_object *files =
        importer_take(importer, credentials, "files", json_type_array);
    for (size_t i = 0; files && i < json_object_array_length(files); i++)
        add_credential_file(importer, json_object_array_get_idx(files, i), base);
    AUTO_JSON struct json_object *variables =
        importer_take(importer, credentials, "envVars", json_type_array);
    for (size_t i = 0; variables && i < json_object_array_length(variables); i++)
        add_credential_variable(importer, json_object_array_get_idx(variables, i),
                                may_send_secrets);
    importer_skip_rest(importer, credentials, "credentials.", NULL);
}

void import_sandbox(struct importer *importer, struct json_object *settings, const char *base,
                    bool may_send_secrets)
{
    AUTO_JSON struct json_object *files =
        importer_take(importer, settings, "filesystem", json_type_object);
    AUTO_JSON struct json_object *network =
        importer_take(importer, settings, "network", json_type_object);
    AUTO_JSON struct json_object *credentials =
        importer_take(importer, settings, "credentials", json_type_object);
    add_files(importer, files, base);
    add_network(importer, network);
    add_credentials(importer, credentials, base, may_send_secrets);
}

void import_srt(struct importer *importer, struct json_object *settings)
{
    import_sandbox(importer, settings, "$WORKSPACE", true);
    importer_skip_rest(importer, settings, "", NULL);
    importer_note(importer, "srt refuses all other hosts and writes. Here the workspace is "
                            "writable, and the rest is asked about; `default connect deny` and "
                            "`default write deny` refuse it");
}
