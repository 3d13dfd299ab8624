// What `/fallback check` sends: the first request of a run, with the repairs that a run would make.
import { Attempts } from "../core/attempts.ts";
import { Episode, Halt } from "../core/episode.ts";
import { HealthStore } from "../core/health/store.ts";
import type { Incident } from "../core/incident.ts";
import type { Message } from "../core/message.ts";
import { FailureRate } from "../core/policy/failure-rate.ts";
import type { Limits } from "../core/policy/limits.ts";
import { SHORT_MESSAGE } from "../core/probe-messages.ts";
import { nameOf, type Target } from "../core/target.ts";
import type { World } from "../core/world.ts";
import type { Change } from "../features/repair/repair.ts";
import { describe } from "../features/repair/repairs.ts";
import type { Ended } from "../pi/attempt/attempt.ts";
import type { Call, PiModel } from "../pi/attempt/wrapper.ts";
import { Reader } from "../pi/recovery/reader.ts";
import type { Services } from "../pi/services.ts";
import { MemoryBackend } from "../store/memory.ts";

export type TrialResult = { ended: Ended; repairs: string[] } | { incident: Incident } | { refusal: string };

export async function trialRun(
	services: Services,
	model: PiModel,
	target: Target,
	signal: AbortSignal,
): Promise<TrialResult> {
	const { session, sender, cures } = services;
	const world = impatientWorld(services, target);
	const episode = new Episode(new Attempts(world), cures, world);
	const reader = new Reader(services);
	const like = firstCallOf(services, model);
	const send = (history: readonly Message[], changes: readonly Change[]): Promise<Ended> =>
		sender.probe({ target, changes, watch: session.watch() }, like, history, signal);
	async function probe(history: readonly Message[], changes: readonly Change[]): Promise<Incident | undefined> {
		const ended = await send(history, changes);
		if (signal.aborted || ended.attempt.interruption?.kind === "stop")
			throw new Halt({ why: "The check ended first." });
		return ended.reply.stopReason === "error" ? reader.incidentOf(ended) : undefined;
	}

	const renewals: string[] = [];
	for (;;) {
		const changes = episode.changesFor(target);
		const ended = await send(like.context.messages, changes);
		const { attempt, reply } = ended;
		if (attempt.interruption?.kind === "stop") return { refusal: attempt.interruption.step.reason };
		if (reply.stopReason !== "error" && reply.stopReason !== "aborted")
			return {
				ended,
				repairs: [
					...renewals,
					...attempt.changes.filter((one) => changes.includes(one)).map((one) => describe(one).description),
				],
			};
		const met = await reader.incidentOf(ended);
		const { incident, step, option } = await episode.onFailure(met, {
			sent: reader.sentIn(ended),
			probe: ["invalid_request", "unknown", "context_overflow"].includes(met.failure.class) ? probe : undefined,
			renew: (refused) => reader.renew(refused, attempt),
			tell() {},
		});
		if (step.action !== "retry" || !option || signal.aborted) return { incident };
		if (option.kind === "renew") renewals.push(option.description);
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

/** It has this one target, no retries and no memory of other runs, so each failure is cured or reported at once. */
function impatientWorld({ world, turn }: Services, target: Target): World {
	const usual = world.limits();
	const maxRetries = Object.fromEntries(Object.keys(usual.maxRetries).map((name) => [name, 0])) as Limits["maxRetries"];
	const limits = { ...usual, maxRetries, piRetries: 0, keepTryingMs: 0, offlineMs: 0, loadingMs: 0 };
	return {
		...turn.driver.world,
		store: new HealthStore(new MemoryBackend(), Date.now),
		failureRate: new FailureRate(),
		limits: () => limits,
		hasAnswered: () => false,
		choices: () => ({
			active: target,
			primary: nameOf(target),
			mayReturn: false,
			candidates: [{ target, contextWindow: 0 }],
		}),
	};
}
