// pi's idle timeout is set in two places: the provider's SDK takes it for each request, and the process's HTTP
// dispatcher has it for all of them.

import type { Call } from "../../pi/attempt/wrapper.ts";

type Dispatch = (options: object, handler: unknown) => unknown;

interface HttpDispatcher {
	compose(interceptor: (dispatch: Dispatch) => Dispatch): unknown;
}

/** undici keeps the dispatcher here, with a number for each version of its interface. */
function globalDispatcher(): HttpDispatcher | undefined {
	return [2, 1]
		.map((version) => Reflect.get(globalThis, Symbol.for(`undici.globalDispatcher.${version}`)))
		.find((one) => one?.compose);
}

export function withTimeout(call: Call, timeoutMs: number): Call {
	const send = call.options.fetch ?? fetch;
	const dispatcher = globalDispatcher()?.compose(
		(dispatch) => (options, handler) =>
			dispatch({ ...options, headersTimeout: timeoutMs, bodyTimeout: timeoutMs }, handler),
	);
	const patient: typeof fetch = (url, init) => send(url, { dispatcher, ...init } as RequestInit);
	return { ...call, options: { ...call.options, timeoutMs, fetch: patient } };
}
