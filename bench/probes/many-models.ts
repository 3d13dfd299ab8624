// Registers 5,000 models that are never asked.
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";

export default function manyModels(pi: ExtensionAPI): void {
	const cost = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };
	const model = {
		name: "Many",
		reasoning: false,
		input: ["text" as const],
		cost,
		contextWindow: 8000,
		maxTokens: 1000,
	};
	const models = Array.from({ length: 5000 }, (_, index) => ({ ...model, id: `model-${index}` }));
	pi.registerProvider("many", { api: "openai-completions", baseUrl: "http://127.0.0.1:1", apiKey: "unused", models });
}
