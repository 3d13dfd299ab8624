import "../../harness/sdk.ts";
import { createCodingTools } from "@earendil-works/pi-coding-agent";
import fc from "fast-check";
import { expect, test } from "vitest";
import { repairCalls } from "../../src/features/tool-calls/repair-calls.ts";
import { toolboxOf } from "../../src/features/tool-calls/toolbox.ts";
import { holds } from "./support.ts";

const strings = { type: "array", items: { type: "string" } };
const properties = {
	kind: { type: "string", enum: ["bug", "idea"] },
	note: { type: "string" },
	count: { type: "integer" },
	labels: strings,
	ids: { type: "array", items: { type: "number" } },
	either: { anyOf: [{ type: "string" }, strings] },
	anything: {},
	owner: { $ref: "#/$defs/person" },
};
const $defs = { person: { type: "object", properties: { name: { type: "string" } }, required: ["name"] } };
const tool = (name) => ({ name, parameters: { type: "object", properties, $defs } });
const active = [...createCodingTools("."), tool("tag"), tool("Find"), tool("find")];
const toolbox = toolboxOf({
	getActiveTools: () => active.map(({ name }) => name),
	getAllTools: () => [...active, tool("mcp__github__read"), tool("Write")],
});

const call = (name, args, id = "one") => ({ type: "toolCall", id, name, arguments: args });
const raw = (text, name = "bash") => ({
	...call(name, {}),
	argumentsError: `Bad JSON\n\nReceived arguments:\n${text}`,
});
const mended = (...calls) => repairCalls(calls, toolbox)?.content;
const LS = { command: "ls {a,b}" };
const JSON_LS = JSON.stringify(LS);
const EDIT = { oldText: "a", newText: "b" };

test.each([
	["repeated", raw(JSON_LS.repeat(3))],
	["repeated on lines", raw(`${JSON_LS}\n${JSON_LS}\n`)],
	["growing", raw([1, 11, 17, 99].map((chars) => JSON_LS.slice(0, chars)).join(""))],
	["encoded twice", raw(JSON.stringify(JSON_LS))],
	...["functions.bash", "default_api:bash", " bash\n", "Bash", "functions.bash<|channel|>commentary"].map((name) => [
		name,
		call(name, LS),
	]),
	["misnamed and repeated", raw(JSON_LS.repeat(2), "BASH")],
])("%j has one reading", (_name, spoiled) => expect(mended(spoiled)).toEqual([call("bash", LS)]));

test.each([
	["tag", { kind: '"bug"', note: '"bug"' }, { kind: "bug", note: '"bug"' }],
	["tag", { labels: '["a","b"]', either: '["a"]' }, { labels: ["a", "b"], either: '["a"]' }],
	["tag", { ids: "[1.50, 0, -2e3]" }, { ids: [1.5, 0, -2000] }],
	["tag", { owner: '{"name":"[]"}' }, { owner: { name: "[]" } }],
	["edit", { path: "1", edits: Array(12).fill(JSON.stringify(EDIT)) }, { path: "1", edits: Array(12).fill(EDIT) }],
])("%s with %j is unwrapped", (name, given, meant) => expect(mended(call(name, given))).toEqual([call(name, meant)]));

test.each([
	["cut JSON", raw(JSON_LS.slice(0, -1))],
	["a repeat that is cut", raw(JSON_LS + JSON_LS.slice(0, -2))],
	["two objects", raw(`{"command":"pwd"}${JSON_LS}`)],
	["an object and a larger one", raw(`${JSON_LS}${JSON.stringify({ ...LS, timeout: 1 })}`)],
	["a repeat that may be cut JSON", raw('{"anything":{"anything":1}', "tag")],
	...["bsh", "bash_dry_run", "mcp__far__bash", "FIND", "Write", "github.read", "staging.bash", "memory/write"].map(
		(name) => [name, call(name, { ...LS, path: "a", content: "" })],
	),
	["an id that would be rounded", call("tag", { ids: "[1234567890123456789]" })],
	["a fraction that would be rounded", call("tag", { ids: "[0.12345678901234567891]" })],
	["a long id that pi would round once the name is repaired", call("functions.tag", { count: "1234567890123456789" })],
	["a long id in arguments that come twice", raw('{"count":1234567890123456789}'.repeat(2), "tag")],
	["a word that is no choice", call("tag", { kind: '"other"' })],
	["a label in brackets", call("tag", { labels: "[1]" })],
	["a number in a string, which pi takes", call("tag", { count: "3" })],
	["edits as one string, which pi takes", call("edit", { path: "a", edits: JSON.stringify([EDIT]) })],
	["a call that stays invalid", call("Bash", {})],
])("%s is left to pi", (_name, given) => expect(mended(given)).toBeUndefined());

test("only a call with the same id, name and arguments is dropped, and the original is kept", () => {
	const calls = [call("bash", LS), call("bash", LS, "two"), call("bash", { command: "pwd" }), call("bash", LS)];
	expect(repairCalls(calls, toolbox)).toMatchObject({ content: calls.slice(0, 3), originals: [calls[3]] });
	expect(mended(call("bash", LS, ""), call("bash", LS, ""))).toBeUndefined();
});

const text = fc.oneof(
	fc.string(),
	fc.json(),
	fc.json().map((json) => json + json),
);
const validCall = fc.oneof(
	fc.tuple(fc.constant("bash"), fc.record({ command: text })),
	fc.tuple(fc.constant("write"), fc.record({ path: text, content: text })),
	fc.tuple(
		fc.constant("edit"),
		fc.record({ path: text, edits: fc.array(fc.record({ oldText: text, newText: text }), { minLength: 1 }) }),
	),
	fc.tuple(
		fc.constantFrom("tag", "find", "Find"),
		fc.record(
			{
				kind: fc.constant("bug"),
				note: text,
				count: fc.integer(),
				labels: fc.array(text),
				either: fc.oneof(text, fc.array(text)),
				anything: text,
				owner: fc.record({ name: text }),
			},
			{ requiredKeys: [] },
		),
	),
);

test("no valid call is ever changed", () => {
	holds(
		fc.property(fc.array(validCall), (calls) => {
			expect(mended(...calls.map(([name, args], at) => call(name, args, `id${at}`)))).toBeUndefined();
		}),
	);
});

test("growing prefixes give the call back, and a cut gives none", () => {
	holds(
		fc.property(text, text, fc.array(fc.nat(), { minLength: 1 }), (path, content, places) => {
			const json = JSON.stringify({ path, content });
			const starts = places.map((at) => json.slice(0, 1 + (at % (json.length - 1))));
			expect(mended(raw(starts.join("") + json, "write"))).toEqual([call("write", { path, content })]);
			expect(mended(raw(starts[0], "write"))).toBeUndefined();
		}),
	);
});

test("the values that are checked grow in line with the call", () => {
	const checkedChars = (rows) => {
		let chars = 0;
		const fits = (schema, value) => {
			chars += JSON.stringify(value).length;
			return toolbox.fits(schema, value);
		};
		const args = { path: "a", edits: Array(rows).fill(JSON.stringify(EDIT)) };
		expect(repairCalls([call("edit", args)], { ...toolbox, fits }).content[0].arguments.edits).toHaveLength(rows);
		return chars;
	};
	expect(checkedChars(1000) / checkedChars(100)).toBeLessThan(11);
});
