// What `/fallback check` sends: the first request of a run, with the repairs that a run would make.

import { HealthStore } from "../core/health/store.ts";
import type { Incident } from "../core/incident.ts";
import type { Message } from "../core/message.ts";
import { FailureRate } from "../core/policy/failure-rate.ts";
import type { Limits } from "../core/policy/limits.ts";
import type { Ports } from "../core/ports.ts";
import { SHORT_MESSAGE } from "../core/probe-messages.ts";
import { Recovery } from "../core/recovery.ts";
import { nameOf, type Target } from "../core/target.ts";
import { Carried } from "../features/repair/feature.ts";
import { describe } from "../features/repair/repairs.ts";
import type { Ended, Plan } from "../pi/attempt/attempt.ts";
import type { Call, PiModel } from "../pi/attempt/wrapper.ts";
import type { Requester } from "../pi/feature.ts";
import type { Services } from "../pi/services.ts";
import { MemoryBackend } from "../store/memory.ts";

export type TrialResult = { ended: Ended; repairs: string[] } | { incident: Incident } | { refusal: string };

export async function trialRun(
	services: Services,
	model: PiModel,
	target: Target,
	signal: AbortSignal,
): Promise<TrialResult> {
	const { session, sender, reader, features } = services;
	const recovery = new Recovery(impatientPorts(services, target), features.remedies);
	const like = firstCallOf(services, model);
	const send = (history: readonly Message[], prepare?: Plan["prepare"]): Promise<Ended> =>
		sender.probe({ target, request: recovery.request, watch: session.watch(), prepare }, like, history, signal);
	const requester: Requester = {
		request: recovery.request,
		journal: { note() {}, noteRepairs() {} },
		mayProbe: (failure) => ["invalid_request", "unknown", "context_overflow"].includes(failure.class),
		async probe(_like, history, options) {
			const ended = await send(history, options?.prepare);
			const isOver = signal.aborted || ended.attempt.interruption?.kind === "stop";
			return isOver ? { kind: "halt", why: "The check ended first." } : ended;
		},
	};

	const renewals: string[] = [];
	for (;;) {
		const ended = await send(like.context.messages);
		const { attempt, reply } = ended;
		if (attempt.interruption?.kind === "stop") return { refusal: attempt.interruption.step.reason };
		if (reply.stopReason !== "error" && reply.stopReason !== "aborted") {
			const { changes = [] } = attempt.stateOf(Carried);
			return { ended, repairs: [...renewals, ...changes.map((change) => describe(change).description)] };
		}
		const { incident, proposal } = await recovery.onFailure(await reader.incidentOf(ended), () => {}, {
			...ended,
			requester,
		});
		if (!proposal || signal.aborted) return { incident };
		if (proposal.isImmediate) renewals.push(proposal.description);
	}
}

/** Other extensions' fields and headers show only in a request of pi's, so they come along once there has been one. */
function firstCallOf({ session, models, selection, turn }: Services, model: PiModel): Call {
	const { pi, ctx, id: sessionId } = session;
	const active = pi.getActiveTools();
	const tools = pi.getAllTools().filter(({ name }) => active.includes(name));
	const toolsAdded = tools.map(({ name, description, parameters }) => ({ name, description, parameters }));
	const messages = [{ role: "system", content: ctx.getSystemPrompt(), toolsAdded, timestamp: 0 }, SHORT_MESSAGE];
	const level =
		models.entryFor(`${model.provider}/${model.id}`, selection.primary)?.thinkingLevel ?? selection.thinkingLevel;
	const { onPayload, headers, identity } = turn.outgoing.latestOptions(model.provider) ?? {};
	const { transport, thinkingBudgets } = session.hostSettings();
	const reasoning = level === "off" || !model.reasoning ? undefined : level;
	const options = { reasoning, thinkingBudgets, transport, sessionId, onPayload, headers, identity };
	return { model, context: { messages } as Call["context"], options };
}

/** They have this one target, no retries and no memory of other runs, so each failure is repaired or reported at once. */
function impatientPorts({ turn }: Services, target: Target): Ports {
	const { ports } = turn.dispatcher;
	const usual = ports.limits();
	const maxRetries = Object.fromEntries(Object.keys(usual.maxRetries).map((name) => [name, 0])) as Limits["maxRetries"];
	const limits = { ...usual, maxRetries, piRetries: 0, keepTryingMs: 0, offlineMs: 0, loadingMs: 0 };
	const choices = {
		active: target,
		primary: nameOf(target),
		mayReturn: false,
		candidates: [{ target, contextWindow: 0 }],
	};
	return {
		...ports,
		store: new HealthStore(new MemoryBackend(), Date.now),
		failureRate: new FailureRate(),
		admissions: [],
		limits: () => limits,
		targets: { ...ports.targets, active: () => target, choices: () => choices, hasAnswered: () => false },
	};
}
