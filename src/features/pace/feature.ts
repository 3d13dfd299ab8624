import type { RequestState } from "../../core/request-state.ts";
import type { Feature } from "../../pi/feature.ts";
import type { Services } from "../../pi/services.ts";
import { Pace } from "./pace.ts";

/** Rate limits and limits on concurrency, shared by all processes. */
export class PaceFeature implements Feature {
	readonly admission: Pace;

	constructor({ ports }: Services) {
		this.admission = new Pace(ports);
	}

	onPrompt(request: RequestState): void {
		this.admission.onPrompt(request);
	}
}
