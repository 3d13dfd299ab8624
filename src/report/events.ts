// What we publish on `pi.events`; see docs/embedding.md.
import type { Failure, FailureClass } from "../core/failure/failure.ts";
import type { StepAfterFailure } from "../core/step.ts";
import { nameOf, type Target } from "../core/target.ts";

/** A model, as `provider/id`, with its account if that is not pi's own. */
export interface Place {
	model: string;
	account?: string;
}

/** By the name that follows `resilience:`. */
export interface Facts {
	/** For each failure, before anything is done about it. */
	decision: Place & {
		failure: Failure;
		/** The provider's error without credentials, cut to 2 KB. */
		error: string;
		decision: StepAfterFailure;
	};
	/** For each switch and return, of a model or an account. */
	route: {
		from: Place;
		to: Place;
		reason: string;
		/** What `from` failed with, if it did. */
		cause?: FailureClass;
		/** Only a summary has moved, and the session's model stays. */
		isSummary?: boolean;
	};
	/** A series of failures has ended. */
	settled: {
		outcome: "recovered" | "gave_up" | "cancelled";
		/** The model that failed first. */
		model: string;
		/** The class of the latest failure. */
		cause: FailureClass;
		answeredBy?: Place;
		waitedMs: number;
		/** The earliest reset that a provider has stated, if that is still to come. */
		resetAtMs?: number;
	};
	/** Something in the settings or around them that the user should put right, once in each session. */
	problem: { message: string };
	/** For each charge. */
	spend: Place & {
		usd: number;
		isEstimate: boolean;
		/** For the session so far. */
		totalUsd: number;
	};
}

type Event<Name extends keyof Facts> = { version: 1; sessionId: string } & Facts[Name];

export type DecisionEvent = Event<"decision">;
export type RouteEvent = Event<"route">;
export type SettledEvent = Event<"settled">;
export type ProblemEvent = Event<"problem">;
export type SpendEvent = Event<"spend">;

export interface Publisher {
	id: string;
	pi: { events: { emit(channel: string, data: unknown): void } };
}

export function publish<Name extends keyof Facts>({ id, pi }: Publisher, name: Name, facts: Facts[Name]): void {
	pi.events.emit(`resilience:${name}`, structuredClone({ version: 1, sessionId: id, ...facts }));
}

export function placeOf(target: Target): Place {
	return { model: nameOf(target), account: target.account };
}
