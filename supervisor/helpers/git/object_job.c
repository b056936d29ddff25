/* The EVP interface would initialise OpenSSL, which takes milliseconds and reads files. */
#define OPENSSL_SUPPRESS_DEPRECATED

#include "supervisor/helpers/git/object_job.h"

#include <openssl/sha.h>
#include <string.h>
#include <zlib.h>

enum { BLOCK_BYTES = 64 << 10, TIMEOUT_MS = 10 * 60 * 1000 };

struct object_hash {
    size_t size;
    SHA_CTX sha1;
    SHA256_CTX sha256;
};

static void hash_add(struct object_hash *hash, const void *bytes, size_t size)
{
    if (hash->size == GIT_SHA1_SIZE)
        SHA1_Update(&hash->sha1, bytes, size);
    else
        SHA256_Update(&hash->sha256, bytes, size);
}

/* Git refuses an object with anything after its zlib stream. */
static bool hash_loose(int fd, struct object_hash *hash)
{
    unsigned char in[BLOCK_BYTES], out[BLOCK_BYTES];
    z_stream stream = { 0 };
    int state = inflateInit(&stream);
    while (state == Z_OK) {
        if (!stream.avail_in) {
            ssize_t size = read(fd, in, sizeof in);
            stream.next_in = in;
            stream.avail_in = size > 0 ? (uInt)size : 0;
        }
        stream.next_out = out;
        stream.avail_out = sizeof out;
        state = inflate(&stream, Z_NO_FLUSH);
        hash_add(hash, out, sizeof out - stream.avail_out);
    }
    inflateEnd(&stream);
    return state == Z_STREAM_END && !stream.avail_in && read(fd, in, 1) == 0;
}

/* A pack ends with the hash of all that comes before, and is named after it. */
static bool hash_pack(int fd, struct object_hash *hash, const struct git_id *id)
{
    unsigned char block[BLOCK_BYTES + GIT_SHA256_SIZE];
    size_t held = 0;
    ssize_t size;
    while ((size = read(fd, block + held, BLOCK_BYTES)) > 0) {
        held += (size_t)size;
        size_t done = held > id->size ? held - id->size : 0;
        hash_add(hash, block, done);
        held -= done;
        memmove(block, block + done, held);
    }
    return size == 0 && held == id->size && memcmp(block, id->bytes, held) == 0;
}

static bool hash_plain(int fd, struct object_hash *hash)
{
    unsigned char block[BLOCK_BYTES];
    ssize_t size;
    while ((size = read(fd, block, sizeof block)) > 0)
        hash_add(hash, block, (size_t)size);
    return size == 0;
}

static void run(const struct buffer *input, int fd, struct buffer *output)
{
    struct object_job_request request;
    memcpy(&request, input->data, sizeof request);
    struct object_hash hash = { .size = request.id.size };
    SHA1_Init(&hash.sha1);
    SHA256_Init(&hash.sha256);
    bool whole = request.form == OBJECT_PACK  ? hash_pack(fd, &hash, &request.id)
                 : request.form == OBJECT_LFS ? hash_plain(fd, &hash)
                                              : hash_loose(fd, &hash);
    struct git_id found = { .size = request.id.size };
    if (hash.size == GIT_SHA1_SIZE)
        SHA1_Final(found.bytes, &hash.sha1);
    else
        SHA256_Final(found.bytes, &hash.sha256);
    buffer_add_byte(output, (char)(whole && git_id_equal(&found, &request.id)));
}

const struct job_spec object_job = {
    .process_name = "gatehouse-git",
    .title = "git",
    .consequence = "an object is not added to the repository",
    .max_output = 1,
    .timeout_ms = TIMEOUT_MS,
    .run = run,
};
