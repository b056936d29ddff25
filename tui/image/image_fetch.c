#include "tui/image/image_fetch.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "tui/image/image_tool.h"

#include <fcntl.h>
#include <sys/stat.h>

/* The tools split names at colons, so they get only relative paths that have none. */
#define SOURCE_LINK "gatehouse-import"
#define LAYOUT "layout"
#define COPY "layout:image"
#define COPY_IN_LAYOUT "oci:layout:image"
#define EXPORTED "root.tar"
#define DECOMPRESSED "archive.tar"

enum { MAX_JSON_MB = 4 };

/* Returns NULL, with the error filled, for all but a JSON object. */
static struct json_object *read_layout_file(struct image_job *job, const char *name)
{
    AUTO_FREE char *path = string_format("%s/" LAYOUT "/%s", job->work, name ?: "");
    AUTO_BUFFER struct buffer text = { 0 };
    AUTO_JSON struct json_object *object = NULL;
    if (io_read_file(AT_FDCWD, path, (size_t)MAX_JSON_MB << 20, &text) == 0)
        object = json_tokener_parse(buffer_text(&text));
    if (json_object_is_type(object, json_type_object))
        return TAKE(object);
    error_message(job->error, EINVAL, "the image's description is no JSON object of up to %d MB",
                  MAX_JSON_MB);
    return NULL;
}

/* Where a layout has the content that a descriptor names, or NULL. The caller frees it. */
static char *blob_name(struct json_object *descriptor)
{
    const char *digest = json_get_name(descriptor, "digest") ?: "";
    const char *colon = strchr(digest, ':');
    if (!colon || strpbrk(digest, "/."))
        return NULL;
    return string_format("blobs/%.*s/%s", (int)(colon - digest), digest, colon + 1);
}

static struct json_object *first_of(struct json_object *array)
{
    return json_object_is_type(array, json_type_array) ? json_object_array_get_idx(array, 0) : NULL;
}

/* Reads the settings of the layout's only image. Gives the name of its first layer too. */
static int read_layout(struct image_job *job, char **layer)
{
    AUTO_JSON struct json_object *index = read_layout_file(job, "index.json");
    AUTO_FREE char *manifest_name =
        blob_name(first_of(json_get(index, "manifests", json_type_array)));
    AUTO_JSON struct json_object *manifest = read_layout_file(job, manifest_name);
    AUTO_FREE char *settings_name = blob_name(json_get(manifest, "config", json_type_object));
    job->settings = read_layout_file(job, settings_name);
    *layer = blob_name(first_of(json_get(manifest, "layers", json_type_array)));
    if (job->settings && !*layer)
        return error_message(job->error, EINVAL, "the image has no files");
    return job->settings ? 0 : -EINVAL;
}

/* As skopeo, podman and buildah write it. The caller frees it. */
static char *name_with_transport(const struct image_source *source, const char *archive_kind)
{
    const char *transport = source->place == IMAGE_IN_REGISTRY ? "docker://"
                            : source->place == IMAGE_IN_DOCKER ? "docker-daemon:"
                            : source->place == IMAGE_IN_PODMAN ? "containers-storage:"
                            : source->place == IMAGE_IN_LAYOUT ? "oci:"
                                                               : archive_kind;
    bool lacks_tag = source->place == IMAGE_IN_DOCKER && !strchr(path_name(source->name), ':');
    return string_format("%s%s%s%s%s", transport, source->path ? SOURCE_LINK : "",
                         source->path && source->name ? ":" : "", source->name ?: "",
                         lacks_tag ? ":latest" : "");
}

/* Runs a tool whose argument at that index is the source. It tries both kinds of archive, because
 * telling them apart would mean parsing one here. */
static int run_on_source(struct image_job *job, const struct image_source *source,
                         struct image_tool tool, const char **word)
{
    AUTO_FREE char *name = name_with_transport(source, "docker-archive:");
    *word = name;
    tool.shows_progress = !source->path;
    int result = image_tool_run(job, &tool);
    if (result != -EIO || source->place != IMAGE_IN_ARCHIVE)
        return result;
    if (strstr(job->error->message, "manifest.json: archive/tar"))
        return error_prefix(job->error, result, "it is no tar file");
    if (!strstr(job->error->message, "manifest.json"))
        return result;
    AUTO_FREE char *other = name_with_transport(source, "oci-archive:");
    *word = other;
    result = image_tool_run(job, &tool);
    if (result != -EIO)
        return result;
    return error_prefix(job->error, result,
                        "it is no archive from `docker save`, and as an OCI archive");
}

