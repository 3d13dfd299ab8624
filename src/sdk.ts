// What we use of pi's packages at run time, as index.ts has handed them over. Types are imported from pi directly.
export interface Sdk {
	agent: typeof import("@earendil-works/pi-coding-agent");
	ai: typeof import("@earendil-works/pi-ai/compat");
	tui: typeof import("@earendil-works/pi-tui");
	Value: typeof import("typebox/value").Value;
}

const sdk: Sdk = Reflect.get(globalThis, Symbol.for("pi-resilience.sdk"));

export const { Value } = sdk;
export const {
	calculateCost,
	getProviders,
	isContextOverflow,
	isRecoverableLength,
	lazyStream,
	registerSessionResourceCleanup,
	validateToolArguments,
} = sdk.ai;
/** pi 0.80.2 keeps its test to itself. It retries at least these, and the word that we append to any other. */
export const isRetryableAssistantError: Sdk["ai"]["isRetryableAssistantError"] =
	sdk.ai.isRetryableAssistantError ??
	(({ errorMessage = "" }) =>
		/terminated|overloaded|429|50[0234]/i.test(errorMessage) && !/billing|quota/i.test(errorMessage));
export const { fuzzyFilter, Input, matchesKey, Text, truncateToWidth, visibleWidth, wrapTextWithAnsi } = sdk.tui;
export const {
	CONFIG_DIR_NAME,
	calculateContextTokens,
	compact,
	createEditToolDefinition,
	DEFAULT_COMPACTION_SETTINGS,
	DynamicBorder,
	estimateTokens,
	getAgentDir,
	getLatestCompactionEntry,
	getPackageDir,
	hasTrustRequiringProjectResources,
	keyText,
	ModelRuntime,
	ProjectTrustStore,
	parseArgs,
	parseFrontmatter,
	readStoredCredential,
	SettingsManager,
	VERSION,
} = sdk.agent;
