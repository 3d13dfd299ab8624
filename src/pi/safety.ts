import type { ExtensionContext, ExtensionEvent } from "@earendil-works/pi-coding-agent";

export type EventOf<Type extends ExtensionEvent["type"]> = Extract<ExtensionEvent, { type: Type }>;

/** The fault guard, as the parts that it guards see it. */
export interface Safety {
	/** Returns the function that unsubscribes. */
	on<Type extends ExtensionEvent["type"]>(type: Type, handler: (event: EventOf<Type>) => unknown): () => void;
	fault(error: unknown, ctx: ExtensionContext): void;
}
