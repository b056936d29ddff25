/* srt.c - srt's settings, which are also the `sandbox` part of Claude Code's. */
#include "policies/import/importer.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

static char *absolute(const struct import_source *source, const char *path)
{
    AUTO_FREE char *plain = memory_copy(path, strlen(path) - (text_ends(path, "/**") ? 2 : 0));
    if (importer_is_in_home(plain))
        return path_clean(source->home, plain[1] ? plain + 1 + strspn(plain + 1, "/") : ".");
    return path_clean(source->workspace, plain);
}

static bool holds_any(const struct import_source *source, const char *path,
                      const struct string_list *more)
{
    AUTO_FREE char *folder = absolute(source, path);
    for (size_t i = 0; i < more->count; i++) {
        AUTO_FREE char *inner = absolute(source, more->items[i]);
        if (path_within(inner, folder))
            return true;
    }
    return false;
}

static void add_paths(struct importer *importer, const char *start, const char *base,
                      const struct string_list *paths)
{
    for (size_t i = 0; i < paths->count; i++) {
        AUTO_FREE char *path = absolute(importer->source, paths->items[i]);
        if (text_equal(start, "allow write") && text_equal(path, "/tmp"))
            importer_skip(importer, paths->items[i], "each run has a temporary folder of its own");
        else
            importer_add_plain_path(importer, start, base, paths->items[i]);
    }
}

static void add_files(struct importer *importer, struct json_object *files, const char *base)
{
    AUTO_STRINGS struct string_list unreadable = { 0 };
    AUTO_STRINGS struct string_list readable = { 0 };
    AUTO_STRINGS struct string_list unwritable = { 0 };
    AUTO_STRINGS struct string_list writable = { 0 };
    importer_take_words(importer, files, "denyRead", &unreadable);
    importer_take_words(importer, files, "allowRead", &readable);
    importer_take_words(importer, files, "denyWrite", &unwritable);
    importer_take_words(importer, files, "allowWrite", &writable);
    /* In srt, allowRead wins within denyRead. Here only `ask` has exceptions. */
    for (size_t i = 0; i < unreadable.count; i++) {
        const char *path = unreadable.items[i];
        bool has_exception = holds_any(importer->source, path, &readable);
        importer_add_plain_path(importer, has_exception ? "ask read" : "deny read", base, path);
        if (has_exception)
            string_list_give(
                importer->notes,
                string_format("denyRead %s became `ask`, since a deny has no exceptions", path));
    }
    add_paths(importer, "allow read", base, &readable);
    add_paths(importer, "deny write", base, &unwritable);
    add_paths(importer, "allow write", base, &writable);
}

static void add_hosts(struct importer *importer, struct json_object *network, const char *key,
                      const char *verdict)
{
    AUTO_STRINGS struct string_list hosts = { 0 };
    importer_take_words(importer, network, key, &hosts);
    for (size_t i = 0; i < hosts.count; i++) {
        AUTO_BUFFER struct buffer host = { 0 };
        importer_quote_glob(&host, hosts.items[i]);
        importer_add(importer, hosts.items[i], "%s connect %s", verdict, host.data);
    }
}

void import_srt(struct importer *importer, struct json_object *settings, const char *base)
{
    AUTO_JSON struct json_object *files =
        importer_take(importer, settings, "filesystem", json_type_object);
    add_files(importer, files, base);
    importer_skip_rest(importer, files, "filesystem.");

    AUTO_JSON struct json_object *network =
        importer_take(importer, settings, "network", json_type_object);
    add_hosts(importer, network, "deniedDomains", "deny");
    add_hosts(importer, network, "deniedResolvedAddresses", "deny");
    add_hosts(importer, network, "allowedDomains", "allow");
    AUTO_STRINGS struct string_list sockets = { 0 };
    importer_take_words(importer, network, "allowUnixSockets", &sockets);
    add_paths(importer, "allow connect", base, &sockets);
    importer_skip_rest(importer, network, "network.");
}
