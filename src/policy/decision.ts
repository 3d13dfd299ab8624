/** Why a model of the chain was passed over. */
export interface Skip {
	model: string;
	reason: string;
}

/** Models are named `provider/id`, and `atMs` is a Unix time in milliseconds. */
export type Decision =
	/** Send the request to the same model again. `nudge` adds a hidden message that asks it to go on. */
	| { action: "retry"; atMs: number; retry: number; maxRetries: number; nudge: boolean; reason: string }
	/** Send it to another model. `drawback` says what that model lacks. */
	| { action: "switch"; atMs: number; model: string; skipped: Skip[]; drawback?: string; reason: string }
	/** Leave it to pi's own retry, or to its compaction. */
	| { action: "hand_over"; to: "retry" | "compaction"; reason: string }
	| { action: "stop"; skipped: Skip[]; reason: string };
