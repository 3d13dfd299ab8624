// Writes resilience.schema.json from the definition that validates the settings.
import { writeFileSync } from "node:fs";
import { SETTINGS_SCHEMA } from "../src/config/schema.ts";

const schema = {
	$schema: "https://json-schema.org/draft/2020-12/schema",
	title: "resilience.json",
	...SETTINGS_SCHEMA,
};
writeFileSync(new URL("../resilience.schema.json", import.meta.url), `${JSON.stringify(schema, null, "\t")}\n`);
