// pi's events in. A healthy run goes no further than this file and what it imports: the engine loads on demand.
import type { AssistantMessage } from "@earendil-works/pi-ai";
import type { ContextEventResult, ExtensionAPI, ExtensionEvent } from "@earendil-works/pi-coding-agent";
import { inspect } from "../core/guard/guards.ts";
import { textOf } from "../core/message.ts";
import { ownerOf } from "../core/target.ts";
import type { Flight } from "./flight.ts";
import { beginFlight, needsRelay, storedToken } from "./launch.ts";
import type { Lifecycle } from "./lifecycle.ts";
import { HOST_CAN_RECOVER, type Session } from "./session.ts";
import { warmUpWhenIdle } from "./warm-up.ts";

type EventOf<Type extends ExtensionEvent["type"]> = Extract<ExtensionEvent, { type: Type }>;

const SUBAGENT_TOOLS = ["Agent", "SubagentWorkflow", "subagent"];

/** Kept, since even a repeated `import` takes a tenth of a millisecond. */
let relay: typeof import("./relay.ts") | undefined;

export function registerHooks(pi: ExtensionAPI, lifecycle: Lifecycle): void {
	const on = <Type extends ExtensionEvent["type"]>(
		type: Type,
		handler: (event: EventOf<Type>, session: Session, lifecycle: Lifecycle) => unknown,
	): void => {
		const guarded = lifecycle.guard((event: EventOf<Type>, session) => handler(event, session, lifecycle));
		pi.on(type as "turn_start", guarded as never);
	};

	pi.on("session_start", async ({ reason }, ctx) => {
		await lifecycle.session(ctx, reason === "startup").catch((error) => lifecycle.fault(error, ctx));
	});
	pi.on("session_shutdown", () => lifecycle.close());
	on("message_end", onMessageEnd);
	on("after_provider_response", onResponse);
	on("agent_settled", async (_event, session) => {
		session.endFlight();
		await lifecycle.engine?.turn.onSettled();
	});
	if (!HOST_CAN_RECOVER) {
		on("context", ({ messages }, session) => void beginFlight(session, messages));
		return;
	}

	on("session_start", checkChain);
	on("before_agent_start", async (_event, session) => (await lifecycle.engineIfNeeded(session))?.turn.onPrompt());
	on("turn_start", () => lifecycle.engine?.turn.onTurnStart());
	// Unlike `context`, this event costs nothing on a long conversation, and leaves its system messages in place.
	on("context_with_system", onContext);
	on("before_provider_request", onPayload);
	on("provider_stream_event", ({ data }, { flight }) => flight?.onRawEvent(data));
	on("message_update", ({ assistantMessageEvent }, { flight }) => flight?.onEvent(assistantMessageEvent));
	on("model_select", async (_event, session) => (await lifecycle.engineIfNeeded(session))?.turn.onModelSelect());
	on("session_tree", () => lifecycle.engine?.selection.onTreeMove());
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
	on("session_before_compact", async (event, session) => (await lifecycle.loadEngine(session)).beforeSummary(event));
	on("session_before_tree", async (event, session) => {
		if (event.preparation.userWantsSummary) (await lifecycle.loadEngine(session)).beforeSummary(event);
	});
	on("session_compact_failed", (event) => lifecycle.engine?.turn.onCompactionFailed(event));
}

async function checkChain(_event: unknown, session: Session): Promise<void> {
	const entries = session.chainEntries;
	if (entries.length === 0 || session.subagentName !== undefined || !session.fallbackEnabled) return;
	const { Catalog } = await import("./catalog.ts");
	for (const problem of new Catalog(session.ctx).problemsIn(entries)) session.output.warnOnce(problem);
}

async function onContext(
	{ messages }: EventOf<"context_with_system">,
	session: Session,
	lifecycle: Lifecycle,
): Promise<ContextEventResult | undefined> {
	const engine = await lifecycle.engineIfNeeded(session);
	const result = await engine?.turn.beforeRequest(messages);
	const flight = session.flight && engine ? session.flight : beginFlight(session, messages);
	const { ctx } = session;
	if (needsRelay(session, flight) && ctx.model && ctx.signal) {
		relay ??= await import("./relay.ts");
		relay.relayFlight(flight, ctx.modelRegistry, ctx.model, ctx.signal, ctx.sessionManager.getSessionId());
	}
	flight.onInterrupt = async () => {
		if (flight.isRelayed) return;
		try {
			(await lifecycle.loadEngine(session)).turn.endRunFor(flight);
		} catch (error) {
			lifecycle.fault(error, ctx);
		}
	};
	return result;
}

function onPayload({ payload }: EventOf<"before_provider_request">, session: Session, { engine }: Lifecycle): unknown {
	const { flight, ctx } = session;
	if (!flight) return engine?.turn.curedPayload(payload);
	// Another process may renew the login before we hear that this token is dead.
	if (flight.target.account || (ctx.model && ctx.modelRegistry.isUsingOAuth(ctx.model))) {
		flight.key = storedToken(ownerOf(flight.target)) ?? flight.key;
	}
	if (session.chainEntries.length > 0) warmUpWhenIdle(flight);
	if (engine) return engine.turn.request.depart(flight, payload, ctx.signal);
	return void flight.depart(payload as Flight["payload"]);
}

function onResponse({ status, headers }: EventOf<"after_provider_response">, session: Session): void {
	const { flight } = session;
	if (flight && !flight.isRelayed) flight.onResponse({ status, headers });
	if (flight && status >= 400) session.debug(() => `HTTP ${status} from ${session.modelName}`);
}

async function onMessageStart(
	{ message }: EventOf<"message_start">,
	session: Session,
	lifecycle: Lifecycle,
): Promise<void> {
	const { queue, flight, ctx } = session;
	queue.onDelivery(message);
	if (message.role !== "assistant" || !message.errorMessage || !flight || flight.isRelayed) return;
	await (await lifecycle.loadEngine(session)).credentials.identify(flight, ctx.model);
	(await import("./quirks/early-error.ts")).maskEarlyError(message, flight.secrets);
}

async function onMessageEnd(
	{ message }: EventOf<"message_end">,
	session: Session,
	lifecycle: Lifecycle,
): Promise<{ message: AssistantMessage } | undefined> {
	const { streak, pi, settings } = session;
	const endedAtMs = Date.now();
	if (message.role === "user") streak.reset();
	if (message.role === "toolResult") streak.onResult(message, endedAtMs);
	if (message.role !== "assistant") return undefined;

	// A request can fail before it has a flight, as when a router throws.
	const flight = session.flight ?? beginFlight(session, []);
	session.endFlight();
	streak.onReply(message, endedAtMs);
	const inspection = {
		reply: message,
		text: textOf(message).trim(),
		streak,
		tools: () => pi.getActiveTools(),
		history: () => flight.history,
	};
	const finding = HOST_CAN_RECOVER ? inspect(inspection, settings.guards) : undefined;
	const hasFailed = finding || flight.interruption || message.stopReason === "error";
	const engine = await (hasFailed ? lifecycle.loadEngine(session) : lifecycle.engineIfNeeded(session));
	const replacement = await engine?.turn.onReply({ flight, reply: message, finding, endedAtMs });
	return replacement && { message: replacement };
}
