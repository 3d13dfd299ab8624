import type { AssistantMessage, AssistantMessageEvent } from "@earendil-works/pi-ai";
import { fullName } from "../../core/chain.ts";
import { shortfallOf } from "../../core/guard/shortfall.ts";
import { nameOf } from "../../core/target.ts";
import { lazyStream } from "../../sdk.ts";
import { optionsLike, relayOf, sendOwn } from "../attempt/send.ts";
import { type Call, claimSignal, type Send, wrapProvider } from "../attempt/wrapper.ts";
import { sizeOf } from "../models/conversation-size.ts";
import { asFinal } from "../transcript/replacements.ts";
import { Driver, type Shared } from "./driver.ts";
import type { Ended } from "./reader.ts";

/**
 * pi makes the summary itself, with its own prompts and file lists. Each request that it sends with this signal
 * becomes one of ours, and pi sees only how it ends.
 */
export function claimSummaries(shared: Shared, primary: () => string, signal: AbortSignal): void {
	const { ctx, driver, modelName } = shared.session;
	if (!ctx.model || driver !== "extension") return;
	wrapProvider(ctx.modelRegistry, ctx.model);
	claimSignal(signal, (call, send) => {
		// Another extension may be making a summary of its own, on a model of its choice.
		if (fullName(call.model) !== modelName) return send(call);
		return lazyStream(call.model, async () => new Summary(shared, primary, call, send).events(), undefined, signal);
	});
}

/** One request for a summary, on whichever model can answer. The session's model is not changed. */
class Summary {
	readonly #shared: Shared;
	readonly #call: Call;
	readonly #send: Send;
	readonly #driver: Driver;
	#model: string;
	#isFirst = true;

	constructor(shared: Shared, primary: () => string, call: Call, send: Send) {
		const { session } = shared;
		let sessionModel = session.modelName;
		this.#shared = shared;
		this.#call = call;
		this.#send = send;
		this.#model = fullName(call.model);
		this.#driver = new Driver(shared, {
			kind: "summary",
			model: () => this.#model,
			primary,
			mayReturn: () => false,
			size: () => sizeOf(call.context.messages),
			moveTo: async (model) => {
				this.#model = model;
				return true;
			},
			onTick: async () => {
				if (session.modelName === sessionModel) return;
				sessionModel = session.modelName;
				this.#model = sessionModel;
				await this.#driver.attempts.override({ kind: "afresh", target: this.#driver.target });
			},
		});
	}

	async *events(): AsyncGenerator<AssistantMessageEvent> {
		const { session, safety } = this.#shared;
		const result = await this.#result().catch((error) => safety.fault(error, session.ctx));
		await this.#driver.close(this.#call.options.signal?.aborted ? "cancelled" : "gave_up");
		if (result instanceof Error) throw result;
		if (result) yield { type: "done", reason: "stop", message: result };
		else yield* this.#send(this.#call);
	}

	async #result(): Promise<AssistantMessage | Error> {
		const driver = this.#driver;
		const { signal } = this.#call.options;
		for (;;) {
			let step: Awaited<ReturnType<Driver["advance" | "recordFailure"]>> = await driver.advance("send", signal);
			if (step?.action === "send") {
				const ended = await this.#attempt();
				driver.charge(ended);
				if (signal?.aborted) return new Error("It was cancelled.");
				if (ended.reply.stopReason !== "error" && !ended.finding)
					return driver.recordReply(ended).then(() => ended.reply);
				step = await driver.recordFailure(await driver.read(ended), false);
			}
			if (!step) return new Error("It was cancelled.");
			if (step.action === "stop")
				return new Error(asFinal(driver.journal.explainStop(step, driver.target, true), this.#call.model.provider));
		}
	}

	async #attempt(): Promise<Ended> {
		const { session, models } = this.#shared;
		const registry = session.ctx.modelRegistry;
		const asked = this.#call;
		const attempt = this.#driver.begin(asked.options.signal);
		const model = models.catalog.find(nameOf(attempt.target)) ?? asked.model;
		// pi has resolved the credential for the first attempt already.
		const isAsAsked = this.#isFirst && fullName(model) === fullName(asked.model);
		this.#isFirst = false;
		const maxTokens = asked.options.maxTokens && Math.min(asked.options.maxTokens, model.maxTokens);
		const reply = isAsAsked
			? await relayOf(attempt, registry)(asked, this.#send).result()
			: await sendOwn(attempt, registry, {
					model,
					context: asked.context,
					options: { ...(await optionsLike(asked, model.provider, registry)), maxTokens },
				});
		attempt.finish();
		const shortfall = shortfallOf(reply);
		return { attempt, reply, finding: shortfall?.class === "empty" ? shortfall : undefined, endedAtMs: Date.now() };
	}
}
