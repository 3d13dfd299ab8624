// A host's program. Its arguments: the extension's folder or "", the thinking level, "new" or "continue", and prompts.
import {
	createAgentSession,
	DefaultResourceLoader,
	getAgentDir,
	SessionManager,
} from "@earendil-works/pi-coding-agent";

const [folder, thinkingLevel, opening, ...prompts] = process.argv.slice(2);
const cwd = process.cwd();
const resourceLoader = new DefaultResourceLoader({
	cwd,
	agentDir: getAgentDir(),
	additionalExtensionPaths: folder ? [folder] : [],
});
await resourceLoader.reload();
const sessionManager = opening === "continue" ? SessionManager.continueRecent(cwd) : SessionManager.create(cwd);
const { session } = await createAgentSession({ resourceLoader, sessionManager, thinkingLevel: thinkingLevel as "off" });
// A host owns its exit status, so it looks at the end of each prompt.
for (const prompt of prompts) {
	await session.prompt(prompt);
	const last = session.messages.findLast(({ role }) => role === "assistant");
	if (last?.role !== "assistant" || last.stopReason !== "stop") process.exitCode = 1;
}
if (!process.exitCode) console.log(session.getLastAssistantText());
session.dispose();