/* umoci reads no zstd, so each layer is asked for in gzip. */
static int fetch_with_skopeo(struct image_job *job, const struct image_source *source)
{
    AUTO_FREE char *temporary = string_format("--tmpdir=%s", job->work);
    const char *copy[] = { "skopeo",
                           "copy",
                           NULL,
                           COPY_IN_LAYOUT,
                           temporary,
                           "--remove-signatures",
                           "--dest-compress-format=gzip",
                           "--dest-compress-level=1",
                           source->path ? "--quiet" : NULL,
                           NULL };
    struct image_tool copying = { copy, .confined = source->path, .source = source->path };
    struct image_tool unpacking = {
        TOOL_WORDS("umoci", "--log=error", "raw", "unpack", "--rootless", "--image", COPY,
                   IMAGE_TREE),
        .confined = true,
    };
    AUTO_FREE char *layer = NULL;
    return run_on_source(job, source, copying, &copy[2])
               ?: read_layout(job, &layer) ?: image_tool_run(job, &unpacking);
}

static int unpack_with_tar(struct image_job *job, const char *archive)
{
    struct image_tool tar = {
        TOOL_WORDS("tar", "--extract", "--file", archive, "--directory", IMAGE_TREE,
                   "--no-same-owner", "--same-permissions", "--delay-directory-restore",
                   "--anchored", "--exclude=dev/*", "--exclude=./dev/*"),
        .confined = true,
    };
    if (mkdir(job->tree, S_IRWXU) < 0)
        return error_errno(job->error, errno, "cannot make %s", job->tree);
    return image_tool_run(job, &tar);
}

/* The last word that a tool has printed. It lives as long as the buffer. */
static const char *last_word(struct buffer *output)
{
    while (output->length && strchr(" \n", output->data[output->length - 1]))
        buffer_resize(output, output->length - 1);
    const char *text = buffer_text(output), *word = text + output->length;
    while (word > text && !strchr(" \n", word[-1]))
        word--;
    return word;
}

static int ask_tool(struct image_job *job, const char *const *argv, struct buffer *output)
{
    return image_tool_run(job, &(struct image_tool){ argv, .output = output });
}

static int export_from_buildah(struct image_job *job, const char *container)
{
    struct image_tool commit = { .argv = TOOL_WORDS("buildah", "commit", "--quiet", "--squash",
                                                    "--disable-compression", container,
                                                    COPY_IN_LAYOUT) };
    AUTO_FREE char *layer = NULL;
    int result = image_tool_run(job, &commit) ?: read_layout(job, &layer);
    if (result < 0)
        return result;
    AUTO_FREE char *archive = path_join(LAYOUT, layer);
    return unpack_with_tar(job, archive);
}

/* What `image inspect` prints has the parts of an image's settings under other names. */
static int export_from_engine(struct image_job *job, const char *engine, const char *container)
{
    static const char *const names[][2] = { { "Architecture", "architecture" },
                                            { "Os", "os" },
                                            { "Config", "config" } };
    AUTO_BUFFER struct buffer image = { 0 }, text = { 0 };
    int result =
        ask_tool(job, TOOL_WORDS(engine, "container", "inspect", "--format={{.Image}}", container),
                 &image)
            ?: ask_tool(job, TOOL_WORDS(engine, "image", "inspect", last_word(&image)), &text);
    if (result < 0)
        return result;
    AUTO_JSON struct json_object *images = json_tokener_parse(buffer_text(&text));
    if (!first_of(images))
        return error_message(job->error, EINVAL, "%s did not describe the image", engine);
    job->settings = json_object_new_object();
    for (size_t i = 0; i < COUNT_OF(names); i++)
        json_object_object_add(
            job->settings, names[i][1],
            json_object_get(json_object_object_get(first_of(images), names[i][0])));
    return ask_tool(job, TOOL_WORDS(engine, "export", "--output", EXPORTED, container), NULL)
               ?: unpack_with_tar(job, EXPORTED);
}

/* An engine gives out an image's files as those of a container, which is never started. `name` is
 * the engine's own for the image; if it is NULL, the engine takes the source. */
