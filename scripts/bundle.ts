// Builds the extension as one file that needs nothing but pi.
import { globSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { build } from "esbuild";
import manifest from "../package.json" with { type: "json" };

const root = dirname(import.meta.dirname);
const outfile = join(root, "dist", "pi-resilience.js");

const { outputFiles, metafile } = await build({
	absWorkingDir: root,
	entryPoints: ["src/index.ts"],
	outfile,
	write: false,
	metafile: true,
	bundle: true,
	platform: "node",
	format: "esm",
	target: "node22",
	// The client for Valkey is ten times the size of all the rest, and few need it.
	external: [...Object.keys(manifest.peerDependencies), "@redis/client"],
	// jsonc-parser's default build hides its imports from a bundler.
	mainFields: ["module", "main"],
	// The CommonJS dependencies require Node's own modules.
	banner: {
		js: 'import { createRequire as requireFor } from "node:module";\nconst require = requireFor(import.meta.url);',
	},
});

const packages = new Set(Object.keys(metafile.inputs).flatMap((path) => path.match(/^.*node_modules\/[^/]+/) ?? []));
const licences = [".", ...packages].flatMap((folder) =>
	globSync("[Ll][Ii][Cc][Ee][Nn]*", { cwd: join(root, folder) }).map((file) => {
		const name = folder === "." ? manifest.name : folder.split("/").at(-1);
		return `/*! ${name}\n${readFileSync(join(root, folder, file), "utf8").replaceAll("*/", "* /")}*/`;
	}),
);
mkdirSync(dirname(outfile), { recursive: true });
writeFileSync(outfile, [outputFiles[0]?.text, ...licences].join("\n"));
console.error(`Wrote ${outfile}`);
