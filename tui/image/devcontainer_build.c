/* devcontainer_build.c - gets a dev container's image: from a registry, from an engine that builds
 * its Dockerfile, or from the devcontainer CLI, which also installs features. */
#include "tui/image/devcontainer.h"

#include "share/base/digest.h"
#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "tui/image/image_fetch.h"
#include "tui/image/image_system.h"
#include "tui/image/image_tool.h"

struct image_build {
    struct devcontainer *container;
    struct json_object *settings; /* `build`, or NULL */
    const char *engine;
    struct string_list command;
    struct string_list shown; /* what the question says of it */
};

static void image_build_release(struct image_build *build)
{
    string_list_release(&build->command);
    string_list_release(&build->shown);
}

/* A path of the file, or NULL. Older files have these two keys outside `build`. */
static char *build_path(struct image_build *build, const char *key, const char *older_key)
{
    struct devcontainer *container = build->container;
    AUTO_FREE char *text = devcontainer_text(container, build->settings, key)
                               ?: devcontainer_text(container, container->file, older_key);
    AUTO_FREE char *folder = path_parent(container->path);
    AUTO_FREE char *path = text ? path_clean(folder, text) : NULL;
    return path ? io_real_path(path) : NULL;
}

/* Adds a word for a string, or for each of a list's. The question shows it as it is written, since
 * a variable's value may be a secret. */
static void add_option(struct image_build *build, const char *prefix, struct json_object *value,
                       const char *use)
{
    bool is_list = json_object_is_type(value, json_type_array);
    for (size_t i = 0; i < (is_list ? json_object_array_length(value) : 1); i++) {
        const char *text =
            json_object_get_string(is_list ? json_object_array_get_idx(value, i) : value);
        AUTO_FREE char *expanded = devcontainer_expand(build->container, text, use);
        if (!text)
            continue;
        string_list_give(&build->command, string_format("%s%s", prefix, expanded));
        string_list_give(&build->shown, string_format("option      %s%s", prefix, text));
    }
}

static void add_options(struct image_build *build)
{
    struct json_object *settings = build->settings;
    struct json_object *arguments =
        devcontainer_get(build->container, settings, "args", json_type_object);
    FOR_EACH_JSON_MEMBER (at, arguments) {
        AUTO_FREE char *prefix = string_format("--build-arg=%s=", (const char *)lh_entry_k(at));
        add_option(build, prefix, lh_entry_v(at), "build.args");
    }
    add_option(build, "--target=", json_object_object_get(settings, "target"), "build.target");
    add_option(build, "--cache-from=", json_object_object_get(settings, "cacheFrom"),
               "build.cacheFrom");
    add_option(build, "", devcontainer_get(build->container, settings, "options", json_type_array),
               "build.options");
}

static void add_words(struct string_list *command, const char *const *words)
{
    while (*words)
        string_list_add(command, *words++);
}

static void show_path(struct image_build *build, const char *what, const char *path)
{
    bool inside = path_within(path, build->container->project->workspace);
    string_list_give(&build->shown, string_format("%-11s %s%s", what, path,
                                                  inside ? "" : " (outside the project)"));
}

static void plan_dockerfile(struct image_build *build, const char *dockerfile, const char *tag)
{
    AUTO_FREE char *context = build_path(build, "context", "context");
    context = context ?: path_parent(dockerfile);
    add_words(&build->command,
              TOOL_WORDS(build->engine, "build", "--file", dockerfile, "--tag", tag));
    show_path(build, "Dockerfile", dockerfile);
    show_path(build, "context", context);
    add_options(build);
    string_list_add(&build->command, context);
}

/* The CLI reads the file itself and puts in variables from its environment. So each one that the
 * file names is asked about first. */
static void plan_features(struct image_build *build, struct json_object *features, const char *tag)
{
    struct devcontainer *container = build->container;
    FOR_EACH_JSON_MEMBER (at, container->file) {
        const char *text = json_object_to_json_string(lh_entry_v(at));
        if (!text_equal(lh_entry_k(at), "customizations"))
            free(devcontainer_expand(container, text, lh_entry_k(at)));
    }
    FOR_EACH_JSON_MEMBER (at, features)
        string_list_give(&build->shown,
                         string_format("feature     %s", (const char *)lh_entry_k(at)));
    string_list_release(&build->command);
    add_words(&build->command,
              TOOL_WORDS("devcontainer", "build", "--workspace-folder",
                         container->project->workspace, "--config", container->path,
                         "--docker-path", build->engine, "--image-name", tag));
}