static int fetch_with_engine(struct image_job *job, const char *engine, const char *name,
                             const struct image_source *source)
{
    bool is_buildah = text_equal(engine, "buildah");
    AUTO_BUFFER struct buffer output = { 0 };
    const char *create[] = { engine, is_buildah ? "from" : "create", name,
                             is_buildah ? NULL : "never-started", NULL };
    struct image_tool creating = { create, .shows_progress = true, .output = &output };
    int result =
        name ? image_tool_run(job, &creating) : run_on_source(job, source, creating, &create[2]);
    if (result < 0)
        return result;
    const char *container = last_word(&output);
    result = is_buildah ? export_from_buildah(job, container)
                        : export_from_engine(job, engine, container);

    struct error cause = *job->error;
    struct image_tool removal = {
        TOOL_WORDS(engine, "rm", is_buildah ? "--" : "--volumes", container), .frees_space = true
    };
    if (image_tool_run(job, &removal) < 0)
        notice_print("the container %s is left: %s", container, job->error->message);
    *job->error = cause;
    return result;
}

int image_fetch_from_engine(struct image_job *job, const char *engine, const char *name)
{
    return fetch_with_engine(job, engine, name, NULL);
}

static int fetch_with_docker(struct image_job *job, const struct image_source *source)
{
    if (source->place != IMAGE_IN_ARCHIVE)
        return image_fetch_from_engine(job, "docker", source->name);
    AUTO_BUFFER struct buffer loaded = { 0 };
    int result =
        ask_tool(job, TOOL_WORDS("docker", "load", "--quiet", "--input", SOURCE_LINK), &loaded);
    const char *last = last_word(&loaded);
    if (result == 0 && !source->name && strchr(buffer_text(&loaded), '\n'))
        return error_message(job->error, EINVAL, "the archive has several images; add :NAME");
    return result ?: image_fetch_from_engine(job, "docker", source->name ?: last);
}

static int fetch_uncompressed(struct image_job *job, const struct image_source *source)
{
    AUTO_FREE char *link = path_join(job->work, SOURCE_LINK);
    if (source->path && symlink(source->path, link) < 0)
        return error_errno(job->error, errno, "cannot make %s", link);
    bool has_skopeo = image_tool_is_installed("skopeo");
    bool has_umoci = image_tool_is_installed("umoci");
    bool suits_docker = source->place != IMAGE_IN_LAYOUT && source->place != IMAGE_IN_PODMAN;
    if (has_skopeo && has_umoci)
        return fetch_with_skopeo(job, source);
    if (image_tool_is_installed("podman"))
        return fetch_with_engine(job, "podman", NULL, source);
    if (image_tool_is_installed("buildah"))
        return fetch_with_engine(job, "buildah", NULL, source);
    if (suits_docker && image_tool_is_installed("docker"))
        return fetch_with_docker(job, source);
    const char *missing = has_skopeo ? "umoci" : has_umoci ? "skopeo" : "skopeo umoci";
    return error_message(job->error, ENOENT,
                         "this needs skopeo and umoci, or else podman%s; on Debian and Ubuntu, "
                         "`sudo apt-get install %s`",
                         suits_docker ? ", buildah or docker" : " or buildah", missing);
}

/* The program that decompresses this file, or NULL if it starts like no compressed one. */
static const char *decompressor_of(const char *path)
{
    static const char *const formats[][2] = {
        { "\x1f\x8b", "gzip" },
        { "\x28\xb5\x2f\xfd", "zstd" },
        { "\xfd\x37zXZ", "xz" },
        { "BZh", "bzip2" },
    };
    char start[8] = "";
    AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    bool was_read = fd >= 0 && read(fd, start, sizeof start - 1) > 0;
    for (size_t i = 0; was_read && i < COUNT_OF(formats); i++)
        if (text_starts(start, formats[i][0]))
            return formats[i][1];
    return NULL;
}

/* `docker load` reads a compressed archive, but Debian 12's skopeo and podman do not. */
int image_fetch(struct image_job *job, const struct image_source *source)
{
    const char *program = source->place == IMAGE_IN_ARCHIVE ? decompressor_of(source->path) : NULL;
    if (!program)
        return fetch_uncompressed(job, source);
    AUTO_FREE char *plain = path_join(job->work, DECOMPRESSED);
    struct image_tool tool = { TOOL_WORDS(program, "--decompress", "--stdout", source->path),
                               .confined = true, .source = source->path, .output_file = plain };
    return image_tool_run(job, &tool)
               ?: fetch_uncompressed(job,
                                     &(struct image_source){ source->place, plain, source->name });
}

const char *image_fetch_find_engine(struct image_job *job, const char *name)
{
    static const char *const engines[] = { "podman", "docker" };
    struct error cause = *job->error;
    const char *found = NULL;
    for (size_t i = 0; !found && i < COUNT_OF(engines); i++)
        if (ask_tool(job, TOOL_WORDS(engines[i], "image", "inspect", name), NULL) == 0)
            found = engines[i];
    *job->error = cause;
    return found;
}
