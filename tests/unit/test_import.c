#include "policies/import/import.h"
#include "share/base/text.h"
#include "tests/unit/unit.h"

/* The lines, then the notes after a #; or the error. JSON's double quotes are written as `. */
static char *convert(const char *json)
{
    AUTO_FREE char *text = strdup(json);
    for (char *at = text; (at = strchr(at, '`'));)
        *at = '"';
    struct import_source source = { "f", text, strlen(text), "/home/u", "/home/u/p", false };
    AUTO_STRINGS struct string_list lines = { 0 };
    AUTO_STRINGS struct string_list notes = { 0 };
    struct error error;
    if (import_settings(&source, &lines, &notes, &error) < 0)
        return strdup(error.message);
    struct buffer out = { 0 };
    for (size_t i = 0; i < lines.count; i++)
        buffer_add_format(&out, "%s\n", lines.items[i]);
    for (size_t i = 0; i < notes.count; i++)
        buffer_add_format(&out, "# %s\n", notes.items[i]);
    return buffer_take(&out);
}

static void expect(const char *json, const char *start, const char *later)
{
    AUTO_FREE char *text = convert(json);
    if (!text_starts(text, start) || !strstr(text, later))
        fail_msg("%s", text);
}

static void claude_code(void **state)
{
    expect(
        "{`permissions`: {`deny`: [`Read(./.env)`, `Read(*.pem)`, `Bash(curl *)`, `WebSearch`],"
        "`ask`: [`Edit(//etc/**)`], `additionalDirectories`: [`../docs/`],"
        "`allow`: [`Bash(npm run test:*)`, `Bash(make)`, `Bash(a && b)`, `Edit(/src/**/*.ts)`,"
        "`Read(~/my notes)`, `WebFetch(domain:example.com)`]},"
        "`sandbox`: {`network`: {`allowedDomains`: [`*.example.org`]}}}",
        "deny read $WORKSPACE/.env\ndeny read $WORKSPACE/**/*.pem\ndeny exec curl\n"
        "ask write /etc\nallow exec npm run test ...\nallow exec make\n"
        "allow write $WORKSPACE/src/**/*.ts\nallow read ~/'my notes'\nallow connect example.com\n"
        "allow write $WORKSPACE/../docs\nallow connect *.example.org\n"
        "# not carried over: deny WebSearch",
        "# not carried over: allow Bash(a && b)");
}

static void srt(void **state)
{
    expect("{`filesystem`: {`denyRead`: [`~/.ssh`, `/home`], `allowRead`: [`.`],"
           "`allowWrite`: [`src/`, `/tmp`], `denyWrite`: [`.env`, `f[0-9]`]},"
           "`network`: {`deniedDomains`: [`*:22`], `allowLocalBinding`: true}}",
           "deny read ~/.ssh\nask read /home\nallow read $WORKSPACE\ndeny write $WORKSPACE/.env\n"
           "allow write $WORKSPACE/src\ndeny connect *:22\n#",
           "network.allowLocalBinding");
}

static void devcontainer(void **state)
{
    expect(
        "\xef\xbb\xbf// note\r\n{`image`: `x`, /* note */ `forwardPorts`: [3000, `db:5432`,],"
        "`containerEnv`: {`A`: `b c\\nallow read /`, `T`: `${localEnv:T}`, `U`: `${localEnv:V}/x`},"
        "`appPort`: `8000:80`, `hostRequirements`: {`cpus`: 2, `memory`: `4gb`},"
        "`mounts`: [`src=${localEnv:HOME}/d,target=/d,type=bind,readonly`,"
        "{`source`: `/srv`, `type`: `bind`}, `source=v,target=/v,type=volume`]} // end",
        "env A=$'b c\\nallow read /'\nenv T\noptional env U=${V}/x\npublish 3000\n"
        "publish 8000:80\nallow read ${HOME}/d\nallow write /srv\nlimit cpu 2\n"
        "limit memory 4gb\n# not carried over: forwardPorts db:5432",
        "# not carried over: image");
}

static void faults_name_their_line(void **state)
{
    expect("{\n`permissions`: {\n`allow` [] }}", "f:3: bad JSON", "");
    expect("{\n`permissions`: {\n`allow`: `Bash` }}", "f:3: \"allow\" must be a list", "");
    expect("{`network`: {}}\n}", "f:2: bad JSON", "");
    expect("{`name`: 1}", "f:1: these are not", "");
    expect("", "f:1: bad JSON", "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(claude_code),
        cmocka_unit_test(srt),
        cmocka_unit_test(devcontainer),
        cmocka_unit_test(faults_name_their_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
