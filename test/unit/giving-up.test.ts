import { expect, test } from "vitest";
import { exitStatusFor, messageIn } from "../../src/report/giving-up.ts";
import { failure } from "./support.ts";

test.each([
	['429: {"error":{"message":"Say \\"please\\"","code":"x_y"}}', 'Say "please"'],
	[`502 ${JSON.stringify({ message: "Upstream failed", metadata: { raw: '{"detail":"Too hot"}' } })}`, "Too hot"],
	["Error code: 400 - {'error': {'message': 'No good'}}", "No good"],
	['400 {"message":"Cut of', "Cut of"],
	["502 <html><title>502 Bad Gateway</title></html>", "Bad Gateway"],
	['429 {"type":"usage_limit_reached","resets_in_seconds":5}', "usage_limit_reached"],
	['400 The block {"type":"tool_use"} is wrong', 'The block {"type":"tool_use"} is wrong'],
])("the message in %s is %s", (error, message) => {
	expect(messageIn(error)).toBe(message);
});

test.each([
	[[failure("auth"), failure("transient")], 75],
	[[failure("quota")], 75],
	[[failure("quota", { trait: "no_credit" })], 1],
	[[failure("invalid_request"), failure("auth")], 77],
	[[failure("loop")], 1],
])("%j exits with %i", (failures, status) => {
	expect(exitStatusFor(failures)).toBe(status);
});
