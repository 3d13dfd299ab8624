// Searches by probes. An answer is proof, but a rejection may be chance.
import type { Change, ProbeWith, Suspect } from "../repair.ts";

export const bluntly = (suspects: readonly Suspect[]): Change[] => suspects.map(({ change }) => change);

/** The suspects whose changes only remove something, and nothing that a provider may demand. */
export function mildly(all: readonly Suspect[]): Suspect[] {
	return all
		.filter(({ adds }) => !adds)
		.flatMap((suspect) => suspect.sparing?.flatMap((change) => (change ? { ...suspect, change } : [])) ?? suspect);
}

/** The first set of suspects without which a probe is answered. What a provider may demand is spared at first. */
export async function enoughOf(all: readonly Suspect[], isAnswered: ProbeWith): Promise<Suspect[] | undefined> {
	const removals = all.filter(({ adds }) => !adds);
	const spared = mildly(all);
	const sets = [spared, ...all.filter(({ adds }) => adds).map((addition) => [addition, ...spared])];
	if (removals.some(({ sparing }) => sparing)) sets.push(removals);
	for (const set of sets) if (await isAnswered(bluntly(set))) return set;
	return undefined;
}

/** Of suspects whose removal is enough, the mildest changes that are. None means that the rejection was chance. */
export async function leastChanges(suspects: readonly Suspect[], isAnswered: ProbeWith): Promise<Change[]> {
	const found: Change[] = [];
	for (let open = suspects; open.length > 0; ) {
		// The shortest run of suspects whose removal is enough ends in a guilty one.
		let [tooFew, enough] = [0, open.length];
		while (enough - tooFew > 1) {
			const middle = (tooFew + enough) >> 1;
			if (await isAnswered([...found, ...bluntly(open.slice(0, middle))])) enough = middle;
			else tooFew = middle;
		}
		const guilty = open[enough - 1] as Suspect;
		open = open.slice(0, enough - 1);
		const others = [...found, ...bluntly(open)];
		if (await isAnswered(others)) break;
		found.push((await guilty.soften?.((changes) => isAnswered([...others, ...changes]))) ?? guilty.change);
		if (open.length > 0 && (await isAnswered(found))) break;
	}
	return found;
}

/**
 * Of items that are rejected together, the one to blame if one is, and whether it has been rejected alone. Each probe
 * holds a part alone, so little is billed.
 */
export async function likeliest<Item>(
	items: readonly Item[],
	isAnswered: (some: readonly Item[]) => Promise<boolean>,
): Promise<[item: Item, isRejected: boolean]> {
	let [open, isRejected] = [items, true];
	while (open.length > 1) {
		const half = open.length >> 1;
		isRejected = !(await isAnswered(open.slice(half)));
		open = isRejected ? open.slice(half) : open.slice(0, half);
	}
	return [open[0] as Item, isRejected];
}

/** Halves items that are rejected together, for as long as one half is rejected by itself. */
export async function narrowed<Item>(
	items: readonly Item[],
	isAnswered: (some: readonly Item[]) => Promise<boolean>,
): Promise<[Item, ...Item[]]> {
	const middle = items.length >> 1;
	for (const half of middle > 0 ? [items.slice(middle), items.slice(0, middle)] : [])
		if (!(await isAnswered(half))) return narrowed(half, isAnswered);
	return items as [Item, ...Item[]];
}
