/* run_ca.h - the run's own certificate authority. Its key is never written anywhere. */
#pragma once

#include "share/base/buffer.h"
#include "share/base/error.h"
#include "share/base/hash_table.h"

#include <openssl/ssl.h>
#include <stdbool.h>

struct run_ca {
    EVP_PKEY *key;
    X509 *certificate;
    EVP_PKEY *host_key;
    struct hash_table issued;
};

int run_ca_make(struct run_ca *authority, struct error *error);
void run_ca_add_pem(const struct run_ca *authority, struct buffer *out);

/* Gives a server-side connection a certificate for a name or address. */
bool run_ca_certify(struct run_ca *authority, SSL *ssl, const char *host);
