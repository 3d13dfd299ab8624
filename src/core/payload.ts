/** A request's body in the provider's own format, or any other object of JSON. */
export type Payload = Record<string, unknown>;

export function isPayload(value: unknown): value is Payload {
	return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** The items of a list that are objects. */
export function objectsIn(list: unknown): Payload[] {
	return Array.isArray(list) ? list.filter(isPayload) : [];
}
