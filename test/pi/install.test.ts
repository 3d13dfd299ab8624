import { spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, existsSync, mkdtempSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { npmEnvironment, run } from "../../harness/commands.ts";
import { freePort } from "../../harness/daemon.ts";
import { blank, DONE, done, noCredit, throttle } from "../../harness/replies.ts";
import { finished, ROOT } from "../../harness/sandbox.ts";
import { chain, expectDone, open } from "../support.ts";

const shelf = mkdtempSync(join(tmpdir(), "pi-resilience-"));
let packed: { filename: string; files: { path: string }[] };
let bundle: string;

beforeAll(() => {
	[packed] = JSON.parse(run(`npm pack --json --silent --pack-destination "${shelf}"`, ROOT));
	bundle = readFileSync(join(ROOT, "dist/pi-resilience.js"), "utf8");
}, 90_000);
afterAll(() => rmSync(shelf, { recursive: true }));

/** The faults need every dependency: a settings file to parse, a stated wait, and a cooldown to share. */
function openFlaky(extensions: string[] = []) {
	const prime = [{ streamError: "Rate limited. Try again in 20ms" }, throttle(), blank, noCredit];
	return open({ extensions, models: { prime, spare: done }, resilience: chain("spare") });
}
const ASKED = ["prime", "prime", "prime", "prime", "spare"];

function copySources(folder: string) {
	cpSync(ROOT, folder, {
		recursive: true,
		filter: (path) => !["node_modules", ".git", "dist"].includes(basename(path)),
	});
	return folder;
}

async function install(pi, source: string) {
	const result = await finished(pi.node([pi.piEntry, "install", source], { env: npmEnvironment() }));
	expect(result.code, result.stderr).toBe(0);
}

async function expectSurvival(pi, launch = {}) {
	expectDone(await pi.print("Go.", launch));
	expectShared(pi);
}

function expectShared(pi) {
	expect(pi.asked).toEqual(ASKED);
	expect(pi.read("agent/resilience/health-v1.json")).toContain("acme/prime");
}

async function serveGit(folder: string) {
	const port = await freePort();
	const daemon = spawn(join(run("git --exec-path"), "git-daemon"), [
		...["--verbose", "--export-all", "--listen=127.0.0.1", `--port=${port}`, `--base-path=${folder}`],
	]);
	onTestFinished(() => daemon.kill());
	await once(daemon.stderr, "data");
	return `git://127.0.0.1:${port}`;
}

test("the tarball holds what users need and no more", () => {
	const tops = new Set(packed.files.map(({ path }) => path.split("/")[0]));
	const expected = [
		"CHANGELOG.md",
		"LICENSE",
		"README.md",
		"dist",
		"docs",
		"package.json",
		"resilience.schema.json",
		"src",
	];
	expect([...tops].sort()).toEqual(expected);
});

test("pi install of the tarball", async () => {
	const pi = await openFlaky();
	await install(pi, `npm:pi-resilience@file:${join(shelf, packed.filename)}`);
	await expectSurvival(pi);
});

test("pi install of a git URL", async () => {
	const pi = await openFlaky();
	const repository = copySources(pi.path("served/owner/pi-resilience"));
	run("git init -q && git add -A && git -c user.name=test -c user.email=test@invalid commit -qm test", repository);
	await install(pi, `git:${await serveGit(pi.path("served"))}/owner/pi-resilience`);
	await expectSurvival(pi);
});

test.each(["install", "-e"])("pi %s of a local folder", async (way) => {
	const pi = await openFlaky();
	const folder = copySources(pi.path("copy"));
	run("npm ci --omit=dev --omit=peer --prefer-offline", folder);
	expect(["vitest", "typebox"].filter((name) => existsSync(join(folder, "node_modules", name)))).toEqual([]);
	if (way === "install") await install(pi, folder);
	await expectSurvival(pi, way === "-e" ? { args: ["-e", folder] } : {});
});

test.each(["agent/extensions", "project/.pi/extensions"])(
	"the bundle dropped into %s, then /reload",
	async (folder) => {
		const pi = await openFlaky();
		const screen = await pi.tui({ args: ["--approve"] });
		pi.write(`${folder}/pi-resilience.js`, bundle);
		await screen.submit("/reload");
		await screen.shows("Reloaded");
		await screen.submit("Go.");
		await screen.shows(DONE);
		expectShared(pi);
		await screen.submit("/fallback");
		await screen.shows("→ Main Agent");
	},
);

test("a program passes the factory to pi's SDK, and type-checks against the exports", async () => {
	const pi = await openFlaky();
	const project = pi.path("project");
	pi.write("project/package.json", { type: "module" });
	run(`npm install --legacy-peer-deps --prefer-offline "${join(shelf, packed.filename)}"`, project);
	for (const peer of ["@earendil-works", "typebox", "@types"])
		symlinkSync(join(ROOT, "node_modules", peer), join(project, "node_modules", peer), "junction");
	pi.write(
		"project/main.ts",
		`import * as sdk from "@earendil-works/pi-coding-agent";
		import * as ours from "pi-resilience";
		const actions: ours.DecisionEvent["decision"]["action"][] = [];
		// @ts-expect-error
		const driver: ours.Settings["retry"]["driver"] = "nobody";
		// @ts-expect-error
		const failureClass: ours.DecisionEvent["failure"]["class"] = "nothing";
		const listener: sdk.ExtensionFactory = (pi) =>
			void pi.events.on("resilience:decision", (event) => actions.push((event as ours.DecisionEvent).decision.action));
		const resourceLoader = new sdk.DefaultResourceLoader({
			cwd: process.cwd(), agentDir: sdk.getAgentDir(), extensionFactories: [ours.default, listener] });
		await resourceLoader.reload();
		const { session } = await sdk.createAgentSession({ resourceLoader });
		await session.prompt("Go.");
		console.log(JSON.stringify([Object.keys(ours), actions, session.getLastAssistantText()]));
		session.dispose();`,
	);
	pi.write("agent/settings.json", { defaultProvider: "acme", defaultModel: "prime", retry: { baseDelayMs: 2 } });
	run(
		`"${join(ROOT, "node_modules/.bin/tsc")}" --noEmit --strict --skipLibCheck --module nodenext --types node main.ts`,
		project,
	);
	const { stdout, stderr } = await finished(pi.node(["main.ts"]));
	expect(stdout, stderr).toBe(
		`${JSON.stringify([["createResilienceExtension", "default"], ["retry", "retry", "retry", "switch"], DONE])}\n`,
	);
});
