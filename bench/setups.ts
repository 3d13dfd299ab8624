import { ROOT, Sandbox, type Setup } from "../harness/sandbox.ts";

/** What is compared, side by side. */
export const SETUPS = {
	"pi alone": { extensions: [] },
	"pi, 100 retries": { extensions: [], settings: { retry: { maxRetries: 100 } } },
	"pi-resilience": { extensions: [ROOT] },
} satisfies Record<string, Setup>;

export const WITH_CHAIN = { fallback: { chain: ["bolt/spare"] } };

export async function inSandbox<Result>(setup: Setup, use: (sandbox: Sandbox) => Promise<Result>): Promise<Result> {
	const sandbox = await Sandbox.create(setup);
	try {
		return await use(sandbox);
	} finally {
		await sandbox.close();
	}
}
