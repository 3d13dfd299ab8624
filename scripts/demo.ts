// Runs the real pi with this extension against a flaky provider on loopback, in a throwaway home.

import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { Received } from "../harness/provider.ts";
import { blank, httpError, noCredit, type Reply, shell, spentFor, throttle } from "../harness/replies.ts";
import { API_KEY, Sandbox } from "../harness/sandbox.ts";

const PROMPT = "Check the build, then report.";
const ANSWER =
	"The build is fine. On the way I survived a throttle, an empty reply, two spent accounts and a rejection with no stated cause.";

const ownAccount = [throttle(3), shell("echo compiled"), blank, shell("echo linked"), spentFor(7200)];
const workAccount = [shell("echo tested"), noCredit];

function prime({ key }: Received): Reply {
	return (key === API_KEY ? ownAccount : workAccount).shift() ?? noCredit;
}

/** It takes no `store`, and does not say so. */
function spare({ body }: Received): Reply {
	return { ...("store" in body ? httpError(400, "Bad request") : { text: ANSWER }), after: sleep(300) };
}

const sandbox = await Sandbox.create({
	resilience: { fallback: { chain: ["bolt/spare"] }, accounts: { acme: { work: { apiKey: "a-second-key" } } } },
	models: { prime, spare },
});
const isTerminal = process.stdin.isTTY && process.stdout.isTTY;
if (isTerminal) console.log("In pi, try Ctrl+O, /fallback and /retry stats. Ctrl+D leaves.");

const args = sandbox.piArguments({ args: isTerminal ? [PROMPT] : ["-p", PROMPT] });
const { TERM, COLORTERM, LANG } = process.env;
const pi = sandbox.node(args, {
	stdio: [isTerminal ? "inherit" : "ignore", "inherit", "inherit"],
	env: { TERM, COLORTERM, LANG },
});
process.on("SIGINT", () => pi.kill());
await once(pi, "exit");
await sandbox.close();
process.exitCode = pi.exitCode ?? 1;
