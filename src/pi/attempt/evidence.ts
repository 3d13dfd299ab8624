// OpenAI's SDK keeps only the `error` member of a body, and servers such as Hugging Face's put the wait beside it.
import type { Api, Model, SimpleStreamOptions } from "@earendil-works/pi-ai";

const MAX_BODY_BYTES = 8192;

export function dropsErrorFields(model: Model<Api> | undefined): boolean {
	return model?.api === "openai-completions";
}

/** A `fetch` for pi's option of that name, which hands on an error's other members and changes nothing. */
export function notingErrorFields(options: SimpleStreamOptions, note: (json: string) => void): typeof fetch {
	return async (...request) => {
		const response = await (options.fetch ?? fetch)(...request);
		const { ok, headers } = response;
		if (ok || !headers.get("content-type")?.includes("json") || Number(headers.get("content-length")) > MAX_BODY_BYTES)
			return response;
		const { error, ...others } = Object(
			await response
				.clone()
				.json()
				.catch(() => undefined),
		);
		note(error === undefined || Object.keys(others).length === 0 ? "" : JSON.stringify(others));
		return response;
	};
}
