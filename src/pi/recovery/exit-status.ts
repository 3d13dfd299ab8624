// In text mode pi sets the status itself as it leaves, and in JSON mode it leaves 0 whatever happened.
let status: number | undefined;

function onExit(code: number): void {
	// A signal's status says more than ours.
	if (code <= 1) process.exitCode = status;
}

/** `undefined` leaves the status to pi again. */
export function setExitStatus(code: number | undefined): void {
	process.off("exit", onExit);
	status = code;
	if (code !== undefined) process.on("exit", onExit);
}
