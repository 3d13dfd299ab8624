// pi's events in. A healthy run goes no further than this file and what it imports: the engine loads on demand.
import type { AssistantMessage } from "@earendil-works/pi-ai";
import type { ContextEventResult, ExtensionAPI, ExtensionEvent } from "@earendil-works/pi-coding-agent";
import { inspect } from "../core/guard/guards.ts";
import { textOf } from "../core/message.ts";
import { ownerOf } from "../core/target.ts";
import type { Attempt } from "./attempt/attempt.ts";
import { beginAttempt, needsRelay, storedToken } from "./attempt/launch.ts";
import type { FaultGuard } from "./fault-guard.ts";
import { HOST_CAN_RECOVER, type Session } from "./session.ts";
import { warmUpWhenIdle } from "./warm-up.ts";

type EventOf<Type extends ExtensionEvent["type"]> = Extract<ExtensionEvent, { type: Type }>;

const SUBAGENT_TOOLS = ["Agent", "SubagentWorkflow", "subagent"];

/** Kept, since even a repeated `import` takes a tenth of a millisecond. */
let relay: typeof import("./attempt/send.ts") | undefined;

export function registerHooks(pi: ExtensionAPI, faultGuard: FaultGuard): void {
	const on = <Type extends ExtensionEvent["type"]>(
		type: Type,
		handler: (event: EventOf<Type>, session: Session, faultGuard: FaultGuard) => unknown,
	): void => {
		const guarded = faultGuard.guard((event: EventOf<Type>, session) => handler(event, session, faultGuard));
		pi.on(type as "turn_start", guarded as never);
	};

	pi.on("session_start", async ({ reason }, ctx) => {
		await faultGuard.session(ctx, reason === "startup").catch((error) => faultGuard.fault(error, ctx));
	});
	pi.on("session_shutdown", () => faultGuard.close());
	on("message_end", onMessageEnd);
	on("after_provider_response", onResponse);
	on("agent_settled", async (_event, session) => {
		session.endAttempt();
		await faultGuard.services?.turn.onSettled();
	});
	if (!HOST_CAN_RECOVER) {
		on("context", ({ messages }, session) => void beginAttempt(session, messages));
		return;
	}

	on("session_start", checkChain);
	on("before_agent_start", async (_event, session) => (await faultGuard.engineIfNeeded(session))?.turn.onPrompt());
	on("turn_start", () => faultGuard.services?.turn.onTurnStart());
	// Unlike `context`, this event costs nothing on a long conversation, and leaves its system messages in place.
	on("context_with_system", onContext);
	on("before_provider_request", onPayload);
	on("provider_stream_event", ({ data }, { attempt }) => attempt?.onRawEvent(data));
	on("message_update", ({ assistantMessageEvent }, { attempt }) => attempt?.onEvent(assistantMessageEvent));
	on("model_select", async (_event, session) => (await faultGuard.engineIfNeeded(session))?.turn.onModelSelect());
	on("session_tree", () => faultGuard.services?.selection.onTreeMove());
	on("input", (event, { queue }) => queue.add(event));
	on("message_start", onMessageStart);
	on("ui_prompt_start", (_event, session) => void session.openDialogs++);
	on("ui_prompt_end", (_event, session) => {
		session.openDialogs = Math.max(0, session.openDialogs - 1);
	});
	on("tool_execution_start", async ({ toolName, args }, session) => {
		if (SUBAGENT_TOOLS.includes(toolName))
			await (await import("../agents/family.ts")).briefChildren(session, toolName, args);
	});
	on("session_before_compact", async (event, session) => (await faultGuard.loadEngine(session)).beforeSummary(event));
	on("session_before_tree", async (event, session) => {
		if (event.preparation.userWantsSummary) (await faultGuard.loadEngine(session)).beforeSummary(event);
	});
	on("session_compact_failed", (event) => faultGuard.services?.turn.onCompactionFailed(event));
}

