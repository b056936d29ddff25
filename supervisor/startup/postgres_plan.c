#include "supervisor/startup/postgres_plan.h"

#include "share/base/digest.h"
#include "share/base/embedded.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/units.h"
#include "supervisor/core/sockets.h"
#include "supervisor/rules/environment.h"

#include <ctype.h>
#include <openssl/evp.h>
#include <sys/random.h>

#define SCRIPT_VARIABLE "GATEHOUSE_POSTGRES"

enum { USUAL_PORT = 5432, PASSWORD_LENGTH = 32 };

static bool is_wanted(const struct settings *settings)
{
    for (size_t i = 0; i < settings->startup_count; i++)
        if (strstr(settings->startup[i].command, "$" SCRIPT_VARIABLE))
            return true;
    return false;
}

/* An `env NAME=VALUE` line wins. A variable that is passed in from outside does not, since it is
 * about another server. */
static const char *choose(const struct settings *settings, struct plan *plan, const char *name,
                          const char *usual)
{
    const char *value = environment_get(&settings->env, name) ?: usual;
    environment_set(&plan->environment, name, value);
    return value;
}

static int find_free_port(void)
{
    struct ip_address address = ip_address_loopback(AF_INET, 0);
    AUTO_FD int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -errno;
    return socket_bind(fd, &address) ?: socket_local(fd, &address) ?: address.port;
}

static void add_url_part(struct buffer *url, const char *before, const char *text)
{
    buffer_add_text(url, before);
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        buffer_add_format(
            url, (isascii(*at) && isalnum(*at)) || strchr("-._~", *at) ? "%c" : "%%%02X", *at);
}

static void add_script(struct plan *plan)
{
    const struct embedded_file *shim = embedded_find("/postgres_shim.so");
    AUTO_FREE unsigned char *encoded = memory_new(shim->size / 3 * 4 + 5);
    EVP_EncodeBlock(encoded, (const unsigned char *)shim->text, (int)shim->size);
    AUTO_FREE char *script =
        string_format("flat=%s\nshim=%s\n%s", plan->isolation == ISOLATION_FLAT ? "yes" : "",
                      encoded, embedded_find("/postgres.sh")->text);
    AUTO_FREE char *path = path_join(plan->folder, "postgres.sh");
    plan_add_replacement(plan, path, script);
    environment_set(&plan->environment, SCRIPT_VARIABLE, path);
}

static void place_data(struct plan *plan)
{
    if (plan->isolation == ISOLATION_FLAT && !plan->temporary)
        plan->temporary = path_join("/tmp", path_name(plan->folder));
    AUTO_FREE char *data = path_join(plan->temporary ?: "/tmp", ".gatehouse-postgres");
    environment_set(&plan->environment, "PGDATA", data);
}

int postgres_plan(const struct settings *settings, struct plan *plan, struct error *error)
{
    if (!plan->has_startup || !is_wanted(settings))
        return 0;
    /* In flat isolation all runs, and all users of the machine, share one loopback. */
    bool flat = plan->isolation == ISOLATION_FLAT;
    int64_t port = flat ? find_free_port() : USUAL_PORT;
    if (port < 0)
        return error_errno(error, (int)port, "cannot find a free port for PostgreSQL");
    const char *given = environment_get(&settings->env, "PGPORT");
    if (given && !number_parse(given, 1, UINT16_MAX, &port))
        return error_message(error, EINVAL, "PGPORT must be a port, not `%.40s`", given);
    AUTO_FREE char *port_text = string_format("%d", (int)port);

    /* Whoever can log in can run programs in the sandbox. */
    char random[PASSWORD_LENGTH];
    if (getrandom(random, sizeof random, 0) != sizeof random)
        return error_errno(error, errno, "cannot get random bytes");
    AUTO_FREE char *password = memory_copy(sha256_hex(random, sizeof random).text, PASSWORD_LENGTH);

    AUTO_BUFFER struct buffer url = { 0 };
    add_url_part(&url, "postgresql://", choose(settings, plan, "PGUSER", "postgres"));
    add_url_part(&url, ":", choose(settings, plan, "PGPASSWORD", password));
    add_url_part(&url, "@", choose(settings, plan, "PGHOST", "127.0.0.1"));
    add_url_part(&url, ":", choose(settings, plan, "PGPORT", port_text));
    add_url_part(&url, "/", choose(settings, plan, "PGDATABASE", "app"));
    choose(settings, plan, "DATABASE_URL", url.data);
    choose(settings, plan, "PGSSLMODE", "disable");
    /* Or libpq would look for the user's Kerberos tickets. */
    choose(settings, plan, "PGGSSENCMODE", "disable");
    plan->database_port = (uint16_t)port;
    place_data(plan);
    add_script(plan);
    return 0;
}
