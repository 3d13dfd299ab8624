import { spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, existsSync, mkdtempSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { npmEnvironment, run } from "../../harness/commands.ts";
import { freePort } from "../../harness/daemon.ts";
import { blank, DONE, done, noCredit, throttle } from "../../harness/replies.ts";
import { API_KEY, finished, ROOT } from "../../harness/sandbox.ts";
import { chain, expectDone, jsonLines, open } from "../support.ts";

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
		"extensions",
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

async function gitUrlOfSources(pi) {
	const repository = copySources(pi.path("served/owner/pi-resilience"));
	run("git init -q && git add -A && git -c user.name=test -c user.email=test@invalid commit -qm test", repository);
	return `${await serveGit(pi.path("served"))}/owner/pi-resilience`;
}

test("pi install of a git URL", async () => {
	const pi = await openFlaky();
	await install(pi, `git:${await gitUrlOfSources(pi)}`);
	await expectSurvival(pi);
});

test("npm install of a git URL gives a package that can be imported", { timeout: 180_000 }, async () => {
	const pi = await open();
	installInProject(pi, await gitUrlOfSources(pi));
	const program = 'console.log(typeof (await import("pi-resilience")).createResilienceExtension())';
	expect(await finished(pi.node(["--input-type=module", "-e", program]))).toMatchObject({ stdout: "function\n" });
});

test("the package's entry and src/index.ts, both loaded, count a failure once", async () => {
	await expectSurvival(await openFlaky([ROOT, join(ROOT, "src/index.ts")]));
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

function installInProject(pi, source = join(shelf, packed.filename)) {
	const project = pi.path("project");
	pi.write("project/package.json", { type: "module" });
	run(`npm install --legacy-peer-deps --prefer-offline "${source}"`, project);
	for (const peer of ["@earendil-works", "typebox", "@types", "@opentelemetry"])
		symlinkSync(join(ROOT, "node_modules", peer), join(project, "node_modules", peer), "junction");
	return project;
}

test("a program passes the factory to pi's SDK, and type-checks against the exports", async () => {
	const pi = await openFlaky();
	const project = installInProject(pi);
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

test("50 tenants in one process keep their keys, texts, chains and waits apart, and are freed", async () => {
	const tenants = Array.from({ length: 50 }, (_, number) => number);
	const FAULTS = [undefined, "quota", "rate_limit", "empty", undefined];
	const tenantOf = ({ key }) => Number(key.match(/\d+/));
	const to = (number) => pi.requests.filter((request) => tenantOf(request) === number);
	// The throttles come first, so that a tenant who shared one would be held, and the throttled would be answered before her.
	const { promise: after, resolve: release } = Promise.withResolvers();
	const prime = (request) => {
		const [fault, isFirst] = [FAULTS[tenantOf(request) % 5], to(tenantOf(request)).length === 1];
		if (tenants.every((number) => to(number).length > 0)) release();
		if (!isFirst) return done;
		const first = { quota: noCredit, rate_limit: throttle(8), empty: blank }[fault] ?? done;
		return fault === "rate_limit" ? first : { ...first, after };
	};
	const pi = await open({ models: { prime, spare: done, anchor: done } });
	installInProject(pi);
	for (const number of tenants) {
		pi.write(`t${number}/models.json`, pi.read("agent/models.json").replaceAll(API_KEY, `key-${number}`));
		pi.write(`t${number}/settings.json`, { defaultProvider: "acme", defaultModel: "prime" });
	}
	pi.write("project/host.ts", readFileSync(join(import.meta.dirname, "tenants.host.ts")));
	const { stdout, stderr } = await finished(
		pi.node(["--expose-gc", "host.ts", ...tenants.map((number) => pi.path(`t${number}`))]),
	);

	const results = tenants.map((number) => ({ answer: DONE, settled: [FAULTS[number % 5] ?? []].flat() }));
	expect([stderr, JSON.parse(stdout)]).toEqual(["", { results, alive: 0 }]);
	for (const number of tenants) {
		const second = { quota: number % 2 ? "spare" : "anchor", rate_limit: "prime", empty: "prime" }[FAULTS[number % 5]];
		expect(to(number).map(({ model }) => model)).toEqual(["prime", second ?? []].flat());
		for (const { text } of to(number)) expect(text.match(/tenant-\d+-/g)).toEqual([`tenant-${number}-`]);
	}
	expect(pi.requests.slice(-10).map((request) => FAULTS[tenantOf(request) % 5])).toEqual(Array(10).fill("rate_limit"));
	expect([pi.read("agent/resilience/health-v1.json"), pi.read("t6/resilience/health-v1.json")]).toEqual([
		undefined,
		undefined,
	]);
});

test("the manual's program runs, and its OpenTelemetry example counts the events", async () => {
	const pi = await openFlaky();
	installInProject(pi);
	const [, program, , counting] = readFileSync(join(ROOT, "docs/embedding.md"), "utf8").split(/```(?:ts)?/);
	pi.write("agent/settings.json", { defaultProvider: "acme", defaultModel: "prime", retry: { baseDelayMs: 2 } });
	pi.write("project/count.ts", counting);
	pi.write(
		"project/main.ts",
		`import { metrics } from "@opentelemetry/api";
		import { MeterProvider, MetricReader } from "@opentelemetry/sdk-metrics";
		import { countEvents } from "./count.ts";
		const reader = new MetricReader();
		metrics.setGlobalMeterProvider(new MeterProvider({ readers: [reader] }));
		const [cwd, agentDir] = [process.cwd(), process.env.PI_CODING_AGENT_DIR];
		${program.replace("openai/gpt-5.5", "spare").replace("[resilience]", "[resilience, countEvents]")}
		const { dataPoints } = (await reader.collect()).resourceMetrics.scopeMetrics[0].metrics[0];
		console.log(JSON.stringify(Object.fromEntries(dataPoints.map(({ attributes, value }) => [attributes.event, value]))));`,
	);
	const { stdout, stderr } = await finished(pi.node(["main.ts"]));
	expect([stderr, JSON.parse(stdout)]).toEqual(["", { decision: 4, route: 1, settled: 1, spend: 1 }]);
	pi.provider.scripts.spare = noCredit;
	expect(await finished(pi.node(["main.ts"]))).toMatchObject({
		code: 1,
		stderr: expect.stringContaining("Quota exceeded"),
	});
});

test("a JSON client gets the events' facts as entries", async () => {
	const { stdout } = await (await openFlaky([ROOT])).print("Go.", { args: ["--mode", "json"] });
	const entries = jsonLines(stdout).flatMap(({ type, entry }) => (type === "entry_appended" ? entry : []));
	expect(Object.fromEntries(entries.map(({ customType, data }) => [customType, data]))).toMatchObject({
		"resilience.attempt": { class: "quota", action: "switch" },
		"resilience.route": { from: { model: "acme/prime" }, to: { model: "bolt/spare" }, cause: "quota" },
		"resilience.burst": { outcome: "recovered", cause: "quota", answeredBy: { model: "bolt/spare" } },
		"resilience.spend": { model: "bolt/spare", isEstimate: false },
	});
});
