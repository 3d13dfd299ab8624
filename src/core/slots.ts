/** Holds one object of each class that is asked for, so that a feature can keep state here without being known. */
export class Slots {
	readonly #states = new Map<object, object>();

	stateOf<State extends object>(Type: new () => State): State {
		if (!this.#states.has(Type)) this.#states.set(Type, new Type());
		return this.#states.get(Type) as State;
	}
}
