// Node runs this before Gemini CLI. Gemini takes hooks for one run only from an extension, and looks
// for extensions only in the user's home. So this folder is added to its listing of that one.
"use strict";
const fs = require("fs");
const path = require("path");

function withoutThisFile(options) {
  return options.replace(`--require=${__filename}`, "").trim();
}

function addExtension() {
  const home = process.env.GEMINI_CLI_HOME || require("os").homedir();
  const extensions = path.join(home, ".gemini", "extensions");
  const { existsSync } = fs;
  const { readdir } = fs.promises;
  fs.existsSync = (name) => name === extensions || existsSync(name);
  fs.promises.readdir = async (name, ...options) => {
    if (name !== extensions || options.length) return readdir(name, ...options);
    const own = existsSync(name) ? await readdir(name) : [];
    return [...own, path.relative(extensions, __dirname)];
  };
  require("module").syncBuiltinESMExports();
}

const script = process.argv[1] || "";
if (/^gemini(\.|$)/.test(path.basename(script)) || script.includes("/@google/gemini-cli/")) {
  addExtension();
  // Gemini restarts itself once with this set. Its commands have no use for this file.
  if (process.env.GEMINI_CLI_NO_RELAUNCH) {
    process.env.NODE_OPTIONS = withoutThisFile(process.env.NODE_OPTIONS || "");
    if (!process.env.NODE_OPTIONS) delete process.env.NODE_OPTIONS;
  }
}
