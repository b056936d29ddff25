#include "policies/parse/parse_ports.h"

#include "share/base/memory.h"
#include "share/base/units.h"

#include <string.h>

static bool parse_port(const char *text, uint16_t *port)
{
    int64_t number = 0;
    bool good = strcasecmp(text, "auto") == 0 || number_parse(text, 1, UINT16_MAX, &number);
    *port = (uint16_t)number;
    return good;
}

bool ports_parse(const char *text, struct publish_setting *ports)
{
    AUTO_FREE char *copy = string_copy(text);
    char *run = copy;
    const char *host = strsep(&run, ":");
    return parse_port(host, &ports->host_port) && parse_port(run ? run : host, &ports->run_port) &&
           (!run || ports->run_port != 0);
}
