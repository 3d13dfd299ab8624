import { Daemon, freePort } from "./daemon.ts";

/** A server that keeps nothing on disk. It is not started yet. */
export async function newValkey(password: string): Promise<{ daemon: Daemon; url: string }> {
	const port = await freePort();
	const args = ["--bind", "127.0.0.1", "--port", `${port}`, "--save", "", "--requirepass", password];
	return { daemon: new Daemon("valkey-server", port, args), url: `redis://:${password}@127.0.0.1:${port}` };
}
