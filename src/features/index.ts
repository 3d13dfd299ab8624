// Every feature, and the only place that lists them. With an empty list, pi-resilience still retries and falls back.
// The order decides which check inspects a reply first, and which of two equal proposals is taken.

import type { FeatureClass } from "../pi/services.ts";
import { CredentialsFeature } from "./credentials/feature.ts";
import { DialectsFeature } from "./dialects/feature.ts";
import { GuardsFeature } from "./guards/feature.ts";
import { JobsFeature } from "./jobs/feature.ts";
import { PaceFeature } from "./pace/feature.ts";
import { PlansFeature } from "./plans/feature.ts";
import { RepairFeature } from "./repair/feature.ts";
import { SizeFeature } from "./size/feature.ts";
import { SlowServerFeature } from "./slow-server/feature.ts";
import { SpendingFeature } from "./spending/feature.ts";
import { ToolCallsFeature } from "./tool-calls/feature.ts";

export const FEATURES: readonly FeatureClass[] = [
	JobsFeature,
	SpendingFeature,
	PlansFeature,
	PaceFeature,
	CredentialsFeature,
	SlowServerFeature,
	RepairFeature,
	DialectsFeature,
	ToolCallsFeature,
	SizeFeature,
	GuardsFeature,
];
