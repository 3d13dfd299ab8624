import {
	chmodSync,
	existsSync,
	lstatSync,
	mkdirSync,
	readFileSync,
	statSync,
	symlinkSync,
	writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, test } from "vitest";
import published from "../../resilience.schema.json" with { type: "json" };
import { Config } from "../../src/config/config.ts";
import { SETTINGS_SCHEMA } from "../../src/config/schema.ts";
import { DEFAULT_SETTINGS } from "../../src/config/settings.ts";
import { scratchFolder } from "./support.ts";

const USER = "agent/resilience.json";
const CLEAN = '{\n  "fallback": {\n    "chain": ["a/1", "b/2"]\n  }\n}\n';

function home(files, trust = "trusted") {
	const folder = scratchFolder();
	const path = (name) => join(folder, name);
	for (const [name, content] of Object.entries(files)) {
		mkdirSync(dirname(path(name)), { recursive: true });
		writeFileSync(path(name), content);
	}
	const places = { agentDir: path("agent"), cwd: path("project") };
	const newConfig = () => new Config({ places, flags: {}, trust: async () => trust, lastGood: new Map() });
	return { path, newConfig, config: newConfig(), read: (name) => readFileSync(path(name), "utf8") };
}

test("resilience.schema.json is what `npm run schema` writes", () => {
	const { $schema, title, ...schema } = published;
	expect(schema).toEqual(JSON.parse(JSON.stringify(SETTINGS_SCHEMA)));
});

describe("reading", () => {
	test.each([
		["a BOM", `\uFEFF${CLEAN}`],
		["CRLF", CLEAN.replaceAll("\n", "\r\n")],
		["comments", `// mine\n${CLEAN.replace("[", "/* cheap first */ [")}`],
		["trailing commas", CLEAN.replace('"]', '",],')],
		["spaces round a name", CLEAN.replace("a/1", " a/1\u00a0")],
	])("%s changes nothing", async (_name, text) => {
		const { config } = home({ [USER]: text });
		expect(await config.load()).toEqual([]);
		expect(config.settings.fallback.chain).toEqual(["a/1", "b/2"]);
	});

	test.each(["", " \n", "// nothing yet"])("%j gives the defaults", async (text) => {
		const { config } = home({ [USER]: text });
		expect(await config.load()).toEqual([]);
		expect(config.settings).toMatchObject({ retry: DEFAULT_SETTINGS.retry, fallback: DEFAULT_SETTINGS.fallback });
	});

	test.each([
		["cut off", CLEAN.slice(0, -4), "line 4 is not valid JSON"],
		["in UTF-16", Buffer.from(`\uFEFF${CLEAN}`, "utf16le"), "UTF-8"],
		["a list", "[]", "does not hold a JSON object"],
		["too large", CLEAN + " ".repeat(1024 * 1024), "larger than 1 MB"],
		["too new", CLEAN.replace("{", '{"version": 2,'), "its version is 2"],
	])("a file that is %s is refused by name, and never overwritten", async (_name, content, cause) => {
		const { config, path } = home({ [USER]: content });
		const [problem, ...others] = await config.load();
		expect([problem.includes(path(USER)), problem.includes(cause), others]).toEqual([true, true, []]);
		expect(config.settings.fallback.chain).toEqual([]);
		await expect(config.save(["debug"], true)).rejects.toThrow("was not changed");
		expect(readFileSync(path(USER)).equals(Buffer.from(content))).toBe(true);
	});

	test.each([
		[{ enabled: "yes" }, '"enabled" should be true or false, not "yes"'],
		[{ retry: { driver: "us" } }, '"retry.driver" should be "extension" or "pi"'],
		[{ retry: 5 }, '"retry" should be an object'],
		[{ fallback: { chain: "a/1" } }, '"fallback.chain" should be a list'],
		[{ fallback: { agents: { Plan: [7] } } }, '"fallback.agents.Plan" has an entry that is skipped'],
		[{ stall: { timeoutMs: 1.5 } }, "a whole number, 0 or more"],
		[{ pace: { a: { requestsPerMinute: 0 } } }, "a number above 0"],
		[{ fallback: { patienceMS: 1 } }, 'Did you mean "patienceMs"?'],
		[{ chain: [] }, 'Did you mean "fallback.chain"?'],
	])("%j gets one message, and the rest applies", async (values, message) => {
		const { config } = home({ [USER]: JSON.stringify({ ...values, debug: true }) });
		expect(await config.load()).toEqual([expect.stringContaining(message)]);
		expect(config.settings.debug).toBe(true);
	});

	test.each([
		{ fallback: { byModel: { "a/*": ["b/2"] } } },
		{ fallback: { agents: { Plan: ["b/2"] } } },
		{ fallback: { enabled: true } },
		{ quota: { maxWaitMs: 1 } },
		{ stall: { timeoutMs: 0 } },
		{ pace: { a: { requestsPerMinute: 1 } } },
	])("a project that nobody was asked about cannot set %j", async (values) => {
		const user = { [USER]: '{"fallback":{"enabled":false}}' };
		const { config } = home({ ...user, "project/.pi/resilience.json": JSON.stringify(values) }, "assumed");
		const { config: without } = home(user);
		await without.load();
		expect(await config.load()).toEqual([expect.stringContaining("until you trust this project")]);
		expect(config.settings).toEqual(without.settings);
	});

	test("a key named __proto__ reaches no other object", async () => {
		const { config } = home({ [USER]: '{"pace":{"__proto__ ":{"requestsPerMinute":1}}}' });
		await config.load();
		expect({}.requestsPerMinute).toBeUndefined();
	});
});

