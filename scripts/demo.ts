// Runs the real pi with this extension against a flaky provider on loopback, in a throwaway home.
import { once } from "node:events";
import type { Received } from "../harness/provider.ts";
import { blank, httpError, noCredit, type Reply, shell, spentFor, throttle } from "../harness/replies.ts";
import { API_KEY, Sandbox } from "../harness/sandbox.ts";

const PROMPT = "Check the build, then report.";
const ANSWER =
	"The build is fine. On the way I survived a throttle, a rejection with no stated cause, an empty reply and two spent accounts.";

const ownAccount = [
	throttle(3),
	shell("echo compiled"),
	shell("echo linked"),
	blank,
	shell("echo tested"),
	spentFor(7200),
];
const workAccount = [shell("echo packed"), noCredit];

function prime({ key, body, index, conversation }: Received): Reply {
	if (index > 1 && "store" in body) return httpError(400, "Bad request");
	// A diagnosis asks with a short conversation of its own.
	if (!JSON.stringify(conversation).includes(PROMPT)) return { text: "OK" };
	return (key === API_KEY ? ownAccount : workAccount).shift() ?? noCredit;
}

const sandbox = await Sandbox.create({
	resilience: { fallback: { chain: ["bolt/spare"] }, accounts: { acme: { work: { apiKey: "a-second-key" } } } },
	models: { prime, spare: { text: ANSWER } },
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
