import { parseArgs } from "node:util";
import { soak } from "./soak.ts";

const { values } = parseArgs({
	options: { turns: { type: "string", default: "2000" }, seed: { type: "string", default: "1" } },
});
const { counts, holdings, problems } = await soak(Number(values.turns), Number(values.seed));
console.table([counts]);
console.table({ "after a quarter": holdings[0], "at the end": holdings[1] });
console.log(problems.length > 0 ? `Failed: ${problems.join("; ")}.` : "Passed.");
process.exitCode = problems.length > 0 ? 1 : 0;
