// Runs the real pi with this extension against a flaky provider on loopback, in a throwaway home.
import { once } from "node:events";
import { blank, noCredit, shell, throttle } from "../harness/replies.ts";
import { Sandbox } from "../harness/sandbox.ts";

const PROMPT = "Check the build, then report.";

const sandbox = await Sandbox.create({
	resilience: { fallback: { chain: ["bolt/spare"] } },
	models: {
		prime: [throttle(3), shell("echo compiled"), blank, shell("echo tested"), noCredit],
		spare: {
			text: "The build is fine. On the way I survived a throttle, an empty reply and a provider with no credit.",
		},
	},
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
