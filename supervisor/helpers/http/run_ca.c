#include "supervisor/helpers/http/run_ca.h"

#include "share/base/host_name.h"
#include "share/base/memory.h"

#include <openssl/err.h>
#include <openssl/rand.h>
#include <openssl/x509v3.h>
#include <string.h>

enum { DAY_S = 24 * 60 * 60, VALID_DAYS = 365, MAX_ISSUED = 1024 };

struct extension {
    int id;
    const char *value;
};

/* Strict verifiers insist on the key usages and on both key identifiers. */
static const struct extension authority_extensions[] = {
    { NID_basic_constraints, "critical,CA:TRUE,pathlen:0" },
    { NID_key_usage, "critical,keyCertSign,cRLSign" },
    { NID_subject_key_identifier, "hash" },
    { 0 },
};

static const struct extension host_extensions[] = {
    { NID_basic_constraints, "critical,CA:FALSE" },
    { NID_key_usage, "critical,digitalSignature" },
    { NID_ext_key_usage, "serverAuth" },
    { NID_subject_key_identifier, "hash" },
    { NID_authority_key_identifier, "keyid" },
    { 0 },
};

static bool add_extensions(X509 *certificate, X509 *issuer, const struct extension *extensions)
{
    X509V3_CTX context;
    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    bool ok = true;
    for (; ok && extensions->id; extensions++) {
        X509_EXTENSION *made =
            X509V3_EXT_conf_nid(NULL, &context, extensions->id, extensions->value);
        ok = made && X509_add_ext(certificate, made, -1);
        X509_EXTENSION_free(made);
    }
    return ok;
}

static bool add_name(GENERAL_NAMES *names, const char *host)
{
    ASN1_OCTET_STRING *address = a2i_IPADDRESS(host);
    GENERAL_NAME *name = a2i_GENERAL_NAME(NULL, NULL, NULL, address ? GEN_IPADD : GEN_DNS, host, 0);
    ASN1_OCTET_STRING_free(address);
    return name && sk_GENERAL_NAME_push(names, name);
}

static bool add_host(X509 *certificate, const char *host)
{
    AUTO_STRINGS struct string_list spellings = { 0 };
    host_name_add_spellings(host, &spellings);
    GENERAL_NAMES *names = GENERAL_NAMES_new();
    bool ok = names != NULL;
    for (size_t i = 0; ok && i < spellings.count; i++)
        ok = add_name(names, spellings.items[i]);
    ok = ok && X509_add1_ext_i2d(certificate, NID_subject_alt_name, names, 0, 0) == 1;
    GENERAL_NAMES_free(names);
    return ok;
}

static bool set_identity(X509 *certificate, const char *role)
{
    uint64_t serial;
    if (RAND_bytes((unsigned char *)&serial, sizeof serial) != 1)
        return false;
    AUTO_FREE char *name = string_format("gatehouse %s %08x", role, (unsigned)serial);
    return X509_set_version(certificate, X509_VERSION_3) &&
           ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), serial | 1) &&
           X509_NAME_add_entry_by_NID(X509_get_subject_name(certificate), NID_commonName,
                                      MBSTRING_ASC, (unsigned char *)name, -1, -1, 0) &&
           X509_gmtime_adj(X509_getm_notBefore(certificate), -DAY_S) &&
           X509_gmtime_adj(X509_getm_notAfter(certificate), (long)VALID_DAYS * DAY_S);
}

/* The authority's own certificate where host is NULL. */
static X509 *issue(const struct run_ca *authority, const char *host)
{
    X509 *made = X509_new();
    X509 *issuer = host ? authority->certificate : made;
    if (made && set_identity(made, host ? "host" : "run") &&
        X509_set_issuer_name(made, X509_get_subject_name(issuer)) &&
        X509_set_pubkey(made, host ? authority->host_key : authority->key) &&
        add_extensions(made, issuer, host ? host_extensions : authority_extensions) &&
        (!host || add_host(made, host)) && X509_sign(made, authority->key, EVP_sha256()))
        return made;
    X509_free(made);
    return NULL;
}

int run_ca_make(struct run_ca *authority, struct error *error)
{
    authority->key = EVP_EC_gen("P-256");
    authority->host_key = EVP_EC_gen("P-256");
    if (authority->key && authority->host_key)
        authority->certificate = issue(authority, NULL);
    if (!authority->certificate)
        return error_message(error, EIO, "cannot make the run's certificate authority: %s",
                             ERR_reason_error_string(ERR_get_error()) ?: "OpenSSL failed");
    return 0;
}

void run_ca_add_pem(const struct run_ca *authority, struct buffer *out)
{
    BIO *text = BIO_new(BIO_s_mem());
    PEM_write_bio_X509(text, authority->certificate);
    char *bytes;
    long size = BIO_get_mem_data(text, &bytes);
    buffer_add(out, bytes, size);
    BIO_free(text);
}

static void free_certificate(void *certificate)
{
    X509_free(certificate);
}

bool run_ca_certify(struct run_ca *authority, SSL *ssl, const char *host)
{
    X509 *certificate = hash_table_get(&authority->issued, host, strlen(host));
    if (!certificate) {
        certificate = issue(authority, host);
        if (!certificate)
            return false;
        if (authority->issued.count == MAX_ISSUED)
            hash_table_release(&authority->issued, free_certificate);
        hash_table_put(&authority->issued, host, strlen(host), certificate);
    }
    return SSL_use_cert_and_key(ssl, certificate, authority->host_key, NULL, 1) == 1;
}
