import {
	chmodSync,
	existsSync,
	lstatSync,
	mkdirSync,
	readFileSync,
	rmSync,
	statSync,
	symlinkSync,
	writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { amountUsd } from "../../src/config/money.ts";
import "../../harness/sdk.ts";
import published from "../../resilience.schema.json" with { type: "json" };
import { Config } from "../../src/config/config.ts";
import { parseDocument } from "../../src/config/document.ts";
import { edited } from "../../src/config/edit.ts";
import { SETTINGS_SCHEMA } from "../../src/config/schema.ts";
import { DEFAULT_SETTINGS } from "../../src/config/settings.ts";
import { holds, scratchFolder } from "./support.ts";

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
	const newConfig = () => new Config({ origin: places, flags: {}, trust: () => trust, lastGood: new Map() });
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
		{ stall: { timeoutMs: 200 } },
		{ retry: { maxRetries: { transient: 0 } } },
		{ retry: { patterns: ["."] } },
		{ repair: { enabled: false } },
		{ pace: { a: { requestsPerMinute: 1 } } },
	])("a project that nobody was asked about cannot set %j", async (values) => {
		const user = { [USER]: '{"fallback":{"enabled":false}}' };
		const { config } = home({ ...user, "project/.pi/resilience.json": JSON.stringify(values) }, "assumed");
		const { config: without } = home(user);
		await without.load();
		expect(await config.load()).toEqual([expect.stringContaining("until you trust this project")]);
		expect(config.settings).toEqual(without.settings);
	});

	test.each([
		["6h", 21_600_000],
		[" 8 Hours ", 28_800_000],
		["1h, 30m", 5_400_000],
		["1.5\u00a0s", 1500],
		["0", 0],
	])("the duration %j is %i ms", async (typed, expected) => {
		const { config } = home({ [USER]: JSON.stringify({ stall: { timeoutMs: typed } }) });
		expect([await config.load(), config.settings.stall.timeoutMs]).toEqual([[], expected]);
	});

	test.each(["soon", "-1h", "1h30", "1,5h", "2 months", ""])("%j is refused as a duration", async (typed) => {
		const { config } = home({ [USER]: JSON.stringify({ quota: { maxWaitMs: typed } }) });
		expect(await config.load()).toEqual([expect.stringContaining('"quota.maxWaitMs" should be')]);
		expect(config.settings.quota.maxWaitMs).toBe(0);
	});

	test.each([
		["accounts", { acme: { mine: { apiKey: "!secret-command" } } }],
		["alert", { command: "secret-command" }],
		["store", { url: "redis://:secret-word@127.0.0.1" }],
	])("even a trusted project cannot set %s, and its value is not shown", async (key, value) => {
		const { config } = home({ "project/.pi/resilience.json": JSON.stringify({ [key]: value }) });
		expect(await config.load()).toEqual([expect.not.stringContaining("secret-")]);
		expect(config.settings[key]).toEqual(DEFAULT_SETTINGS[key]);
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

	test.skipIf(process.platform === "win32")("through a dangling symlink makes its target", async () => {
		const { config, path, read } = home({ "agent/other": "" });
		symlinkSync("../dotfiles/r.json", path(USER));
		await config.save(["debug"], true);
		expect(lstatSync(path(USER)).isSymbolicLink()).toBe(true);
		expect(JSON.parse(read("dotfiles/r.json"))).toEqual({ version: 1, debug: true });
	});

	test("any edit of any layout changes that one value, and keeps every comment", () => {
		const key = fc.constantFrom("a", "b", "c", "d");
		const gap = fc.constantFrom("", " ", "\n\t", "\r\n", " /* note, } */ ", " // note,\n");
		const objectOf = (value) =>
			fc
				.tuple(fc.uniqueArray(fc.tuple(key, value, gap, gap, gap), { selector: ([name]) => name }), fc.boolean(), gap)
				.map(([rows, hasTrailingComma, end]) => {
					const written = rows.map(
						([name, text, before, within, after]) => `${before}"${name}":${text}${after || within}`,
					);
					return `{${written.join(",")}${hasTrailingComma && rows.length > 0 ? "," : ""}${end}}`;
				});
		const document = objectOf(objectOf(fc.constantFrom("1", '"x,}"', "[1, 2,]")));
		holds(
			fc.property(document, key, key, fc.constantFrom(undefined, true, ["a/1"]), (text, section, name, value) => {
				const expected = JSON.parse(JSON.stringify(parseDocument(text)));
				if (value !== undefined || expected[section]) expected[section] = { ...expected[section], [name]: value };
				const result = edited(text, [section, name], value);
				expect(parseDocument(result)).toEqual(expected);
				expect(result.split("note").length).toBe(text.split("note").length);
			}),
			1000,
		);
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

test.each([
	[5, 5],
	["5", 5],
	["$5", 5],
	[" $ 0.50 ", 0.5],
	["5 USD", 5],
	["$1,000", 1000],
	[".5", 0.5],
	[0, 0],
	...["1,5", "0,500", "", "five", "-1", -1, null, true, "€5", "5k"].map((typed) => [typed, Number.NaN]),
])("the limit %j is %d dollars", (typed, usd) => {
	expect(amountUsd(typed)).toBe(usd);
});

describe("a slip", () => {
	function loaded(text) {
		const { config } = home({ [USER]: text });
		return { problems: config.load(), ...config.settings };
	}

	test("a section that is given twice is merged, and a number in quotes is a number", () => {
		expect(
			loaded(
				'{"fallback":{"maxSpendUsd":1},"stall":{"timeoutMs":"900"},"fallback":{"chain":["a/1"],"maxRetriesPerTurn":"2"}}',
			),
		).toMatchObject({
			problems: [],
			fallback: { maxSpendUsd: 1, chain: ["a/1"], maxRetriesPerTurn: 2 },
			stall: { timeoutMs: 900 },
		});
	});

	test.each(['1,"maxSpendUsd":"$9"', '"$9","maxSpendUsd":1'])(
		"of the limits %s the lower holds, with a message",
		(both) => {
			expect(loaded(`{"fallback":{"maxSpendUsd":${both}}}`)).toMatchObject({
				problems: [expect.stringContaining("given twice")],
				fallback: { maxSpendUsd: 1 },
			});
		},
	);

	test.each(['{"fallbacks":{"maxSpendUsd":1}}', '{"maxSpendUsd":1}', '{"retry":{"limits":[{"max_spend":1}]}}'])(
		"the limit in %s allows no spending",
		(text) => {
			expect(loaded(text).fallback.maxSpendUsd).toBeNaN();
		},
	);
});

describe("a sleeping run's second look at the settings", () => {
	const PROJECT = "project/.pi/resilience.json";
	function asleep() {
		const files = { [USER]: '{"fallback":{"maxSpendUsd":1}}', [PROJECT]: '{"fallback":{"patienceMs":5}}' };
		const { config, path } = home(files);
		config.load();
		return { config, path };
	}

	test("takes the user's file, and keeps the project's as it was", () => {
		const { config, path } = asleep();
		writeFileSync(path(PROJECT), '{"fallback":{"maxSpendUsd":99}}');
		config.adopt({ fallback: ["by/flag"] });
		writeFileSync(path(PROJECT), '{"fallback":{"maxSpendUsd":999}}');
		writeFileSync(path(USER), '{"fallback":{"patienceMs":8,"chain":["a/2"]}}');
		config.rereadUserFile();
		expect(config.settings.fallback).toMatchObject({ maxSpendUsd: 99, patienceMs: 8, chain: ["by/flag"] });
	});

	test.each([undefined, "", "{}", '{"fallback":', '{"fallback":{"maxSpendUsd":"lots"}}'])(
		"ignores a file of %j",
		(text) => {
			const { config, path } = asleep();
			if (text === undefined) rmSync(path(USER));
			else writeFileSync(path(USER), text);
			config.rereadUserFile();
			expect(config.settings.fallback).toMatchObject({ maxSpendUsd: 1, patienceMs: 5 });
		},
	);
});
