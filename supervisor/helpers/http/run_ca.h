/* run_ca.h - the run's own certificate authority. Its key is never written anywhere. */
#pragma once

#include "share/base/buffer.h"
#include "share/base/error.h"
#include "share/base/hash_table.h"

#include <openssl/ssl.h>
#include <stdbool.h>

struct authority {
    EVP_PKEY *key;
    X509 *certificate;
    EVP_PKEY *host_key;
    struct hash_table issued;
};

int authority_make(struct authority *authority, struct error *error);
void authority_add_pem(const struct authority *authority, struct buffer *out);

/* Gives a server-side connection a certificate for a name or address. */
bool authority_vouch(struct authority *authority, SSL *ssl, const char *host);
