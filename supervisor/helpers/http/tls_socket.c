#include "supervisor/helpers/http/tls_socket.h"

#include <openssl/err.h>
#include <sys/socket.h>

enum { READ_SIZE = 32 * 1024 };

static bool must_wait(const struct tls_socket *link, int result)
{
    if (!link->ssl)
        return result < 0 && errno == EAGAIN;
    int code = SSL_get_error(link->ssl, result);
    return code == SSL_ERROR_WANT_READ || code == SSL_ERROR_WANT_WRITE;
}

static void note_end(struct tls_socket *link, int result)
{
    link->side.ended = true;
    if (!link->ssl) {
        link->reset = result < 0;
    } else if (SSL_get_error(link->ssl, result) != SSL_ERROR_ZERO_RETURN) {
        link->truncated = true;
        link->reset = ERR_GET_REASON(ERR_peek_error()) != SSL_R_UNEXPECTED_EOF_WHILE_READING;
    }
}

bool tls_socket_read(struct tls_socket *link)
{
    struct buffer *in = &link->side.in;
    char bytes[READ_SIZE];
    bool changed = false;
    while (!link->side.ended && in->length < SIDE_FULL) {
        ERR_clear_error();
        int got = link->ssl ? SSL_read(link->ssl, bytes, sizeof bytes)
                            : (int)read(link->fd, bytes, sizeof bytes);
        if (got <= 0 && must_wait(link, got))
            break;
        if (got > 0)
            buffer_add(in, bytes, got);
        else
            note_end(link, got);
        changed = true;
    }
    return changed;
}

static bool end_output(struct tls_socket *link, bool with_alert)
{
    if (link->ssl && with_alert && !link->deaf) {
        ERR_clear_error();
        int result = SSL_shutdown(link->ssl);
        if (result < 0 && SSL_get_error(link->ssl, result) == SSL_ERROR_WANT_WRITE)
            return false;
    }
    shutdown(link->fd, SHUT_WR);
    link->shut = true;
    return true;
}

bool tls_socket_write(struct tls_socket *link, bool with_alert)
{
    struct buffer *out = &link->side.out;
    size_t sent = 0;
    while (sent < out->length && !link->deaf) {
        ERR_clear_error();
        int size = (int)(out->length - sent);
        int put = link->ssl ? SSL_write(link->ssl, out->data + sent, size)
                            : (int)write(link->fd, out->data + sent, size);
        if (put <= 0 && must_wait(link, put))
            break;
        link->deaf = put <= 0;
        sent += put > 0 ? put : 0;
    }
    if (link->deaf)
        sent = out->length;
    if (sent)
        buffer_drop(out, sent);
    if (link->side.ending && out->length == 0 && !link->shut)
        return end_output(link, with_alert) || sent;
    return sent;
}

int tls_socket_handshake(struct tls_socket *link, const char **reason)
{
    ERR_clear_error();
    int result = SSL_do_handshake(link->ssl);
    if (result == 1 || must_wait(link, result))
        return result == 1;
    long verdict = SSL_get_verify_result(link->ssl);
    if (verdict != X509_V_OK)
        *reason = X509_verify_cert_error_string(verdict);
    else
        *reason = ERR_reason_error_string(ERR_peek_error()) ?: "the connection was closed";
    return -1;
}

void tls_socket_close(struct tls_socket *link, bool reset)
{
    const struct linger at_once = { .l_onoff = 1 };
    if (reset && link->fd >= 0)
        setsockopt(link->fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
    SSL_free(link->ssl);
    fd_close(&link->fd);
    buffer_release(&link->side.in);
    buffer_release(&link->side.out);
    *link = (struct tls_socket){ .fd = -1 };
}
