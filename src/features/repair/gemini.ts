// Gemini 3 rejects a tool call that it did not sign, and pi's adapter sends other models' calls unsigned.
import type { Api, Model } from "@earendil-works/pi-ai";

/** Vertex is reported both to need the placeholder and to refuse it, so there it waits for the error that asks for it. */
export function wantsPlaceholderSignatures(model: Model<Api> | undefined): boolean {
	if (model?.api !== "google-generative-ai") return false;
	return /gemini-(?:[3-9]|\d\d|(?:pro|flash|flash-lite)-latest)/.test(model.id);
}
