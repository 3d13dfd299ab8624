// npm run twins -- --from N --seeds 300 [--jobs 3] [--extension FOLDER] [--only REGEX]
import { resolve } from "node:path";
import { parseArgs } from "node:util";
import { describePlan, planOf } from "../harness/twins/plan.ts";
import { runTwins, type Verdict } from "../harness/twins/twins.ts";

const option = (value: string): { type: "string"; default: string } => ({ type: "string", default: value });
const { values } = parseArgs({
	options: { from: option("1"), seeds: option("20"), jobs: option("3"), extension: option("."), only: option("") },
});
const [from = 0, count = 0, jobs = 0] = [values.from, values.seeds, values.jobs].map(Number);
if (![from, count, jobs].every(Number.isInteger) || count < 1 || jobs < 1)
	throw new Error("--from, --seeds and --jobs take whole numbers.");

const seeds = Array.from({ length: count }, (_, at) => from + at)
	.filter((seed) => new RegExp(values.only).test(describePlan(planOf(seed))))
	.values();
const verdicts: Verdict[] = [];
async function work(): Promise<void> {
	for (const seed of seeds) {
		const verdict = await runTwins(seed, resolve(values.extension), true);
		verdicts.push(verdict);
		if (verdict.report) console.log(verdict.report);
	}
}
await Promise.all(Array.from({ length: jobs }, work));

const harmed = verdicts.filter(({ report }) => report).length;
const faulty = verdicts.flatMap(({ isDone }) => isDone ?? []);
const [alone, withUs] = (["alone", "withUs"] as const).map((twin) => faulty.filter((isDone) => isDone[twin]).length);
console.log(`Seeds ${from} to ${from + count - 1}: ${harmed} of ${verdicts.length} show harm.`);
console.log(
	`Of ${faulty.length} jobs with a fault and no limit, pi alone finishes ${alone}, and with the extension ${withUs}.`,
);
process.exitCode = harmed ? 1 : 0;
