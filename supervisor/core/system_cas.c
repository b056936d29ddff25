#include "supervisor/core/system_cas.h"

#include "share/base/hash_table.h"
#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/text.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <openssl/err.h>
#include <openssl/pem.h>

enum { MAX_FILE = 16 * 1024 * 1024 };

struct collection {
    BIO *pem;
    struct hash_table seen;
};

static int collect_file(struct collection *collection, int dir, const char *path)
{
    AUTO_BUFFER struct buffer text = { 0 };
    int result = io_read_file(dir, path, MAX_FILE, &text);
    if (result < 0)
        return result;
    BIO *source = BIO_new_mem_buf(buffer_text(&text), (int)text.length);
    char *label;
    char *headers;
    unsigned char *content;
    long size;
    while (PEM_read_bio(source, &label, &headers, &content, &size)) {
        if ((text_equal(label, PEM_STRING_X509) || text_equal(label, PEM_STRING_X509_TRUSTED)) &&
            !hash_table_put(&collection->seen, content, size, collection))
            PEM_write_bio(collection->pem, label, "", content, size);
        OPENSSL_free(label);
        OPENSSL_free(headers);
        OPENSSL_clear_free(content, size);
    }
    BIO_free(source);
    ERR_clear_error();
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

static void finish(struct collection *collection, struct buffer *pem)
{
    char *bytes;
    long size = BIO_get_mem_data(collection->pem, &bytes);
    if (size > 0)
        buffer_add(pem, bytes, size);
    BIO_free(collection->pem);
    hash_table_release(&collection->seen, NULL);
}

void system_cas_add_file(struct buffer *pem, const char *path)
{
    struct collection collection = { .pem = BIO_new(BIO_s_mem()) };
    collect_file(&collection, AT_FDCWD, path);
    finish(&collection, pem);
}

int system_cas_collect(struct buffer *pem, struct error *error)
{
    struct collection collection = { .pem = BIO_new(BIO_s_mem()) };
    const char *named = getenv(X509_get_default_cert_file_env());
    int result = collect_file(&collection, AT_FDCWD, named ?: X509_get_default_cert_file());
    AUTO_FREE char *folders =
        string_copy(getenv(X509_get_default_cert_dir_env()) ?: X509_get_default_cert_dir());
    for (char *rest = folders; rest;)
        collect_folder(&collection, strsep(&rest, ":"));
    finish(&collection, pem);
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
