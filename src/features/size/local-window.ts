// The window that a local server really gives a model. Each has an endpoint of its own beside the OpenAI one.
import type { PiModel } from "../../pi/attempt/wrapper.ts";

const TIMEOUT_MS = 3000;

interface Listed {
	id?: string;
	key?: string;
	name?: string;
	context_length?: number;
	max_model_len?: number;
	loaded_instances?: { id?: string; config?: { context_length?: number } }[];
}

interface Answer {
	models?: Listed[];
	data?: Listed[];
	default_generation_settings?: { n_ctx?: number };
}

export interface LocalServer {
	name: string;
	/** Its `system_fingerprint`, and the names that people give its provider. */
	signs: RegExp;
	path: string;
	windowIn(answer: Answer, id: string): number | undefined;
	setting: string;
	cutsInSilence?: boolean;
}

const SERVERS: readonly LocalServer[] = [
	{
		name: "Ollama",
		signs: /ollama|:11434\b/i,
		path: "/api/ps",
		windowIn: ({ models }, id) => models?.find(({ name }) => name === id || name === `${id}:latest`)?.context_length,
		setting: "OLLAMA_CONTEXT_LENGTH",
		cutsInSilence: true,
	},
	{
		name: "llama.cpp",
		signs: /^b\d+-[\da-z]+ |llama[.-]?(?:cpp|server)/i,
		path: "/props",
		windowIn: (answer) => answer.default_generation_settings?.n_ctx,
		setting: "--ctx-size",
	},
	{
		name: "LM Studio",
		signs: /lm[ -]?studio|:1234\b/i,
		path: "/api/v1/models",
		windowIn: ({ models = [] }, id) =>
			models.flatMap(({ key, loaded_instances = [] }) =>
				loaded_instances.filter((one) => key === id || one.id === id),
			)[0]?.config?.context_length,
		setting: "the model's Context Length",
		cutsInSilence: true,
	},
	{
		name: "vLLM",
		signs: /vllm/i,
		path: "/v1/models",
		windowIn: ({ data }, id) => data?.find((model) => model.id === id)?.max_model_len,
		setting: "--max-model-len",
	},
];

/** No other server is asked for any of these paths. */
export function localServerOf({ provider, baseUrl }: PiModel, serverName = ""): LocalServer | undefined {
	return SERVERS.find(({ signs }) => signs.test(`${serverName} ${provider} ${baseUrl}`));
}

/** `key` goes only where the model's requests go. */
export async function localWindow(
	server: LocalServer,
	model: PiModel,
	key: string | undefined,
): Promise<number | undefined> {
	try {
		const response = await fetch(model.baseUrl.replace(/(?:\/v1)?\/?$/, server.path), {
			headers: key ? { authorization: `Bearer ${key}` } : {},
			redirect: "error",
			signal: AbortSignal.timeout(TIMEOUT_MS),
		});
		const tokens = server.windowIn((await response.json()) as Answer, model.id);
		return Number.isInteger(tokens) && Number(tokens) > 0 ? tokens : undefined;
	} catch {
		// A proxy may hide the endpoint. Without a stated window, no prompt is called cut.
		return undefined;
	}
}
