/* system_cas.h - the certificates that this machine trusts. */
#pragma once

#include "share/base/buffer.h"
#include "share/base/error.h"

#include <openssl/x509.h>

/* Adds, as PEM and once each, the certificates in SSL_CERT_FILE and SSL_CERT_DIR or in OpenSSL's
 * defaults for them. Anything else in those files, such as a key, is left out. */
int system_cas_collect(struct buffer *pem, struct error *error);

/* The same for one file. It adds nothing if that cannot be read. */
void system_cas_add_file(struct buffer *pem, const char *path);

/* Parses them into the store. That is slow, so it is left until a connection needs it. */
void system_cas_fill_store(const struct buffer *pem, X509_STORE *store);
