import type { AssistantMessage } from "@earendil-works/pi-ai";
import type { Stop } from "../../core/step.ts";
import { exitStatusFor } from "../../report/giving-up.ts";
import type { Closing } from "../../report/journal.ts";
import { exitWith } from "../exit-status.ts";
import type { Session } from "../session.ts";
import { asError, asFinal } from "../transcript/replacements.ts";
import type { Dispatcher } from "./dispatcher.ts";

/** In a turn's `RequestState`: a reply that a check has rejected, and that is the answer if nothing better comes. */
export class SetAside {
	/** It is a copy, since pi replaces a message in place. */
	reply: AssistantMessage | undefined;
	/** What the user is told then. */
	line = "";
}

/** Ends a turn that gets no good reply. */
export class Ending {
	readonly #session: Session;
	readonly #dispatcher: Dispatcher;

	constructor(session: Session, dispatcher: Dispatcher) {
		this.#session = session;
		this.#dispatcher = dispatcher;
	}

	/** The run's last message: a reply that was set aside, `asItIs`, or the error. */
	async giveUp(reply: AssistantMessage, step: Stop, asItIs?: AssistantMessage): Promise<AssistantMessage> {
		const { request, journal, target } = this.#dispatcher;
		const aside = request.stateOf(SetAside);
		if (aside.reply) {
			journal.note("doubt", target, aside.line);
			await this.close("recovered");
			return { ...aside.reply, usage: reply.usage };
		}
		const lines = this.#dispatcher.explainStop(step);
		await this.close("gave_up");
		return asItIs ?? asError(reply, asFinal(lines, reply.provider, this.#session.doesPiRetry));
	}

	/** For an error that pi has shown already. */
	async giveUpAfterPi(step: Stop): Promise<void> {
		this.#session.output.notice(this.#dispatcher.explainStop(step).join("\n"), "warning");
		await this.close("gave_up");
	}

	async close(outcome: Closing): Promise<void> {
		const { ctx, settings } = this.#session;
		const { failures } = this.#dispatcher.request;
		if (outcome === "gave_up") exitWith(this.#session, settings.exitCodes ? exitStatusFor(failures) : 1);
		// pi would lose each queued message to the same dead model. After a refusal or a cut reply, it may well not.
		const isDead = !["content_policy", "truncated"].includes(failures.at(-1)?.class ?? "");
		if (outcome === "gave_up" && isDead && ctx.hasPendingMessages()) ctx.abort();
		await this.#dispatcher.close(outcome);
	}
}
