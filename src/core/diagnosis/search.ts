import type { Change, Suspect, Trials } from "../repair/repair.ts";

/**
 * The mildest changes with which a rejected request is answered, or nothing if removing every suspect is not enough.
 * An answer is proof, but a rejection may be chance, so each change that is kept is shown more than once to be needed.
 */
export function* leastChanges(suspects: readonly Suspect[], isKnownToHelp = false): Trials<Change[] | undefined> {
	const blunt = (some: readonly Suspect[]): Change[] => some.map(({ change }) => change);
	let found: Change[][] = [];
	let open = suspects;
	let helps = isKnownToHelp;
	let rejections = 0;
	while (open.length > 0) {
		// The shortest run of suspects whose removal is enough ends in a guilty one.
		let [tooFew, enough] = [0, open.length];
		while (enough - tooFew > 1) {
			const middle = (tooFew + enough) >> 1;
			if (yield [...found.flat(), ...blunt(open.slice(0, middle))]) [enough, helps] = [middle, true];
			else [tooFew, rejections] = [middle, rejections + 1];
		}
		if (!helps && !(yield blunt(open)) && !(yield blunt(open))) return undefined;
		helps = true;
		const guilty = open[enough - 1] as Suspect;
		open = open.slice(0, enough - 1);
		const others = [...found.flat(), ...blunt(open)];
		found.push(guilty.soften ? yield* besides(others, guilty.soften()) : [guilty.change]);
		if (open.length > 0 && (yield found.flat())) break;
	}
	const kept = found.filter(({ length }) => length > 0);
	for (const changes of kept) {
		const rest = found.filter((other) => other !== changes);
		// With several, the search's rejections may all have been for another.
		for (let due = kept.length > 1 || rejections > 1 ? 1 : 2; due > 0 && found !== rest; due--) {
			if (yield rest.flat()) found = rest;
		}
	}
	return helps ? found.flat() : undefined;
}

/** Runs trials with other changes always in force. */
export function* besides<Result>(others: readonly Change[], trials: Trials<Result>): Trials<Result> {
	for (let next = trials.next(); ; next = trials.next(yield [...others, ...next.value])) {
		if (next.done) return next.value;
	}
}
