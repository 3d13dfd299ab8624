// Builds what the tarball ships, and the whole extension as one file that needs nothing but pi.
import { globSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { type BuildOptions, build } from "esbuild";
import manifest from "../package.json" with { type: "json" };

const root = dirname(import.meta.dirname);

async function bundle(entry: string, name: string, options: BuildOptions = {}): Promise<void> {
	const { outputFiles, metafile } = await build({
		absWorkingDir: root,
		entryPoints: [entry],
		bundle: true,
		platform: "node",
		format: "esm",
		target: "node22",
		external: Object.keys(manifest.peerDependencies),
		// jsonc-parser's default build hides its imports from a bundler.
		mainFields: ["module", "main"],
		// The CommonJS dependencies require Node's own modules.
		banner: {
			js: 'import { createRequire as requireFor } from "node:module";\nconst require = requireFor(import.meta.url);',
		},
		// write-file-atomic seeds its temporary names with this.
		define: { __filename: "import.meta.url" },
		...options,
		write: false,
		metafile: true,
	});
	const inputs = Object.keys(metafile.inputs);
	const packages = new Set(inputs.flatMap((path) => path.match(/^.*node_modules\/(?:@[^/]+\/)?[^/]+/) ?? []));
	const licences = [".", ...packages].flatMap((folder) =>
		globSync("[Ll][Ii][Cc][Ee][Nn]*", { cwd: join(root, folder) }).map((file) => {
			const owner = folder === "." ? manifest.name : folder.split("node_modules/").at(-1);
			return `/*! ${owner}\n${readFileSync(join(root, folder, file), "utf8").replaceAll("*/", "* /")}*/`;
		}),
	);
	const path = join(root, "dist", name);
	mkdirSync(dirname(path), { recursive: true });
	writeFileSync(path, [outputFiles[0]?.text, ...licences].join("\n"));
	console.error(`Wrote ${path}`);
}

// npm installs Valkey's client beside the tarball, so only a run that uses it has to read it.
await bundle("src/extension.ts", "extension.js", { external: ["iovalkey"] });
await bundle("src/index.ts", "index.js", {
	plugins: [
		{
			name: "prebuilt",
			setup: (build) =>
				build.onResolve({ filter: /extension\.ts$/ }, () => ({ path: "./extension.js", external: true })),
		},
	],
});
await bundle("src/index.ts", "pi-resilience.js");
