/* digest.h - SHA-256 digests as text. Any thread. */
#pragma once

#include <stddef.h>

/* In lower case. Returned by value, so that `sha256_hex(...).text` can be an argument. */
struct hex_digest {
    char text[65];
};

struct hex_digest sha256_hex(const void *bytes, size_t size);

/* For a digest of up to 32 bytes that was made elsewhere. */
struct hex_digest digest_hex(const unsigned char *digest, size_t size);
