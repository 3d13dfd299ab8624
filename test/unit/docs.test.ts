import { existsSync, globSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { getModels, getProviders } from "@earendil-works/pi-ai/compat";
import { expect, test } from "vitest";
import "../../harness/sdk.ts";
import { ROOT } from "../../harness/sandbox.ts";
import { SUBCOMMANDS } from "../../src/commands/subcommands.ts";
import { parseDocument } from "../../src/config/document.ts";
import { givenSettings } from "../../src/config/layers.ts";
import { SETTINGS_SCHEMA } from "../../src/config/schema.ts";
import { resolveEntry } from "../../src/core/chain.ts";

const read = (path) => readFileSync(join(ROOT, path), "utf8");
const PAGES = ["README.md", ...globSync("docs/*.md", { cwd: ROOT })];

test.each(PAGES)("each model that %s names is in pi's catalog", (page) => {
	const providers = getProviders();
	const models = providers.flatMap((provider) => getModels(provider));
	const named = new RegExp(
		`(?<![\\w/.-])(?:(?:${providers.join("|")})/[\\w.*:/-]*[\\w*]|(?:gpt|claude|gemini|glm)-[\\w.*-]*[\\w*])`,
		"g",
	);
	const isKnown = (name) => {
		const own = name.includes("/") ? models.filter(({ provider }) => name.startsWith(`${provider}/`)) : models;
		return resolveEntry(name, own, () => true, undefined).length > 0;
	};
	expect((read(page).match(named) ?? []).filter((name) => !isKnown(name))).toEqual([]);
});

test.each([...PAGES, "CHANGELOG.md"])("each link in %s leads to a file and a heading", (page) => {
	const anchorsOf = (path) =>
		(read(path).match(/^#+ .*/gm) ?? []).map((line) =>
			line
				.replace(/^#+ |[^\w -]/g, "")
				.toLowerCase()
				.replaceAll(" ", "-"),
		);
	const broken = Array.from(read(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]+))?\)/g)).filter(
		([, file, anchor]) => {
			const path = file ? join(dirname(page), file) : page;
			return !existsSync(join(ROOT, path)) || (anchor && !anchorsOf(path).includes(anchor));
		},
	);
	expect(broken.map(([link]) => link)).toEqual([]);
});

test("each example of our settings is valid", () => {
	const blocks = PAGES.flatMap((page) =>
		Array.from(read(page).matchAll(/```jsonc?\n(.*?)```/gs), ([, text]) => parseDocument(text, () => {})),
	);
	const ours = blocks.filter((block) => Object.keys(block).some((key) => key in SETTINGS_SCHEMA.properties));
	expect(ours.length).toBeGreaterThan(8);
	for (const settings of ours) expect(() => givenSettings(settings)).not.toThrow();
});

test("the manual has every setting and every command", () => {
	const keysOf = ({ properties = {} }, path) =>
		Object.entries(properties).flatMap(([key, child]) =>
			child.properties && key !== "guards" ? keysOf(child, `${path}${key}.`) : path + key,
		);
	const commands = Object.entries(SUBCOMMANDS).flatMap(([command, all]) =>
		Object.keys(all).map((name) => `/${command} ${name}`),
	);
	expect(keysOf(SETTINGS_SCHEMA, "").filter((key) => !read("docs/settings.md").includes(key))).toEqual([]);
	expect(commands.filter((command) => !read("docs/commands.md").includes(`\`${command}`))).toEqual([]);
});
