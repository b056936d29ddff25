#include "tui/work/runs_later.h"

#include "policies/risk/risk.h"
#include "share/base/memory.h"
#include "share/base/text.h"

#include <fnmatch.h>

/* Each glob is matched against whole components, anywhere in the path. The first match counts. */
static const struct {
    const char *class;
    const char *globs;
} classes[] = {
    { "CI", ".github/workflows .github/actions action.y*ml .gitlab-ci.yml .gitlab/ci .circleci .ci "
            ".buildkite .travis.yml .drone.yml .woodpecker* .gitea/workflows .forgejo/workflows "
            "azure-pipelines*.yml bitbucket-pipelines.yml cloudbuild.y*ml buildspec.yml "
            "Jenkinsfile* CODEOWNERS" },
    { "dependencies",
      "package.json package-lock.json npm-shrinkwrap.json pnpm-lock.yaml pnpm-workspace.yaml "
      ".pnpmfile.cjs *.lock *.lockb *.lockfile .npmrc .yarnrc* .yarn deno.json* node_modules "
      "requirements*.txt constraints*.txt pyproject.toml Pipfile environment.y*ml Cargo.toml "
      "go.mod go.sum go.work Gemfile *.gemspec composer.json mix.exs pubspec.yaml Package.swift "
      "Podfile conanfile.* vcpkg.json *.versions.toml nuget.config .gitmodules .tool-versions" },
    { "build",
      "Makefile* GNUmakefile *.mk CMakeLists.txt *.cmake meson.build configure configure.ac "
      "justfile Taskfile.y*ml Rakefile *.rake build.rs build.zig .cargo setup.py setup.cfg tox.ini "
      "noxfile.py conftest.py sitecustomize.py *.pth pom.xml .mvn mvnw *.gradle *.gradle.kts "
      "gradlew gradle/wrapper *.sbt *.csproj *.props *.targets BUILD.bazel *.bzl .bazelrc *.gyp "
      "Dockerfile* Containerfile* *compose.y*ml Vagrantfile Procfile *.nix *.tf *.sh "
      "*.config.[jt]s *.config.[cm][jt]s .*rc.js .*rc.[cm]js gulpfile.* Gruntfile.*" },
    { "settings", ".gitattributes .lfsconfig .env .env.*" },
    { "instructions", "AGENTS.md CLAUDE.md CLAUDE.local.md GEMINI.md QWEN.md .cursorrules "
                      "copilot-instructions.md" },
};

static bool matches(const char *glob, const char *path)
{
    for (const char *start = path; start; start = strchr(start, '/'), start += start != NULL)
        if (fnmatch(glob, start, FNM_PATHNAME | FNM_LEADING_DIR | FNM_CASEFOLD) == 0)
            return true;
    return false;
}

const char *runs_later_class(const char *path)
{
    AUTO_FREE char *rooted = string_format("/%s", path);
    const struct obeyed_file *obeyed = obeyed_file_find(rooted);
    if (obeyed)
        return text_starts(obeyed->effect, "run ")      ? "hook"
               : text_starts(obeyed->effect, "follow ") ? "instructions"
                                                        : "settings";
    for (size_t i = 0; i < COUNT_OF(classes); i++) {
        AUTO_FREE char *globs = string_copy(classes[i].globs);
        for (char *rest = globs, *glob; (glob = strsep(&rest, " "));)
            if (matches(glob, path))
                return classes[i].class;
    }
    return NULL;
}
