import type { AssistantMessage, AssistantMessageEvent, SimpleStreamOptions } from "@earendil-works/pi-ai";
import { fullName } from "../../core/chain.ts";
import { shortfallOf } from "../../core/guard/shortfall.ts";
import { nameOf } from "../../core/target.ts";
import { lazyStream } from "../../sdk.ts";
import { CREDENTIAL_HEADER } from "../accounts/keys.ts";
import { Attempt } from "../attempt/attempt.ts";
import { flightRelay, relayFlight } from "../attempt/send.ts";
import { type PiModel, type Relay, relayFor, wrapProvider } from "../attempt/wrapper.ts";
import { sizeOf } from "../models/conversation-size.ts";
import { asFinal } from "../transcript/replacements.ts";
import { Request, type Shared } from "./driver.ts";

type Call = Parameters<Relay>;

/**
 * pi makes the summary itself, with its own prompts and file lists. Each request that it sends with this signal
 * becomes one of ours, and pi sees only how it ends.
 */
export function relaySummaries(shared: Shared, primary: () => string, signal: AbortSignal): void {
	const { ctx, driver, modelName } = shared.session;
	if (!ctx.model || driver !== "extension") return;
	wrapProvider(ctx.modelRegistry, ctx.model);
	relayFor(signal, (...call) => {
		const [model, context, options, send] = call;
		// Another extension may be making a summary of its own, on a model of its choice.
		if (fullName(model) !== modelName) return send(model, context, options);
		return lazyStream(model, async () => new Summary(shared, primary, call).events(), undefined, signal);
	});
}

/** One request for a summary, on whichever model can answer. The session's model is not changed. */
class Summary {
	readonly #shared: Shared;
	readonly #call: Call;
	readonly #request: Request;
	#model: string;
	#isFirst = true;

	constructor(shared: Shared, primary: () => string, call: Call) {
		const { session } = shared;
		let sessionModel = session.modelName;
		this.#shared = shared;
		this.#call = call;
		this.#model = fullName(call[0]);
		this.#request = new Request(shared, {
			kind: "summary",
			model: () => this.#model,
			primary,
			mayReturn: () => false,
			size: () => sizeOf(call[1].messages),
			moveTo: async (model) => {
				this.#model = model;
				return true;
			},
			onTick: async () => {
				if (session.modelName === sessionModel) return;
				sessionModel = session.modelName;
				this.#model = sessionModel;
				await this.#request.attempts.override({ kind: "afresh", target: this.#request.target });
			},
		});
	}

	async *events(): AsyncGenerator<AssistantMessageEvent> {
		const { session } = this.#shared;
		const [model, context, options, send] = this.#call;
		const result = await this.#result().catch((error) => {
			session.safety.fault(error, session.ctx);
			return undefined;
		});
		await this.#request.close(options.signal?.aborted ? "cancelled" : "gave_up");
		if (result instanceof Error) throw result;
		if (result) yield { type: "done", reason: "stop", message: result };
		else yield* send(model, context, options);
	}

	async #result(): Promise<AssistantMessage | Error> {
		const request = this.#request;
		const [{ provider }, , { signal }] = this.#call;
		for (;;) {
			let step: Awaited<ReturnType<Request["advance" | "recordFailure"]>> = await request.advance("send", signal);
			if (step?.action === "send") {
				const { attempt, reply } = await this.#attempt();
				const shortfall = shortfallOf(reply);
				const ended = {
					attempt,
					reply,
					finding: shortfall?.class === "empty" ? shortfall : undefined,
					endedAtMs: Date.now(),
				};
				request.charge(ended);
				if (signal?.aborted) return new Error("It was cancelled.");
				if (reply.stopReason !== "error" && !ended.finding) return request.recordReply(ended).then(() => reply);
				step = await request.recordFailure(await request.readFailure(ended), false);
			}
			if (!step) return new Error("It was cancelled.");
			if (step.action === "stop")
				return new Error(asFinal(request.journal.explainStop(step, request.target, true), provider));
		}
	}

	async #attempt(): Promise<{ attempt: Attempt; reply: AssistantMessage }> {
		const { session, models } = this.#shared;
		const registry = session.ctx.modelRegistry;
		const [asked, context, given, send] = this.#call;
		const { target } = this.#request;
		const model = models.catalog.find(nameOf(target)) ?? asked;
		// pi has resolved the credential for the first attempt already.
		const isAsAsked = this.#isFirst && nameOf(target) === fullName(asked);
		this.#isFirst = false;
		const base = isAsAsked
			? given
			: { ...given, apiKey: undefined, env: undefined, headers: await this.#headersFor(model) };

		const attempt = new Attempt(target, context.messages, session.watch());
		const signal = AbortSignal.any(given.signal ? [given.signal] : []);
		const options: SimpleStreamOptions = {
			...base,
			signal,
			maxTokens: Math.min(given.maxTokens ?? model.maxTokens, model.maxTokens),
			onPayload: (payload) => this.#request.depart(attempt, payload, signal),
			onProviderStreamEvent: (data) => attempt.onRawEvent(data),
		};
		const cured = { ...context, messages: this.#request.treatment.history(target, context.messages) } as typeof context;
		try {
			this.#request.holdPermit(attempt);
			if (!isAsAsked) relayFlight(attempt, registry, model, signal);
			const stream = isAsAsked
				? flightRelay(attempt, registry)(asked, cured, options, send)
				: registry.streamSimple(model, cured, options);
			for await (const event of stream) if (event.type !== "start" && event.type !== "error") attempt.onEvent(event);
			return { attempt, reply: await stream.result() };
		} finally {
			attempt.land();
		}
	}

	/** What other extensions have added. Nothing that is the first provider's, or looks like a credential, goes to another. */
	async #headersFor(model: PiModel): Promise<SimpleStreamOptions["headers"]> {
		const [asked, , { headers = {}, apiKey = "\0" }] = this.#call;
		const isElsewhere = model.provider !== asked.provider;
		const own = isElsewhere ? await this.#shared.session.ctx.modelRegistry.getApiKeyAndHeaders(asked) : undefined;
		const ownNames = Object.keys({ ...asked.headers, ...(own?.ok ? own.headers : {}) }).map((name) =>
			name.toLowerCase(),
		);
		const isKept = ([name, value]: [string, string | null]): boolean =>
			!value?.includes(apiKey) &&
			!(isElsewhere && (CREDENTIAL_HEADER.test(name) || ownNames.includes(name.toLowerCase())));
		return Object.fromEntries(Object.entries(headers).filter(isKept));
	}
}
