#include "supervisor/core/system_cas.h"

#include "share/base/hash_table.h"
#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/text.h"

#include <ctype.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <openssl/err.h>
#include <openssl/pem.h>

enum { MAX_FILE = 16 * 1024 * 1024, LINE_DIGITS = 64 };

struct collection {
    struct buffer *pem;
    struct hash_table seen;
};

/* One damaged block would make a program refuse the whole bundle, so that is left out. */
static void collect_block(struct collection *collection, const char *label, const char *body,
                          const char *end)
{
    static const char base64[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/=";
    AUTO_BUFFER struct buffer digits = { 0 };
    while ((body += strspn(body, " \t\r\n")) < end) {
        size_t length = strspn(body, base64);
        if (!length)
            return;
        buffer_add(&digits, body, length);
        body += length;
    }
    if (!digits.length || digits.length % 4 ||
        hash_table_put(&collection->seen, digits.data, digits.length, collection))
        return;
    buffer_add_format(collection->pem, "-----BEGIN %s-----\n", label);
    for (size_t at = 0; at < digits.length; at += LINE_DIGITS) {
        buffer_add(collection->pem, digits.data + at, strnlen(digits.data + at, LINE_DIGITS));
        buffer_add_byte(collection->pem, '\n');
    }
    buffer_add_format(collection->pem, "-----END %s-----\n", label);
}

/* The blocks are copied as text: decoding a few hundred would take much of a run's start. */
static int collect_file(struct collection *collection, int dir, const char *path)
{
    static const char *const labels[] = { PEM_STRING_X509, PEM_STRING_X509_TRUSTED };
    AUTO_BUFFER struct buffer text = { 0 };
    int result = io_read_file(dir, path, MAX_FILE, &text);
    if (result < 0)
        return result;
    for (size_t i = 0; i < COUNT_OF(labels); i++) {
        AUTO_FREE char *begin = string_format("-----BEGIN %s-----", labels[i]);
        const char *at = buffer_text(&text), *end;
        for (; (at = strstr(at, begin)) && (end = strstr(at + strlen(begin), "-----")); at = end)
            if ((at == text.data || !isascii(at[-1]) || at[-1] == '\n') &&
                text_starts(end, "-----END "))
                collect_block(collection, labels[i], at + strlen(begin), end);
    }
    return 0;
}

/* OpenSSL finds a folder's certificates by their hashed names, and trusts no others in it. */
static void collect_folder(struct collection *collection, const char *path)
{
    AUTO_DIR DIR *folder = opendir(path);
    for (struct dirent *entry; folder && (entry = readdir(folder));)
        if (strspn(entry->d_name, "0123456789abcdef") == 8 &&
            fnmatch(".[0-9]*", entry->d_name + 8, 0) == 0)
            collect_file(collection, dirfd(folder), entry->d_name);
}

void system_cas_add_file(struct buffer *pem, const char *path)
{
    struct collection collection = { .pem = pem };
    collect_file(&collection, AT_FDCWD, path);
    hash_table_release(&collection.seen, NULL);
}

int system_cas_collect(struct buffer *pem, struct error *error)
{
    struct collection collection = { .pem = pem };
    const char *named = getenv(X509_get_default_cert_file_env());
    int result = collect_file(&collection, AT_FDCWD, named ?: X509_get_default_cert_file());
    AUTO_FREE char *folders =
        string_copy(getenv(X509_get_default_cert_dir_env()) ?: X509_get_default_cert_dir());
    for (char *rest = folders; rest;)
        collect_folder(&collection, strsep(&rest, ":"));
    hash_table_release(&collection.seen, NULL);
    if (result < 0 && named && *named)
        return error_errno(error, result, "cannot read %s, which SSL_CERT_FILE names", named);
    return 0;
}

void system_cas_fill_store(const struct buffer *pem, X509_STORE *store)
{
    BIO *source = BIO_new_mem_buf(buffer_text(pem), (int)pem->length);
    while (source && !BIO_eof(source)) {
        X509 *certificate = PEM_read_bio_X509_AUX(source, NULL, NULL, NULL);
        if (certificate)
            X509_STORE_add_cert(store, certificate);
        X509_free(certificate);
    }
    BIO_free(source);
    ERR_clear_error();
}
