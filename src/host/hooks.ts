// pi's events in. A healthy run goes no further than this file and what it imports: the engine loads on demand.
import type { ContextEventResult, ExtensionAPI, ExtensionEvent } from "@earendil-works/pi-coding-agent";
import { shortfallOf } from "../failure/reply.ts";
import type { Lifecycle } from "./lifecycle.ts";
import { HOST_CAN_RECOVER, type Session } from "./session.ts";

type EventOf<Type extends ExtensionEvent["type"]> = Extract<ExtensionEvent, { type: Type }>;

const SUBAGENT_TOOLS = ["Agent", "SubagentWorkflow", "subagent"];

export function registerHooks(pi: ExtensionAPI, lifecycle: Lifecycle): void {
	const guard: Lifecycle["guard"] = (handler) => lifecycle.guard(handler);

	pi.on("session_start", async ({ reason }, ctx) => {
		await lifecycle.session(ctx, reason === "startup").catch((error) => lifecycle.fault(error, ctx));
	});
	pi.on("session_shutdown", () => lifecycle.close());
	pi.on("message_end", guard(onMessageEnd));
	pi.on("after_provider_response", guard(onResponse));
	pi.on("agent_settled", guard(onSettled));
	if (!HOST_CAN_RECOVER) {
		pi.on(
			"context",
			guard((_event, session) => session.beginRequest()),
		);
		return;
	}

	pi.on(
		"before_agent_start",
		guard(async (_event, session) => (await session.engineIfNeeded())?.onPrompt()),
	);
	pi.on(
		"turn_start",
		guard(async ({ turnIndex }, session) => (await session.engineIfNeeded())?.onTurnStart(turnIndex)),
	);
	// Unlike `context`, this event costs nothing on a long conversation, and leaves its system messages in place.
	pi.on("context_with_system", guard(onContext));
	pi.on(
		"before_provider_request",
		guard((_event, session) => session.engine?.gate.keepDistance()),
	);
	pi.on(
		"model_select",
		guard(async (_event, session) => (await session.engineIfNeeded())?.onModelSelect()),
	);
	pi.on(
		"session_tree",
		guard((_event, session) => session.engine?.route.onTreeMove()),
	);

	pi.on(
		"input",
		guard((event, { queue }) => queue.add(event)),
	);
	pi.on(
		"message_start",
		guard(({ message }, { queue }) => queue.onDelivery(message)),
	);
	pi.on(
		"message_update",
		guard((_event, { stall }) => stall.onProgress()),
	);
	pi.on(
		"ui_prompt_start",
		guard((_event, { stall }) => stall.onDialog(1)),
	);
	pi.on(
		"ui_prompt_end",
		guard((_event, { stall }) => stall.onDialog(-1)),
	);
	pi.on("tool_execution_start", guard(onToolStart));

	pi.on(
		"session_before_compact",
		guard(async (event, session) => (await session.loadEngine()).compaction.onStart(event)),
	);
	pi.on(
		"session_compact",
		guard((_event, session) => session.engine?.compaction.reset()),
	);
	pi.on(
		"session_compact_failed",
		guard((event, session) => session.engine?.onCompactionFailed(event)),
	);
}

async function onContext(
	{ messages }: EventOf<"context_with_system">,
	session: Session,
): Promise<ContextEventResult | undefined> {
	const result = await session.engine?.beforeRequest(messages);
	session.beginRequest();
	return result;
}

function onResponse({ status, headers }: EventOf<"after_provider_response">, session: Session): void {
	// Cache warming and other extensions' requests fire this too, but not while ours is under way.
	if (session.request.kind !== "sent") return;
	session.request.response = { status, headers };
	if (status >= 400) session.debug(() => `HTTP ${status} from ${session.modelName}`);
}

async function onMessageEnd(
	event: EventOf<"message_end">,
	session: Session,
): Promise<Pick<typeof event, "message"> | undefined> {
	const { message } = event;
	if (message.role !== "assistant") return undefined;
	const request = session.endRequest();
	const failed = message.stopReason === "error" || shortfallOf(message) !== undefined;
	const endedAtMs = Date.now();
	const engine = failed ? await session.loadEngine() : session.engine;
	const replacement = await engine?.onReply(message, request, endedAtMs);
	return replacement && { message: replacement };
}

function onSettled(_event: EventOf<"agent_settled">, session: Session): void {
	session.endRequest();
	session.engine?.onSettled();
}

async function onToolStart({ toolName, args }: EventOf<"tool_execution_start">, session: Session): Promise<void> {
	if (SUBAGENT_TOOLS.includes(toolName))
		await (await import("../agents/family.ts")).briefChildren(session, toolName, args);
}
