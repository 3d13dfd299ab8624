// The core's ports for code that runs it without pi. Pacing is on, as it is by default.
import type { Choices } from "../src/core/policy/candidates.ts";
import { FailureRate } from "../src/core/policy/failure-rate.ts";
import type { Ports, Targets } from "../src/core/ports.ts";
import { Pace } from "../src/features/pace/pace.ts";

export function portsWith(
	given: Pick<Ports, "clock" | "store" | "limits">,
	choices: () => Choices,
	targets: Partial<Targets> = {},
): Ports {
	return {
		...given,
		failureRate: new FailureRate(),
		admissions: [new Pace(given)],
		targets: {
			active: () => choices().active,
			choices,
			hasAnswered: () => true,
			credentialOf: async () => undefined,
			identityOf: async () => undefined,
			...targets,
		},
	};
}
