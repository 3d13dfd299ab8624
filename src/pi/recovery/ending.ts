import type { AssistantMessage } from "@earendil-works/pi-ai";
import type { Stop } from "../../core/step.ts";
import type { Doubts } from "../../features/guards/feature.ts";
import { exitStatusFor } from "../../report/giving-up.ts";
import type { Closing } from "../../report/journal.ts";
import { exitWith } from "../exit-status.ts";
import type { Session } from "../session.ts";
import { asError, asFinal } from "../transcript/replacements.ts";
import type { Driver } from "./dispatcher.ts";

/** Ends a turn that gets no good reply. */
export class Ending {
	readonly #session: Session;
	readonly #driver: Driver;
	readonly #doubts: Doubts;
	readonly #startOver: () => void;

	constructor(session: Session, driver: Driver, doubts: Doubts, startOver: () => void) {
		this.#session = session;
		this.#driver = driver;
		this.#doubts = doubts;
		this.#startOver = startOver;
	}

	/** The run's last message: a reply that a guard had set aside, `asItIs`, or the error. */
	async giveUp(reply: AssistantMessage, step: Stop, asItIs?: AssistantMessage): Promise<AssistantMessage> {
		const meant = await this.giveWay(reply);
		if (meant) return meant;
		const lines = this.#driver.explainStop(step);
		await this.close("gave_up");
		return asItIs ?? asError(reply, asFinal(lines, reply.provider));
	}

	/** Ends with the reply that a guard had set aside, if there is one. */
	async giveWay({ usage }: AssistantMessage): Promise<AssistantMessage | undefined> {
		const meant = this.#doubts.giveWay();
		if (meant) await this.close("recovered");
		return meant && { ...meant, usage };
	}

	/** For an error that pi has shown already. */
	async giveUpAfterPi(step: Stop): Promise<void> {
		this.#session.output.notice(this.#driver.explainStop(step).join("\n"), "warning");
		await this.close("gave_up");
	}

	async close(outcome: Closing): Promise<void> {
		const { ctx, settings } = this.#session;
		const { failures } = this.#driver.attempts;
		if (outcome === "gave_up") exitWith(this.#session, settings.exitCodes ? exitStatusFor(failures) : 1);
		// pi would lose each queued message to the same dead model. After a refusal or a cut reply, it may well not.
		const isDead = !["content_policy", "truncated"].includes(failures.at(-1)?.class ?? "");
		if (outcome === "gave_up" && isDead && ctx.hasPendingMessages()) ctx.abort();
		this.#startOver();
		await this.#driver.close(outcome);
	}
}
