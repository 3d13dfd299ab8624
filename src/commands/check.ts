// `/fallback check`.

import { excerptOf } from "../core/failure/redact.ts";
import { type Candidate, labelOf } from "../core/policy/candidates.ts";
import { nameOf } from "../core/target.ts";
import { Attempt } from "../pi/attempt/attempt.ts";
import { sendOwn } from "../pi/attempt/send.ts";
import type { Call } from "../pi/attempt/wrapper.ts";
import { exitWith } from "../pi/recovery/offer.ts";
import type { Services } from "../pi/services.ts";
import { messageIn } from "../report/giving-up.ts";
import { CAUSES, duration } from "../report/phrases.ts";

const TIMEOUT_MS = 30_000;
/** The least that every API takes. */
const MAX_TOKENS = 16;

interface Result {
	isBroken: boolean;
	line: string;
}

export async function check(services: Services): Promise<string> {
	const { session, models, selection } = services;
	const candidates = models.candidates(selection.primary, models.configuredChain(selection.primary));
	const results = new Map<Candidate, Result>();
	// Providers are asked side by side, and each one's models in turn, so that the check causes no throttle.
	const providers = new Set(candidates.map(({ target }) => target.provider));
	await Promise.all(
		Array.from(providers, async (provider) => {
			for (const candidate of candidates.filter(({ target }) => target.provider === provider)) {
				results.set(candidate, await probe(services, candidate));
			}
		}),
	);
	const broken = [...results.values()].filter(({ isBroken }) => isBroken).length;
	const lines = candidates.map(
		(one) => `${results.get(one)?.isBroken ? "✗" : "✓"} ${labelOf(one.target)}: ${results.get(one)?.line}`,
	);
	if (broken > 0) exitWith(session, 1);
	return [broken > 0 ? `${broken} of ${candidates.length} cannot answer.` : "All can answer.", ...lines].join("\n");
}

async function probe(
	{ session, models, accounts, world, turn }: Services,
	{ target, unusable }: Candidate,
): Promise<Result> {
	const model = models.catalog.find(nameOf(target));
	if (!model || unusable)
		return { isBroken: true, line: `${unusable}.${model ? "" : models.catalog.suggestion(labelOf(target))}` };
	const registry = session.ctx.modelRegistry;
	const attempt = new Attempt({ target });
	const signal = AbortSignal.timeout(TIMEOUT_MS);
	const live = accounts.targetFor(nameOf(target));
	// pi spares its own login while another account is in use, and that one is being checked too.
	accounts.use(target);
	const messages = [{ role: "user" as const, content: "Reply with OK.", timestamp: Date.now() }];
	const options = { maxTokens: MAX_TOKENS, maxRetries: 0, signal };
	const reply = await sendOwn(attempt, registry, { model, context: { messages } as Call["context"], options });
	accounts.use(live);
	const time = duration(Date.now() - attempt.sentAtMs);
	if (signal.aborted) return { isBroken: true, line: `no answer in ${time}` };
	if (reply.stopReason !== "error") await turn.driver.attempts.noteAnswer(target, attempt.sentAtMs);
	if (reply.stopReason !== "error") return { isBroken: false, line: `answered in ${time}` };
	const failure = world.classify(attempt.evidence.report(reply), Date.now());
	const message = messageIn(excerptOf(attempt.evidence.errorText(reply), attempt.evidence.secrets));
	return { isBroken: true, line: `${CAUSES[failure.class]} (${failure.class}) after ${time}: ${message}` };
}
