import { execSync } from "node:child_process";

/** Runs a command line, and returns its output. Throws with its errors if it fails. */
export function run(command: string, cwd?: string): string {
	return execSync(command, { cwd, encoding: "utf8", stdio: "pipe" }).trim();
}

/** Lets an npm in a throwaway home use the developer's own registry, proxy, certificates and cache. */
export function npmEnvironment(): Record<string, string> {
	const network = Object.entries(process.env).filter(([name]) => /_proxy$|_ca_certs$/i.test(name));
	const settings = ["registry", "userconfig", "cache"].map((key) => [
		`npm_config_${key}`,
		run(`npm config get ${key}`),
	]);
	return { ...Object.fromEntries([...network, ...settings]), npm_config_prefer_offline: "true" };
}