static int find_builder(struct image_build *build, bool has_features)
{
    struct error *error = build->container->job->error;
    static const char *const engines[] = { "podman", "docker", "buildah" };
    /* The CLI cannot use buildah. */
    for (size_t i = 0; !build->engine && i < COUNT_OF(engines) - has_features; i++)
        build->engine = image_tool_is_installed(engines[i]) ? engines[i] : NULL;
    if (!build->engine)
        return error_message(error, ENOENT,
                             "building it needs podman%s; on Debian and Ubuntu, `sudo apt-get "
                             "install podman`",
                             has_features ? " or docker" : ", docker or buildah");
    if (has_features && !image_tool_is_installed("devcontainer"))
        return error_message(error, ENOENT,
                             "its features need the devcontainer CLI: `npm install -g "
                             "@devcontainers/cli`");
    return 0;
}

static int run_build(struct image_build *build)
{
    struct devcontainer *container = build->container;
    AUTO_FREE char *statement = string_format("The image must be built, by %s. That runs the "
                                              "project's code outside the sandbox, with the "
                                              "network open.",
                                              build->engine);
    if (container->result < 0)
        return container->result;
    if (!container->may_build && !devcontainer_ask(statement, &build->shown, "Build it?"))
        return error_message(container->job->error, ECANCELED,
                             "the image was not built; --build agrees to that in advance");
    AUTO_STRINGS struct string_list environment = { 0 };
    string_list_add(&environment, "NO_COLOR=1");
    devcontainer_build_environment(container, &environment);
    struct image_tool tool = { (const char *const *)build->command.items, environment.items,
                               .shows_progress = true };
    return image_tool_run(container->job, &tool);
}

static int build_image(struct image_build *build, const char *dockerfile, const char *image,
                       struct json_object *features)
{
    struct devcontainer *container = build->container;
    AUTO_FREE char *identity = string_format("%s:%s", container->path, container->job->name);
    AUTO_FREE char *tag =
        string_format("localhost/gatehouse-%.12s", sha256_hex(identity, strlen(identity)).text);
    int result = find_builder(build, features);
    if (result < 0)
        return result;
    if (dockerfile)
        plan_dockerfile(build, dockerfile, tag);
    else
        string_list_give(&build->shown, string_format("image       %s", image));
    if (features)
        plan_features(build, features, tag);
    return run_build(build) ?: image_fetch_from_engine(container->job, build->engine, tag);
}

/* If the fetch fails, a local image of that name may have been built by hand or by
 * initializeCommand. But it could also be another project's and hold that project's secrets, so the
 * person is asked. */
static int fetch_image(struct devcontainer *container, const struct image_source *source)
{
    struct image_job *job = container->job;
    notice_print("fetching %s", json_get_name(container->file, "image"));
    int result = image_fetch(job, source);
    const char *engine = result == -EIO ? image_fetch_find_engine(job, source->name) : NULL;
    if (!engine || job->settings)
        return result;
    AUTO_FREE char *statement = string_format(
        "%s could not be fetched, but %s has an image of that name.", source->name, engine);
    return devcontainer_ask(statement, NULL, "Use that?")
               ? image_fetch_from_engine(job, engine, source->name)
               : result;
}

int devcontainer_make_image(struct devcontainer *container)
{
    struct image_job *job = container->job;
    AUTO(image_build_release)
    struct image_build build = {
        .container = container,
        .settings = devcontainer_get(container, container->file, "build", json_type_object),
    };
    AUTO_FREE char *dockerfile = build_path(&build, "dockerfile", "dockerFile");
    AUTO_FREE char *image =
        dockerfile ? NULL : devcontainer_text(container, container->file, "image");
    struct json_object *features =
        devcontainer_get(container, container->file, "features", json_type_object);
    features = features && json_object_object_length(features) ? features : NULL;
    AUTO_IMAGE_SOURCE struct image_source source = { 0 };
    if (!dockerfile && !image)
        devcontainer_fail(container, container->file, "image", "or \"build.dockerfile\" is needed");
    else if (image && image_source_parse_reference(image, &source, &(struct error){ 0 }) < 0)
        devcontainer_fail(container, container->file, "image", "must name an image in a registry");

    int result = container->result;
    if (result == 0)
        result = dockerfile || features ? build_image(&build, dockerfile, image, features)
                                        : fetch_image(container, &source);
    if (result == 0)
        result = image_system_accept(job);
    if (result == 0)
        devcontainer_read_label(container, features);
    return result ?: container->result;
}
