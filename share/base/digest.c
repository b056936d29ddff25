/* The EVP interface would initialise OpenSSL, which takes milliseconds. */
#define OPENSSL_SUPPRESS_DEPRECATED

#include "share/base/digest.h"

#include <openssl/sha.h>

struct hex_digest digest_hex(const unsigned char *digest, size_t size)
{
    static const char digits[] = "0123456789abcdef";
    struct hex_digest hex = { 0 };
    for (size_t i = 0; i < size; i++) {
        hex.text[2 * i] = digits[digest[i] >> 4];
        hex.text[2 * i + 1] = digits[digest[i] & 0xf];
    }
    return hex;
}

struct hex_digest sha256_hex(const void *bytes, size_t size)
{
    unsigned char digest[SHA256_DIGEST_LENGTH];
    SHA256_CTX hash;
    SHA256_Init(&hash);
    SHA256_Update(&hash, bytes, size);
    SHA256_Final(digest, &hash);
    return digest_hex(digest, sizeof digest);
}
