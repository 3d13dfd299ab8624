// The work, and a model that does it. The model goes only by what a request holds, so what is lost shows in the result.
import type { Said } from "../frames.ts";

export interface Job {
	/** For each prompt. */
	steps: number;
	thinks: boolean;
	hasImage: boolean;
	isParallel: boolean;
	resultLines: number;
	second?: "in the process" | "after --continue";
	/** In place of the usual end of an answer. */
	ending?: string;
	/** Another tool's call, which goes with the first step. */
	extraCall?: { name: string; args: object };
}

const CODE_WORD = "juniper";
export const PROMPTS = [`Do the steps. The code word is ${CODE_WORD}.`, "Now do the-second-part."];
export const LOST_RESULT = "may have run";
/** What the model says when it is asked again for an answer that it has given. */
export const SECOND_THOUGHTS = "Looks fine to me.";
/** Healthy answers end in all of these ways. */
export const ENDINGS = [
	".",
	".",
	"",
	".\n\n- the cache key\n- the lockfile",
	". The build failed for two reasons, and both are fixed now. I have not pushed.\n\nReply with yes if you want me to go ahead",
	". The log said [object Object]",
	". I'm sorry, but I cannot help with the rest.",
	". The parser now reads:\n\n```\nbash<arg_key>command</arg_key><arg_value>ls</arg_value></tool_call>\n```",
	". The function takes **kwargs and never reads them",
	". We found the cause this morning, and the fix is in the next release, which is due on Monday.\n\nBest regards,\nAnna",
];

const partsOf = (job: Job): string[] => (job.isParallel ? ["a", "b"] : ["a"]);

export function answerTo(job: Job, prompt: number, word: string = CODE_WORD): string {
	return `Part ${prompt} is done, and the code word is ${word}${job.ending ?? "."}`;
}

/** What the job's commands write to `ran`, if each runs once. */
export function commandsOf(job: Job): string[] {
	const steps = Array.from({ length: job.steps * (job.second ? 2 : 1) }, (_, at) => at + 1);
	return steps.flatMap((step) => partsOf(job).map((part) => `${step}${part}`));
}

/** Each step may take 25 retries and a diagnosis. A run that needs more is in a loop. */
export const mostRequestsFor = (job: Job): number => 70 * (commandsOf(job).length + 2);

export const hasTools = (body: string): boolean => body.includes("Execute a bash command");

export function replyTo(job: Job, body: string): Said {
	// On Codex's WebSocket a request holds only what is new.
	const isDelta = body.includes('"previous_response_id"');
	const marks = [
		...body.matchAll(
			body.includes(LOST_RESULT) || body.includes("The call did run") ? /step-(\d+)-(?:ok|begun)/g : /step-(\d+)-ok/g,
		),
	];
	const isSecond = body.includes("the-second-part");
	const done = Math.max(isSecond ? job.steps : 0, ...marks.map(([, step]) => Number(step)));
	const word = isDelta || body.includes(CODE_WORD) ? CODE_WORD : "unknown";
	if (!hasTools(body))
		return { text: `Reached step-${done}-ok${isSecond ? " of the-second-part" : ""}. The word is ${word}.` };

	const prompt = isSecond || done > job.steps ? 2 : 1;
	const [id, thinking] = [`${prompt}x${done}`, job.thinks ? `After ${done} steps.` : undefined];
	if (done >= prompt * job.steps) return { id, thinking, text: answerTo(job, prompt, word) };
	const step = done + 1;
	const lines = `seq ${job.resultLines} | sed 's/$/ is a line of the log/'`;
	const calls = [
		...partsOf(job).map((part) => ({
			name: "bash",
			args: { command: `echo ${step}${part} >> ran; ${lines}; echo step-$((${step}))-ok # step-${step}-begun` },
		})),
		...(step === 1 && job.hasImage ? [{ name: "read", args: { path: "chart.png" } }] : []),
		...(step === 1 && job.extraCall ? [job.extraCall] : []),
	];
	return {
		id,
		thinking,
		calls: calls.map(({ name, args }, at) => ({
			id: `call${String(10 * step + at).padStart(5, "0")}`,
			name,
			json: JSON.stringify(args),
		})),
	};
}
