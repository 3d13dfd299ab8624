import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import "../../harness/sdk.ts";
import { discoverAgents } from "../../src/agents/discover.ts";
import { scratchFolder } from "./support.ts";

/** The agents that the files declare, to a pi in `project/src` that has this package. */
function discover(packageName, files) {
	const home = scratchFolder();
	for (const name of ["HOME", "USERPROFILE"]) vi.stubEnv(name, home);
	onTestFinished(() => vi.unstubAllEnvs());
	for (const [path, frontmatter] of Object.entries(files)) {
		mkdirSync(dirname(join(home, path)), { recursive: true });
		writeFileSync(join(home, path), `---\n${frontmatter}\n---\nWork.`);
	}
	const packages =
		packageName === "tintinweb" ? { tintinweb: true } : { piSubagents: join(home, "package/src/index.ts") };
	return discoverAgents(packages, join(home, "agent"), join(home, "project/src")).agents.filter(
		({ origin }) => origin !== "built-in",
	);
}

test.each([
	["pi-subagents", ["code-review.scout", "personal", "rooted"]],
	["tintinweb", ["scout"]],
])("%s knows the agents %j", (packageName, names) => {
	const agents = discover(packageName, {
		"agent/agents/scout.md": "name: scout\npackage: Code Review",
		".agents/personal.md": "name: personal",
		"project/.pi/agents/rooted.md": "name: rooted",
	});
	expect(agents.map(({ name }) => name)).toEqual(names);
});

test.each([
	["description: plain", true],
	["exclude_extensions: other", true],
	["exclude_extensions: other, pi-resilience", false],
	["inherit_extensions: false", false],
	["inherit_extensions: [pi-resilience]", true],
	["extensions: other", false],
	["isolated: true", false],
])("whether an agent with %s loads us: %s", (line, loadsExtensions) => {
	expect(discover("tintinweb", { "agent/agents/one.md": line })).toMatchObject([{ name: "one", loadsExtensions }]);
});
