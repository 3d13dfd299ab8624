// Makes the README's picture from a real run.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { takePicture } from "../harness/picture.ts";
import { ROOT } from "../harness/sandbox.ts";

const { svg, text } = await takePicture();
writeFileSync(join(ROOT, "docs", "screen.svg"), svg);
console.log(text);
