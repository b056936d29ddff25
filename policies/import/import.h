/* import.h - turns other tools' settings into policy lines. The lines never allow more or deny less
 * than the settings do, unless a note says so. */
#pragma once

#include "policies/parse/policy_builder.h"
#include "share/base/json.h"

struct import_source {
    const char *name; /* the file's path */
    const char *text; /* JSON, with comments or not */
    size_t size;
    bool users_own; /* it is the settings file in ~/.claude */
    const struct policy_env *env;
    const struct lines *in_force; /* the policy that the new lines will join */
};

/* Reads Claude Code's settings, srt's, or a devcontainer.json, told apart by their keys or else by
 * the file's name. Every line is a valid one; notes say what was not carried over, or not
 * exactly. */
int import_settings(const struct import_source *source, struct string_list *lines,
                    struct string_list *notes, struct error *error);

/* Reads the text of such a file, which must be one object. The caller releases it, even after an
 * error. Needs only the source's name and text. */
int import_parse(const struct import_source *source, struct json_object **settings,
                 struct error *error);

/* A dev container's mount as an object, whether it is one or the text of Docker's --mount. The
 * caller releases it. */
struct json_object *import_mount_fields(struct json_object *mount);
bool import_mount_is_read_only(struct json_object *fields);
