// `/fallback check`.
import { excerptOf } from "../core/failure/redact.ts";
import { type Candidate, labelOf } from "../core/policy/candidates.ts";
import { nameOf } from "../core/target.ts";
import { exitWith } from "../pi/ending.ts";
import type { Engine } from "../pi/engine.ts";
import { Flight } from "../pi/flight.ts";
import { relayFlight } from "../pi/relay.ts";
import { messageIn } from "../report/giving-up.ts";
import { CAUSES, duration } from "../report/phrases.ts";

const TIMEOUT_MS = 30_000;
/** The least that every API takes. */
const MAX_TOKENS = 16;

interface Result {
	isBroken: boolean;
	line: string;
}

export async function check(engine: Engine): Promise<string> {
	const { session, models, selection } = engine;
	const candidates = models.candidates(selection.primary, models.configuredChain(selection.primary));
	const results = new Map<Candidate, Result>();
	// Providers are asked side by side, and each one's models in turn, so that the check causes no throttle.
	const providers = new Set(candidates.map(({ target }) => target.provider));
	await Promise.all(
		Array.from(providers, async (provider) => {
			for (const candidate of candidates.filter(({ target }) => target.provider === provider)) {
				results.set(candidate, await probe(engine, candidate));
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
	{ session, models, accounts, credentials, world }: Engine,
	{ target, unusable }: Candidate,
): Promise<Result> {
	const model = models.catalog.find(nameOf(target));
	if (!model || unusable)
		return { isBroken: true, line: `${unusable}.${model ? "" : models.catalog.suggestion(labelOf(target))}` };
	const registry = session.ctx.modelRegistry;
	const flight = new Flight(target, [], { ...session.watch(), timeoutMs: 0, firstTokenMs: 0 });
	const signal = AbortSignal.timeout(TIMEOUT_MS);
	const live = accounts.targetFor(nameOf(target));
	// pi spares its own login while another account is in use, and that one is being checked too.
	accounts.use(target);
	relayFlight(flight, registry, model, signal);
	const messages = [{ role: "user" as const, content: "Reply with OK.", timestamp: Date.now() }];
	const reply = await registry
		.streamSimple(model, { messages }, { maxTokens: MAX_TOKENS, maxRetries: 0, signal })
		.result();
	flight.land();
	accounts.use(live);
	const time = duration(Date.now() - flight.sentAtMs);
	if (signal.aborted) return { isBroken: true, line: `no answer in ${time}` };
	if (reply.stopReason !== "error") return { isBroken: false, line: `answered in ${time}` };
	await credentials.identify(flight, model);
	const failure = world.classify(flight.errorReport(reply), Date.now());
	const message = messageIn(excerptOf(reply.errorMessage ?? "", flight.secrets));
	return { isBroken: true, line: `${CAUSES[failure.class]} (${failure.class}) after ${time}: ${message}` };
}