describe("saving", () => {
	test("keeps the BOM, line ends, indent, comments and unknown keys", async () => {
		const text = '\uFEFF{\r\n  "mine": 1, // why\r\n  "retry": {\r\n    "enabled": true /* for now */\r\n  }\r\n}\r\n';
		const { config, read } = home({ [USER]: text });
		await config.save(["retry", "enabled"], false);
		expect(read(USER)).toBe(text.replace("true", "false"));
		await config.save(["debug"], true);
		expect(read(USER)).toBe(text.replace("true", "false").replace("{", '{\r\n  "debug": true,'));
	});

	test.each(["", "// nothing yet\n"])("into %j works", async (text) => {
		const { config, read } = home({ [USER]: text });
		await config.save(["debug"], true);
		expect([config.settings.debug, read(USER).includes(text.trim())]).toEqual([true, true]);
	});

	test.skipIf(process.platform === "win32")("keeps a symlink and the permissions", async () => {
		const { config, path, read } = home({ "dotfiles/r.json": CLEAN, "agent/other": "" });
		chmodSync(path("dotfiles/r.json"), 0o600);
		symlinkSync(path("dotfiles/r.json"), path(USER));
		await config.save(["debug"], true);
		expect(lstatSync(path(USER)).isSymbolicLink()).toBe(true);
		expect(statSync(path(USER)).mode & 0o777).toBe(0o600);
		expect(read("dotfiles/r.json")).toContain('"debug": true');
	});

	test("goes to the key, as it is spelled, that supplies the setting", async () => {
		const legacy = "agent/extensions/repi-model-fallback.json";
		const { config, path, read } = home({ [legacy]: '{"fallbackModels": []}' });
		await config.save(["fallback", "chain"], ["a/1"]);
		expect(JSON.parse(read(legacy))).toEqual({ fallbackModels: ["a/1"] });
		expect(existsSync(path(USER))).toBe(false);
	});

	test("from several sessions at once loses nothing", async () => {
		const { newConfig, read } = home({});
		const names = ["a", "b", "c", "d"];
		await Promise.all(names.map((name) => newConfig().save(["fallback", "agents", name], [])));
		expect(JSON.parse(read(USER))).toEqual({ version: 1, fallback: { agents: { a: [], b: [], c: [], d: [] } } });
	});

	test("a key that the file sets twice is refused, since the change would not apply", async () => {
		const { config } = home({ [USER]: '{"debug": false, "debug": false}' });
		await expect(config.save(["debug"], true)).rejects.toThrow('sets "debug" more than once');
	});
});
