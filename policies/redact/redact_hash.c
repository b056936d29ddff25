/* redact_hash.c - salted hashes of redacted words, stored as REDACTED.SALT.HASH in hex. */

/* The EVP interface would initialise OpenSSL, which takes milliseconds of every start. */
#define OPENSSL_SUPPRESS_DEPRECATED

#include "policies/redact/redact.h"
#include "share/base/memory.h"
#include "share/base/text.h"

#include <openssl/sha.h>

#define HEX "0123456789abcdef"

enum { SALT_DIGITS = 2 * REDACT_SALT_SIZE, HASH_DIGITS = 32 };

static void add_hex(struct buffer *out, const unsigned char *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        buffer_add_format(out, "%02x", bytes[i]);
}

static void add_hash(struct buffer *out, const char *salt_digits, const char *word)
{
    unsigned char digest[SHA256_DIGEST_LENGTH];
    SHA256_CTX hash;
    SHA256_Init(&hash);
    SHA256_Update(&hash, salt_digits, SALT_DIGITS);
    SHA256_Update(&hash, word, strlen(word));
    SHA256_Final(digest, &hash);
    add_hex(out, digest, HASH_DIGITS / 2);
}

char *redact_hash_add(const char *word, const char *redacted, const unsigned char *salt)
{
    const char *mark = strstr(redacted, REDACTED);
    if (!mark)
        return string_copy(redacted);
    const char *rest = mark + strlen(REDACTED);
    AUTO_BUFFER struct buffer digits = { 0 };
    add_hex(&digits, salt, REDACT_SALT_SIZE);
    struct buffer hashed = { 0 };
    buffer_add_format(&hashed, "%.*s.%s.", (int)(rest - redacted), redacted, digits.data);
    add_hash(&hashed, digits.data, word);
    buffer_add_text(&hashed, rest);
    return buffer_take(&hashed);
}

/* Where the salt starts, or NULL. */
static const char *find_salt(const char *pattern)
{
    const char *mark = strstr(pattern, REDACTED ".");
    const char *salt = mark ? mark + strlen(REDACTED ".") : "";
    bool whole = strspn(salt, HEX) == SALT_DIGITS && salt[SALT_DIGITS] == '.' &&
                 strspn(salt + SALT_DIGITS + 1, HEX) >= HASH_DIGITS;
    return whole ? salt : NULL;
}

bool redact_hash_present(const char *pattern)
{
    return find_salt(pattern);
}

bool redact_hash_matches(const char *pattern, const char *word)
{
    const char *salt = find_salt(pattern);
    if (!salt)
        return false;
    AUTO_BUFFER struct buffer hash = { 0 };
    add_hash(&hash, salt, word);
    return text_starts(salt + SALT_DIGITS + 1, hash.data);
}

void redact_hash_strip(char *text)
{
    for (char *salt; (salt = (char *)find_salt(text)); text = salt - 1) {
        const char *rest = salt + SALT_DIGITS + 1 + HASH_DIGITS;
        memmove(salt - 1, rest, strlen(rest) + 1);
    }
}
