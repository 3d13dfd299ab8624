// A service with one session for each folder in its arguments. It prints what each got, and how many are still in memory.
import { setTimeout as sleep } from "node:timers/promises";
import { createAgentSession, DefaultResourceLoader, SessionManager } from "@earendil-works/pi-coding-agent";
import { createResilienceExtension } from "pi-resilience";

const cwd = process.cwd();
const kept = [];

async function serve(agentDir, number) {
	const settings = { fallback: { chain: [number % 2 ? "bolt/spare" : "cove/anchor"], patienceMs: "1h" } };
	const events = [];
	const listener = (pi) => void pi.events.on("resilience:settled", (event) => events.push(event));
	const extensionFactories = [
		createResilienceExtension({ agentDir: number % 3 ? agentDir : null, settings }),
		listener,
	];
	const resourceLoader = new DefaultResourceLoader({ cwd, agentDir, extensionFactories });
	await resourceLoader.reload();
	const { session } = await createAgentSession({
		cwd,
		agentDir,
		resourceLoader,
		sessionManager: SessionManager.inMemory(),
	});
	kept.push(new WeakRef(session), new WeakRef(session.sessionManager));
	await session.prompt(`I am tenant-${number}-.`);
	const result = {
		answer: session.getLastAssistantText(),
		settled: events.map(({ sessionId, cause }) => sessionId === session.sessionId && cause),
	};
	session.dispose();
	return result;
}

const results = await Promise.all(process.argv.slice(2).map(serve));
const alive = () => kept.filter((reference) => reference.deref()).length;
for (let round = 0; round < 50 && alive() > 0; round++) {
	await sleep(100);
	globalThis.gc();
}
console.log(JSON.stringify({ results, alive: alive() }));
