/**
 * One value for the whole process. A module's own variables will not do, since pi evaluates a bundle anew on each
 * `/reload` and each change of session. The number in `name` goes up when the value's shape changes.
 */
export function processWide<Value>(name: string, create: () => Value): Value {
	const key = Symbol.for(`pi-resilience.${name}`);
	if (!Reflect.has(globalThis, key)) Reflect.set(globalThis, key, create());
	return Reflect.get(globalThis, key);
}