async function checkChain(_event: unknown, session: Session): Promise<void> {
	const entries = session.chainEntries;
	if (entries.length === 0 || session.subagentName !== undefined || !session.fallbackEnabled) return;
	const { Catalog } = await import("./models/catalog.ts");
	for (const problem of new Catalog(session.ctx).problemsIn(entries)) session.output.warnOnce(problem);
}

async function onContext(
	{ messages }: EventOf<"context_with_system">,
	session: Session,
	faultGuard: FaultGuard,
): Promise<ContextEventResult | undefined> {
	const services = await faultGuard.engineIfNeeded(session);
	const result = await services?.turn.beforeRequest(messages);
	const attempt = session.attempt && services ? session.attempt : beginAttempt(session, messages);
	const { ctx } = session;
	if (needsRelay(session, attempt) && ctx.model && ctx.signal) {
		relay ??= await import("./attempt/send.ts");
		relay.relayFlight(attempt, ctx.modelRegistry, ctx.model, ctx.signal, ctx.sessionManager.getSessionId());
	}
	attempt.onInterrupt = async () => {
		if (attempt.isRelayed) return;
		try {
			(await faultGuard.loadEngine(session)).turn.endRunFor(attempt);
		} catch (error) {
			faultGuard.fault(error, ctx);
		}
	};
	return result;
}

function onPayload(
	{ payload }: EventOf<"before_provider_request">,
	session: Session,
	{ services }: FaultGuard,
): unknown {
	const { attempt, ctx } = session;
	if (!attempt) return services?.turn.curedPayload(payload);
	// Another process may renew the login before we hear that this token is dead.
	if (attempt.target.account || (ctx.model && ctx.modelRegistry.isUsingOAuth(ctx.model))) {
		attempt.key = storedToken(ownerOf(attempt.target)) ?? attempt.key;
	}
	if (session.chainEntries.length > 0) warmUpWhenIdle(attempt);
	if (services) return services.turn.request.depart(attempt, payload, ctx.signal);
	return void attempt.depart(payload as Attempt["payload"]);
}

function onResponse({ status, headers }: EventOf<"after_provider_response">, session: Session): void {
	const { attempt } = session;
	if (attempt && !attempt.isRelayed) attempt.onResponse({ status, headers });
	if (attempt && status >= 400) session.debug(() => `HTTP ${status} from ${session.modelName}`);
}

async function onMessageStart(
	{ message }: EventOf<"message_start">,
	session: Session,
	faultGuard: FaultGuard,
): Promise<void> {
	const { queue, attempt, ctx } = session;
	queue.onDelivery(message);
	if (message.role !== "assistant" || !message.errorMessage || !attempt || attempt.isRelayed) return;
	await (await faultGuard.loadEngine(session)).credentials.identify(attempt, ctx.model);
	(await import("./transcript/early-error.ts")).maskEarlyError(message, attempt.secrets);
}

async function onMessageEnd(
	{ message }: EventOf<"message_end">,
	session: Session,
	faultGuard: FaultGuard,
): Promise<{ message: AssistantMessage } | undefined> {
	const { streak, pi, settings } = session;
	const endedAtMs = Date.now();
	if (message.role === "user") streak.reset();
	if (message.role === "toolResult") streak.onResult(message, endedAtMs);
	if (message.role !== "assistant") return undefined;

	// A request can fail before it has an attempt, as when a router throws.
	const attempt = session.attempt ?? beginAttempt(session, []);
	session.endAttempt();
	streak.onReply(message, endedAtMs);
	const inspection = {
		reply: message,
		text: textOf(message).trim(),
		streak,
		tools: () => pi.getActiveTools(),
		history: () => attempt.history,
	};
	const finding = HOST_CAN_RECOVER ? inspect(inspection, settings.guards) : undefined;
	const hasFailed = finding || attempt.interruption || message.stopReason === "error";
	const services = await (hasFailed ? faultGuard.loadEngine(session) : faultGuard.engineIfNeeded(session));
	const replacement = await services?.turn.onReply({ attempt, reply: message, finding, endedAtMs });
	return replacement && { message: replacement };
}
