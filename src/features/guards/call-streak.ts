import { isDeepStrictEqual } from "node:util";
import { type Block, blocksOf, callsOf, type Message } from "../../core/message.ts";

/** A tool that takes this long may be waiting for something, which is no loop. */
const WAITING_MS = 1000;
const LARGE_CALL_CHARS = 1024;
/** pi's codemode puts this in each result. */
const WALL_TIME = /^Wall time [\d.]+ seconds$/m;
/** The lengths of cycle that are looked for, in replies. */
const PERIODS = [1, 2, 3, 4];

/** One reply's calls, and what they gave. */
interface Round {
	calls: Block[];
	results: unknown[];
	hasFailed: boolean;
	isWaiting: boolean;
}

/** The names of the arguments that a tool requires. */
export type RequiredOf = (tool: string) => readonly string[];

/** Keys may come in any order, and an optional argument may come and go. One that is required makes a new call. */
function isSameCall(a: Block, b: Block | undefined, requiredOf: RequiredOf): boolean {
	if (a.name !== b?.name) return false;
	const [fewer = [], more = []] = [a, b]
		.map((call) => Object.entries(call?.arguments ?? {}))
		.sort((x, y) => x.length - y.length);
	const extra = new Map(more);
	const isWithin = fewer.every(([key, value]) => isDeepStrictEqual(value, extra.get(key)) && extra.delete(key));
	if (!isWithin || (fewer.length === 0 && extra.size > 1)) return false;
	return extra.size === 0 || !requiredOf(a.name ?? "").some((key) => extra.has(key));
}

/** The tool and file of a large call in which the reply was cut, or an empty text. */
function largeCutCallIn(reply: Message): string {
	const calls = callsOf(reply);
	const isCut = reply.stopReason === "length" || reply.stopReason === "error";
	if (!isCut || JSON.stringify(calls).length < LARGE_CALL_CHARS) return "";
	return `${calls.at(-1)?.name} ${Object(calls.at(-1)?.arguments).path}`;
}

/** Counts the tool calls that a model makes again and again. */
export class CallStreak {
	/** Replies in a row that have gone round one cycle of calls, with the same results. The latest is counted. */
	sameCalls = 0;
	/** Whether every call of that cycle fails. */
	isFailing = false;
	/** Replies in a row, the latest included, that were cut inside a large call to the same tool and file. */
	cutCalls = 0;
	/** Whether the latest reply goes on with a streak that was taken for a loop. */
	resumesLoop = false;
	/** Whether the model's last calls, since the user spoke, all succeeded. */
	hasDelivered = false;
	#rounds: Round[] = [];
	/** For each period, the rounds in a row that were the same as the one a period before. */
	#matches = PERIODS.map(() => 0);
	#open: Round | undefined;
	#calledAtMs = 0;
	#cutCall = "";
	#flagged: { cycle: Block[][]; cutCall: string } | undefined;

	readonly #requiredOf: RequiredOf;

	constructor(requiredOf: RequiredOf) {
		this.#requiredOf = requiredOf;
	}

	/** Takes the streak for a loop. Another model that takes over gets a count of its own. */
	flag(isForAnotherModel: boolean): void {
		this.#flagged = {
			cycle: this.#rounds.slice(-this.#cycle().period).map(({ calls }) => calls),
			cutCall: this.#cutCall,
		};
		if (!isForAnotherModel) return;
		this.#rounds = [];
		this.#matches = PERIODS.map(() => 0);
		this.#open = undefined;
		this.#cutCall = "";
		this.hasDelivered = false;
	}

	/** Returns whether it is the last result of its reply. */
	onResult(result: Message, nowMs: number): boolean {
		const { isError = false } = result;
		const round = this.#open;
		if (!round) return false;
		round.results.push(blocksOf(result).map((block) => block.data ?? block.text?.replace(WALL_TIME, "")));
		round.hasFailed &&= isError;
		round.isWaiting ||= nowMs - this.#calledAtMs >= WAITING_MS;
		this.hasDelivered = !isError && (this.hasDelivered || round.results.length === 1);
		if (round.results.length < round.calls.length) return false;
		this.#matches = PERIODS.map((period, at) => {
			const earlier = this.#rounds.at(-period);
			const isSame = this.#areSame(round.calls, earlier?.calls) && isDeepStrictEqual(round.results, earlier?.results);
			return isSame && !round.isWaiting ? Number(this.#matches[at]) + 1 : 0;
		});
		this.#rounds = [...this.#rounds, round].slice(-PERIODS.length);
		this.#open = undefined;
		const { period, rounds } = this.#cycle();
		this.sameCalls = rounds;
		this.isFailing = this.#rounds.slice(-period).every(({ hasFailed }) => hasFailed);
		return true;
	}

	onReply(reply: Message, nowMs: number): void {
		const calls = callsOf(reply);
		if (calls.length === 0 && reply.stopReason === "error") return;
		const cutCall = largeCutCallIn(reply);
		const earlierCuts = cutCall === this.#cutCall ? this.cutCalls : 0;
		this.cutCalls = cutCall ? earlierCuts + 1 : 0;
		this.#cutCall = cutCall;
		const flagged = this.#flagged;
		this.resumesLoop =
			!!flagged &&
			(flagged.cycle.some((one) => this.#areSame(calls, one)) || (!!cutCall && cutCall === flagged.cutCall));
		if (!this.resumesLoop) this.#flagged = undefined;
		if (reply.stopReason === "error") return;

		// A call that is stopped before it runs has no results, and keeps the streak going.
		const { period, rounds } = this.#cycle();
		this.sameCalls = this.#areSame(calls, this.#rounds.at(-period)?.calls) ? rounds + 1 : 1;
		this.#open = { calls, results: [], hasFailed: true, isWaiting: false };
		this.#calledAtMs = nowMs;
	}

	#areSame(a: readonly Block[], b: readonly Block[] | undefined): boolean {
		return a.length === b?.length && a.every((call, at) => isSameCall(call, b[at], this.#requiredOf));
	}

	/** The cycle that has gone on longest. One of several calls counts from its third time round. */
	#cycle(): { period: number; rounds: number } {
		const cycles = PERIODS.map((period, at) => {
			const matches = Number(this.#matches[at]);
			return { period, rounds: period === 1 || matches >= 2 * period ? matches + period : 0 };
		});
		return cycles.reduce((longest, cycle) => (cycle.rounds > longest.rounds ? cycle : longest));
	}
}
