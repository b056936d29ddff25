/* devcontainer.h - what the readers of a project's devcontainer.json share. The file and the
 * image's metadata are both untrusted: whatever reaches beyond the system is asked about. */
#pragma once

#include "tui/image/image_job.h"

struct devcontainer {
    const struct project *project;
    struct image_job *job;
    bool may_build; /* the person has said so on the command line */
    char *path;
    struct buffer text;
    struct json_object *file;

    /* The objects of the image's devcontainer.metadata label, and last the file. */
    struct json_object *layers;

    char *folder; /* workspaceFolder */
    char *mount;  /* where the container would have the workspace's `mounted` */
    char *mounted;
    struct string_list linked; /* the targets of the bind mounts so far */

    /* The volumes' targets in the workspace. */
    struct string_list workspace_volumes;

    char *user;      /* who runs the lifecycle commands; NULL for the image's own user */
    char *user_home; /* or NULL; see image_user.h */

    /* The person's variables that have been asked about. */
    struct string_list given;
    struct string_list withheld;

    /* The variables as they are before remoteEnv; see image_job. */
    struct string_list container_values;
    struct string_list container_words;

    bool has_creation_commands;
    int result; /* the first error, which is in the job; later ones are ignored */
};

/* Reading the file: devcontainer_file.c. */

/* `named` is the file that the person chose, or NULL. */
int devcontainer_read(struct devcontainer *container, const char *named, struct error *error);

/* Puts the image's metadata before the file. With has_file, its last object is the file's own. */
void devcontainer_read_label(struct devcontainer *container, bool has_file);

/* Records an error about a key of that object, with the file's line if it is in the file. */
void devcontainer_fail(struct devcontainer *container, struct json_object *object, const char *key,
                       const char *problem);

/* NULL if the key is missing or null. A value of another type is an error. */
struct json_object *devcontainer_get(struct devcontainer *container, struct json_object *object,
                                     const char *key, enum json_type type);

/* The value in the last layer that has the key, or NULL. */
struct json_object *devcontainer_last(const struct devcontainer *container, const char *key);

/* Names the keys that have no effect. */
void devcontainer_tell_ignored(const struct devcontainer *container);

/* Shows the details, each on a line, and asks. Without a terminal the answer is no. */
bool devcontainer_ask(const char *statement, const struct string_list *details,
                      const char *question);

/* devcontainer_run_args.c: adds the variables, mounts and ports of runArgs to the file's own
 * settings of those kinds, and names the options that have no effect. */
void devcontainer_read_run_args(struct devcontainer *container);

/* Variables: devcontainer_variables.c. */

/* The text with its variables put in; NULL for NULL. `use` names the setting, for a question. The
 * caller frees the result. */
char *devcontainer_expand(struct devcontainer *container, const char *text, const char *use);

/* The same for the string under a key. */
char *devcontainer_text(struct devcontainer *container, struct json_object *object,
                        const char *key);

/* Sets the job's variables from containerEnv and remoteEnv. */
void devcontainer_set_variables(struct devcontainer *container);

/* The environment for a build: what an engine needs, and the variables that were given. */
void devcontainer_build_environment(const struct devcontainer *container,
                                    struct string_list *environment);

/* The image: devcontainer_build.c. Fetches or builds it, and reads its label. */
int devcontainer_make_image(struct devcontainer *container);

/* Folders: devcontainer_mounts.c. The first reads only the file; the second needs the image. */
void devcontainer_find_folders(struct devcontainer *container);
void devcontainer_add_mounts(struct devcontainer *container);

/* A path that leads to workspaceFolder even where that cannot be made. The caller frees it. */
char *devcontainer_working_folder(const struct devcontainer *container);

/* Commands: devcontainer_lifecycle.c. */

/* Runs initializeCommand on the host, after a yes. */
int devcontainer_initialize(struct devcontainer *container);

/* Puts a script with the other commands into the image, and the lines that run it into the
 * policy. */
void devcontainer_add_lifecycle(struct devcontainer *container);

/* Runs the commands of its creation in the finished system. */
int devcontainer_finish_creation(const struct project *project, const char *name,
                                 struct error *error);
