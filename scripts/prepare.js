// npm runs this after it has cloned the package from a git URL, where only a build makes it importable. It also runs
// for `pi install`, which leaves out the tools and needs no build. This is JavaScript, since any Node may run it.
import { execSync } from "node:child_process";
import { existsSync } from "node:fs";

const hasTools = ["esbuild", "typescript"].every((tool) => existsSync(`node_modules/${tool}`));
if (hasTools) execSync("npm run build", { stdio: ["ignore", process.stderr, process.stderr] });
