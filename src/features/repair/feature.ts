import { gatherEvidence } from "../../core/failure/evidence.ts";
import { shortfallOf } from "../../core/failure/shortfall.ts";
import type { Incident } from "../../core/incident.ts";
import type { Message } from "../../core/message.ts";
import { promptTokensOf } from "../../core/message.ts";
import type { Payload } from "../../core/payload.ts";
import type { Halt } from "../../core/policy/proposal.ts";
import { nameOf } from "../../core/target.ts";
import type { InputSize } from "../../core/window.ts";
import type { Attempt, Ended, Interceptor } from "../../pi/attempt/attempt.ts";
import type { Call } from "../../pi/attempt/wrapper.ts";
import type { Exchange, Feature } from "../../pi/feature.ts";
import { largestAnsweredTokens } from "../../pi/models/conversation-size.ts";
import type { Services } from "../../pi/services.ts";
import { dataOf } from "../../report/entries.ts";
import { oneLine } from "../../report/output.ts";
import { wantsPlaceholderSignatures } from "./gemini.ts";
import { UNSIGNED_CALLS } from "./kinds/reasoning.ts";
import { idOf } from "./proven-repair.ts";
import type { ProvenRepairs } from "./proven-repairs.ts";
import { RepairRemedy } from "./remedy.ts";
import type { Change } from "./repair.ts";
import type { Sent } from "./repair-search.ts";
import { describe, editedEffort, editedHistory, editedPayload, wouldChange } from "./repairs.ts";
import { openProvenRepairs, withholdFrom } from "./storage.ts";

/** In an `Attempt`: the changes that it carries. */
export class Carried {
	changes: readonly Change[] | undefined;
	/** The body before they were made. */
	givenPayload: Payload = {};
}

/** Finds why a provider rejects a request, and changes the request until it is answered. */
export class RepairFeature implements Feature {
	readonly proven: ProvenRepairs;
	readonly remedy: RepairRemedy<Exchange>;
	readonly #services: Services;
	readonly #sent = new WeakMap<Attempt, Sent>();
	/** The ids of other sessions' repairs that this one has been told of. */
	readonly #told = new Set<string>();

	constructor(services: Services) {
		const { session, ports, models, credentials } = services;
		this.#services = services;
		this.proven = openProvenRepairs(session, ports.store, models.catalog, credentials);
		this.remedy = new RepairRemedy(this.proven, {
			sentIn: (exchange) => this.#sentIn(exchange),
			mayProbe: ({ requester }, failure) => requester.mayProbe(failure),
			probe: (...given) => this.#probe(...given),
			carriedBy({ attempt, reply }) {
				const { changes = [] } = attempt.stateOf(Carried);
				// A summary has no tools and no images, so its answer shows nothing about their repairs.
				return attempt.plan.purpose === "turn" ? { changes, inputTokens: promptTokensOf(reply) } : undefined;
			},
			announce: ({ attempt, requester }, proven) => requester.journal.noteRepairs(attempt.target, proven.map(describe)),
		});
		services.on("session_before_compact", ({ preparation }) => {
			if (session.settings.repair.enabled) withholdFrom(preparation, this.proven);
		});
	}

	intercept(attempt: Attempt): Interceptor | undefined {
		const { session, models } = this.#services;
		const { target, evidence, plan } = attempt;
		if (!session.settings.repair.enabled) return undefined;
		const carried = attempt.stateOf(Carried);
		carried.changes ??= plan.request ? this.remedy.changesFor(target, plan.request) : [];
		const isUnsigned = wantsPlaceholderSignatures(models.catalog.find(nameOf(target)));
		const changes = isUnsigned ? [...carried.changes, { repair: UNSIGNED_CALLS.name, edit: true }] : carried.changes;
		if (changes.length === 0) return undefined;
		return {
			editCall({ model, context, options }) {
				const effort = editedEffort(changes, evidence.effort);
				const messages = editedHistory(changes, context.messages) as Call["context"]["messages"];
				return {
					model,
					context: { ...context, messages },
					options: { ...options, reasoning: effort === "off" ? undefined : effort },
				};
			},
			editPayload(payload) {
				carried.givenPayload = payload;
				return editedPayload(
					changes,
					payload,
					{ effort: evidence.effort, size: () => attempt.size() },
					evidence.foreign,
				);
			},
		};
	}

	/** A session that loses quality to another session's repair says so once. */
	onAttemptEnd({ attempt }: Ended): void {
		const { target, evidence, plan, hasDeparted } = attempt;
		const { changes, givenPayload: payload } = attempt.stateOf(Carried);
		if (!changes?.length || plan.purpose !== "turn" || !hasDeparted) return;
		for (const proven of this.proven.inForce(target)) {
			if (!this.proven.isBorrowed(proven) || this.#told.has(idOf(proven))) continue;
			if (!wouldChange(proven, { ...evidence, provider: target.provider, payload, size: attempt.size() })) continue;
			this.#told.add(idOf(proven));
			const line = `Repaired for ${nameOf(target)}, as other sessions found necessary: ${describe(proven).description}.`;
			const entries = this.#services.session.ctx.sessionManager.getEntries();
			if (!entries.some((entry) => dataOf(entry, "resilience.note")?.line === line))
				this.#services.turn.dispatcher.journal.note("repair", target, line, ["/retry retest drops it."]);
		}
	}

	/** The request as it left. Only a provider's own error has words. */
	#sentIn({ attempt, reply, objection }: Ended): Sent | undefined {
		const { ctx, settings } = this.#services.session;
		const { target, evidence, call, interruption } = attempt;
		if (!call || !settings.repair.enabled) return undefined;
		const known = this.#sent.get(attempt);
		if (known) return known;
		const { text, words, status } = gatherEvidence(objection || interruption ? {} : evidence.report(reply), 0);
		const { history, payload, foreign, api, effort } = evidence;
		let size: InputSize | undefined;
		const sent: Sent = {
			...{
				text,
				words,
				status,
				provider: target.provider,
				model: target.model,
				history,
				payload,
				foreign,
				api,
				effort,
			},
			// Most failures never need these two, which read the whole conversation.
			get size() {
				size ??= attempt.size();
				return size;
			},
			get isLargest() {
				return this.size.counted + this.size.uncounted > largestAnsweredTokens(ctx, target);
			},
		};
		this.#sent.set(attempt, sent);
		return sent;
	}

	async #probe(
		like: Exchange,
		history: readonly Message[],
		changes: readonly Change[],
		number: number,
	): Promise<Incident | Halt | undefined> {
		const { models, reader } = this.#services;
		const ended = await like.requester.probe(like.attempt, history, {
			label: oneLine(`Asking ${models.providerName(like.attempt.target.provider)} what it rejects — test ${number}`),
			prepare: (probe) => Object.assign(probe.stateOf(Carried), { changes }),
		});
		if ("kind" in ended) return ended;
		if (ended.reply.stopReason === "error") return reader.incidentOf(ended);
		// Silence counts as a rejection only where that is what is being looked into.
		const wasEmpty = like.objection && "class" in like.objection && like.objection.class === "empty";
		const objection = wasEmpty && ended.reply.stopReason !== "length" ? shortfallOf(ended.reply) : undefined;
		return objection && reader.incidentOf({ ...ended, objection });
	}
}
