// The events of pi's that retry and fallback need. Each feature subscribes to its own.
import { briefChildren } from "../agents/family.ts";
import type { FaultGuard } from "./fault-guard.ts";
import { claimSummaries } from "./recovery/summary.ts";

const SUBAGENT_TOOLS = ["Agent", "SubagentWorkflow", "subagent"];

export function registerHooks(guard: FaultGuard): void {
	guard.on("session_start", (_event, { models }) => models.warnOfMisnamed());
	guard.on("before_agent_start", (_event, { models, turn }) => {
		// A host that binds no extensions sends no `session_start`.
		models.warnOfMisnamed();
		return turn.onPrompt();
	});
	guard.on("turn_start", (_event, { turn }) => turn.onTurnStart());
	// Unlike `context`, this event costs nothing on a long conversation, and leaves its system messages in place.
	guard.on("context_with_system", ({ messages }, { turn }) => turn.beforeRequest(messages));
	guard.on("message_end", async ({ message }, { turn }) => {
		const replacement = message.role === "assistant" ? await turn.onReply(message) : undefined;
		return replacement && { message: replacement };
	});
	guard.on("agent_settled", ({ aborted }, { turn }) => turn.onSettled(aborted));
	guard.on("model_select", (_event, { turn }) => turn.onModelSelect());
	guard.on("session_tree", (_event, { selection }) => selection.onTreeMove());

	// All that is seen of a request which has gone round the wrapper.
	guard.on("message_update", (_event, { turn }) => turn.outgoing.bypassing?.onProgress());
	guard.on("after_provider_response", (response, { session, turn }) => {
		turn.outgoing.bypassing?.evidence.onResponse(response);
		if (response.status >= 400) session.debug(() => `HTTP ${response.status} from ${session.modelName}`);
	});

	guard.on("input", (event, { queue }) => queue.add(event));
	guard.on("message_start", ({ message }, { queue }) => queue.onDelivery(message));
	guard.on("ui_prompt_start", (_event, { session }) => void session.openDialogs++);
	guard.on("ui_prompt_end", (_event, { session }) => {
		session.openDialogs = Math.max(0, session.openDialogs - 1);
	});
	guard.on("tool_execution_start", ({ toolName, args }, { session }) => {
		if (session.home.isOwn && SUBAGENT_TOOLS.includes(toolName)) briefChildren(session, toolName, args);
	});

	guard.on("session_before_compact", ({ signal }, services) => claimSummaries(services, signal));
	guard.on("session_before_tree", ({ preparation, signal }, services) => {
		if (preparation.userWantsSummary) claimSummaries(services, signal);
	});
	guard.on("session_compact_failed", (event, { turn }) => turn.onCompactionFailed(event));
}
