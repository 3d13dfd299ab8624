import type { AssistantMessage } from "@earendil-works/pi-ai";
import type { ThinkingLevel } from "../../core/chain.ts";
import type { ErrorReport } from "../../core/failure/evidence.ts";
import type { HttpResponse } from "../../core/failure/failure.ts";
import type { Message } from "../../core/message.ts";
import type { Payload } from "../../core/payload.ts";

const MAX_DETAIL_CHARS = 8192;

/** All that is known of one attempt: what it carried, and what came back beside pi's reply. */
export class Evidence {
	/** The conversation before the features have edited it and after, and the body as it was sent. */
	history: readonly Message[] = [];
	sentHistory: readonly Message[] = [];
	payload: Payload = {};
	/** The fields of the body that another extension has added or changed. */
	foreign: string[] = [];
	api: string | undefined;
	effort: ThinkingLevel = "off";
	/** The credential itself, and every text that must not be shown. */
	key: string | undefined;
	secrets: string[] = [];
	/** The stored token of the login that it went out on. Another process may renew it before we hear that it is dead. */
	token: string | undefined;
	/** The cost that a gateway names in its usage. */
	reportedUsd: number | undefined;
	/** The provider has sent some of a reply. */
	hasBegun = false;
	/** The stream has ended with OpenAI's `[DONE]`, which pi does not pass on. */
	hasDoneMarker = false;
	/** How the server names itself in its stream. */
	serverName: string | undefined;
	/** The latest, since an adapter may get past an error by itself. */
	#response: HttpResponse | undefined;
	#isFetched = false;
	/** What the adapter leaves out of its error. */
	#detail = "";

	/** For pi's option of this name. It sees each response as it came, and changes nothing. */
	fetchThrough(send: typeof fetch): typeof fetch {
		return async (...request) => {
			[this.#response, this.#detail, this.#isFetched] = [undefined, "", true];
			const response = await send(...request);
			this.#response = { status: response.status, headers: Object.fromEntries(response.headers) };
			if (!response.ok)
				this.#detail = (
					await response
						.clone()
						.text()
						.catch(() => "")
				).slice(0, MAX_DETAIL_CHARS);
			return response;
		};
	}

	/** Where no `fetch` is used. HTTP/2 gives `:status` as a number. */
	onResponse({ status, headers }: { status: number; headers: object }): void {
		if (!this.#isFetched) this.#response = { status, headers: asTexts(headers) };
	}

	onRawEvent(data: unknown): void {
		const { type, error, response, system_fingerprint, usage = response?.usage } = Object(data);
		if (typeof usage?.cost === "number" && usage.cost >= 0 && !usage.is_byok) this.reportedUsd = usage.cost;
		this.hasBegun ||= !error && !["error", "ping", "codex.rate_limits"].includes(type);
		if (typeof system_fingerprint === "string") this.serverName = system_fingerprint;
		const cause: unknown = type === "response.failed" ? response?.error : type === "error" && error;
		this.#detail = cause ? JSON.stringify({ error: cause }) : "";
		// Any event shows that pi has got past an earlier error.
		if (!this.#isFetched && this.#errorResponse) this.#response = undefined;
		this.#response = responseInEvent(data) ?? this.#response;
	}

	get isRejected(): boolean {
		return this.#errorResponse !== undefined;
	}

	get headers(): HttpResponse["headers"] {
		return this.#response?.headers ?? {};
	}

	/** The provider's own words. Codex's adapter calls any 429 a spent plan. */
	errorText({ api, errorMessage = "" }: AssistantMessage): string {
		const status = api === "openai-codex-responses" && this.#isFetched ? this.#errorResponse?.status : undefined;
		return status && this.#detail ? `${status} ${this.#detail}` : errorMessage;
	}

	report(reply: AssistantMessage): ErrorReport {
		const text = this.errorText(reply);
		const isBody = this.#errorResponse !== undefined && this.#isFetched;
		const detail = isBody ? besideError(this.#detail) : this.#detail;
		const more = text.includes(this.#detail) ? "" : detail;
		return {
			...reply,
			errorMessage: `${text} ${more}`.trim(),
			hostMessage: reply.errorMessage,
			response: this.#errorResponse,
		};
	}

	get #errorResponse(): HttpResponse | undefined {
		return this.#response && this.#response.status >= 400 ? this.#response : undefined;
	}
}

function asTexts(headers: object | undefined): HttpResponse["headers"] {
	return Object.fromEntries(Object.entries(headers ?? {}).map(([name, value]) => [name, String(value)]));
}

/** Codex's WebSocket has no responses. Its events give the status of an error, and the plan's windows and credits. */
function responseInEvent(data: unknown): HttpResponse | undefined {
	const { type, status, status_code = status, headers, rate_limits, credits } = Object(data);
	if (type === "codex.rate_limits") return { status: 200, headers: windowHeaders({ ...rate_limits, credits }) };
	return type === "error" && typeof status_code === "number"
		? { status: status_code, headers: asTexts(headers) }
		: undefined;
}

/** The windows as Codex's headers would give them. */
function windowHeaders(windows: object | undefined): HttpResponse["headers"] {
	const pairs = Object.entries(windows ?? {}).flatMap(([window, fields]) =>
		Object.entries(Object(fields)).map(([name, value]) => [`x-codex-${window}-${name.replaceAll("_", "-")}`, value]),
	);
	return asTexts(Object.fromEntries(pairs));
}

/** SDKs keep only the `error` member of a body, and servers such as Hugging Face's put the wait beside it. */
function besideError(body: string): string {
	try {
		const { error, ...others } = JSON.parse(body);
		return error === undefined || Object.keys(others).length === 0 ? "" : JSON.stringify(others);
	} catch {
		return "";
	}
}
