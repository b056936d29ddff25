#include "supervisor/helpers/http/tls.h"

#include "share/base/host_name.h"
#include "supervisor/core/system_cas.h"
#include "supervisor/core/url_normalise.h"

#include <openssl/x509v3.h>
#include <string.h>

static const unsigned char protocols[] = "\x08http/1.1";

static int check_name(SSL *ssl, int *alert, void *unused)
{
    struct tls_client *client = SSL_get_app_data(ssl);
    const char *name = SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name);
    if (!name || url_names_host(name, strlen(name), client->host))
        return SSL_TLSEXT_ERR_OK;
    client->fault = "the TLS server name is not the host that was allowed";
    *alert = SSL_AD_UNRECOGNIZED_NAME;
    return SSL_TLSEXT_ERR_ALERT_FATAL;
}

static int choose_protocol(SSL *ssl, const unsigned char **chosen, unsigned char *chosen_size,
                           const unsigned char *offered, unsigned offered_size, void *unused)
{
    if (SSL_select_next_proto((unsigned char **)chosen, chosen_size, protocols,
                              sizeof protocols - 1, offered,
                              offered_size) == OPENSSL_NPN_NEGOTIATED)
        return SSL_TLSEXT_ERR_OK;
    struct tls_client *client = SSL_get_app_data(ssl);
    client->fault = "this host's requests are inspected, and the client does not offer HTTP/1.1";
    return SSL_TLSEXT_ERR_ALERT_FATAL;
}

/* The server's handshake comes before the client has said which spelling of the loopback it means,
 * so a certificate for any of them will do. */
static int check_certificate(int good, X509_STORE_CTX *check)
{
    int fault = X509_STORE_CTX_get_error(check);
    if (good || (fault != X509_V_ERR_HOSTNAME_MISMATCH && fault != X509_V_ERR_IP_ADDRESS_MISMATCH))
        return good;
    SSL *ssl = X509_STORE_CTX_get_ex_data(check, SSL_get_ex_data_X509_STORE_CTX_idx());
    X509 *certificate = X509_STORE_CTX_get0_cert(check);
    AUTO_STRINGS struct string_list spellings = { 0 };
    host_name_add_spellings(SSL_get_app_data(ssl), &spellings);
    for (size_t i = 1; i < spellings.count; i++) {
        const char *other = spellings.items[i];
        if (X509_check_ip_asc(certificate, other, 0) == 1 ||
            X509_check_host(certificate, other, 0, X509_CHECK_FLAG_NO_WILDCARDS, NULL) == 1) {
            X509_STORE_CTX_set_error(check, X509_V_OK);
            return 1;
        }
    }
    return 0;
}

static SSL_CTX *new_context(const SSL_METHOD *method)
{
    SSL_CTX *context = SSL_CTX_new(method);
    if (!context)
        return NULL;
    if (SSL_CTX_get_min_proto_version(context) < TLS1_2_VERSION)
        SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                  SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    return context;
}

int tls_prepare(struct tls *tls, struct error *error)
{
    tls->towards_run = new_context(TLS_server_method());
    tls->towards_server = new_context(TLS_client_method());
    if (!tls->towards_run || !tls->towards_server ||
        SSL_CTX_set_alpn_protos(tls->towards_server, protocols, sizeof protocols - 1) != 0)
        return error_message(error, EIO, "cannot set up OpenSSL");
    SSL_CTX_set_verify(tls->towards_server, SSL_VERIFY_PEER, check_certificate);
    SSL_CTX_set_num_tickets(tls->towards_run, 0);
    SSL_CTX_set_tlsext_servername_callback(tls->towards_run, check_name);
    SSL_CTX_set_alpn_select_cb(tls->towards_run, choose_protocol, NULL);
    return system_cas_collect(&tls->trusted, error) ?: run_ca_make(&tls->authority, error);
}

SSL *tls_accept(struct tls *tls, int fd, struct tls_client *client)
{
    SSL *ssl = SSL_new(tls->towards_run);
    if (!ssl || !SSL_set_fd(ssl, fd) || !SSL_set_app_data(ssl, client) ||
        !run_ca_certify(&tls->authority, ssl, client->host)) {
        SSL_free(ssl);
        return NULL;
    }
    SSL_set_accept_state(ssl);
    return ssl;
}

static bool expect_host(SSL *ssl, const char *host)
{
    SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    return X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), host) ||
           (SSL_set1_host(ssl, host) && SSL_set_tlsext_host_name(ssl, host));
}

SSL *tls_connect(struct tls *tls, int fd, char *host)
{
    if (tls->trusted.length) {
        system_cas_fill_store(&tls->trusted, SSL_CTX_get_cert_store(tls->towards_server));
        buffer_release(&tls->trusted);
    }
    SSL *ssl = SSL_new(tls->towards_server);
    if (!ssl || !SSL_set_fd(ssl, fd) || !SSL_set_app_data(ssl, host) || !expect_host(ssl, host)) {
        SSL_free(ssl);
        return NULL;
    }
    SSL_set_connect_state(ssl);
    return ssl;
}
