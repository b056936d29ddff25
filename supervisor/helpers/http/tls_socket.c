#include "supervisor/helpers/http/tls_socket.h"

#include <openssl/err.h>
#include <sys/socket.h>

enum { READ_SIZE = 32 * 1024 };

static bool must_wait(const struct tls_socket *socket, int result)
{
    if (!socket->ssl)
        return result < 0 && errno == EAGAIN;
    int code = SSL_get_error(socket->ssl, result);
    return code == SSL_ERROR_WANT_READ || code == SSL_ERROR_WANT_WRITE;
}

static void note_end(struct tls_socket *socket, int result)
{
    socket->side.ended = true;
    if (!socket->ssl) {
        socket->reset = result < 0;
    } else if (SSL_get_error(socket->ssl, result) != SSL_ERROR_ZERO_RETURN) {
        socket->truncated = true;
        socket->reset = ERR_GET_REASON(ERR_peek_error()) != SSL_R_UNEXPECTED_EOF_WHILE_READING;
    }
}

bool tls_socket_read(struct tls_socket *socket)
{
    struct buffer *in = &socket->side.in;
    char bytes[READ_SIZE];
    bool changed = false;
    while (!socket->side.ended && in->length < SIDE_FULL) {
        ERR_clear_error();
        int got = socket->ssl ? SSL_read(socket->ssl, bytes, sizeof bytes)
                              : (int)read(socket->fd, bytes, sizeof bytes);
        if (got <= 0 && must_wait(socket, got))
            break;
        if (got > 0)
            buffer_add(in, bytes, got);
        else
            note_end(socket, got);
        changed = true;
    }
    return changed;
}

static bool end_output(struct tls_socket *socket, bool with_alert)
{
    if (socket->ssl && with_alert && !socket->write_failed) {
        ERR_clear_error();
        int result = SSL_shutdown(socket->ssl);
        if (result < 0 && SSL_get_error(socket->ssl, result) == SSL_ERROR_WANT_WRITE)
            return false;
    }
    shutdown(socket->fd, SHUT_WR);
    socket->shut = true;
    return true;
}

bool tls_socket_write(struct tls_socket *socket, bool with_alert)
{
    struct buffer *out = &socket->side.out;
    size_t sent = 0;
    while (sent < out->length && !socket->write_failed) {
        ERR_clear_error();
        int size = (int)(out->length - sent);
        int put = socket->ssl ? SSL_write(socket->ssl, out->data + sent, size)
                              : (int)write(socket->fd, out->data + sent, size);
        if (put <= 0 && must_wait(socket, put))
            break;
        socket->write_failed = put <= 0;
        sent += put > 0 ? put : 0;
    }
    if (socket->write_failed)
        sent = out->length;
    if (sent)
        buffer_drop(out, sent);
    if (socket->side.ending && out->length == 0 && !socket->shut)
        return end_output(socket, with_alert) || sent;
    return sent;
}

int tls_socket_handshake(struct tls_socket *socket, const char **reason)
{
    ERR_clear_error();
    int result = SSL_do_handshake(socket->ssl);
    if (result == 1 || must_wait(socket, result))
        return result == 1;
    long verdict = SSL_get_verify_result(socket->ssl);
    if (verdict != X509_V_OK)
        *reason = X509_verify_cert_error_string(verdict);
    else
        *reason = ERR_reason_error_string(ERR_peek_error()) ?: "the connection was closed";
    return -1;
}

void tls_socket_close(struct tls_socket *socket, bool reset)
{
    const struct linger at_once = { .l_onoff = 1 };
    if (reset && socket->fd >= 0)
        setsockopt(socket->fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
    SSL_free(socket->ssl);
    fd_close(&socket->fd);
    buffer_release(&socket->side.in);
    buffer_release(&socket->side.out);
    *socket = (struct tls_socket){ .fd = -1 };
}
