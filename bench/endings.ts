// How often the guard on endings speaks, on Markdown written about code: each section of the docs of pi's packages.
import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { ROOT } from "../harness/sandbox.ts";
import { seededRandom } from "../harness/simulation.ts";
import { hasOpenEnding } from "../src/core/guard/open-ending.ts";

const DOCS = ["@earendil-works/*", "pi-subagents", "@tintinweb/pi-subagents"].map(
	(name) => `node_modules/${name}/{.,docs}/*.md`,
);

function sectionsOf(markdown: string): string[] {
	const sections = [""];
	let isFenced = false;
	for (const line of markdown.split("\n")) {
		if (/^\s*```/.test(line)) isFenced = !isFenced;
		if (!isFenced && /^#{1,3} /.test(line)) sections.push("");
		else sections[sections.length - 1] += `${line}\n`;
	}
	return sections.map((section) => section.trim()).filter((section) => section.includes(" "));
}

export function endings(): { texts: number; alarms: string[]; caughtShare: number } {
	const random = seededRandom(1);
	const files = globSync(DOCS, { cwd: ROOT })
		.filter((file) => !file.includes("CHANGELOG"))
		.sort();
	const texts = [...new Set(files.flatMap((file) => sectionsOf(readFileSync(join(ROOT, file), "utf8"))))];
	const caught = texts.filter((text) => {
		const gaps = [...text.matchAll(/\s+/g)];
		return hasOpenEnding(text.slice(0, gaps[Math.floor(random() * gaps.length)]?.index));
	});
	return { texts: texts.length, alarms: texts.filter(hasOpenEnding), caughtShare: caught.length / texts.length };
}
