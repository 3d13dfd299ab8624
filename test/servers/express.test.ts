import { once } from "node:events";
import express from "express";
import { rateLimit } from "express-rate-limit";
import { expect, onTestFinished, test } from "vitest";
import { done, shell } from "../../harness/replies.ts";
import { expectDone, open } from "../support.ts";

test.each([false, "draft-6", "draft-7", "draft-8"])(
	"with standardHeaders %s, one rejection tells the wait",
	async (standardHeaders) => {
		const pi = await open({ models: { prime: [shell("true"), done] } });
		const statuses = [];
		const limiter = rateLimit({
			windowMs: 3000,
			limit: 1,
			standardHeaders,
			legacyHeaders: !standardHeaders,
			// Retry-After would be read first, and leave the others untested.
			handler: (_request, response) => response.removeHeader("retry-after") ?? response.status(429).send("No."),
		});
		const server = express()
			.use((_request, response, next) => response.on("finish", () => statuses.push(response.statusCode)) && next())
			.use(limiter, (_request, response) => response.redirect(307, `${pi.provider.url}/v1/chat/completions`))
			.listen(0, "127.0.0.1");
		onTestFinished(() => server.close().closeAllConnections());
		await once(server, "listening");
		pi.sendTo(`http://127.0.0.1:${server.address().port}`);

		expectDone(await pi.print());
		expect(statuses).toEqual([307, 429, 307]);
		expect(pi.stored("resilience.attempt")).toMatchObject([{ class: "rate_limit", resetAtMs: expect.any(Number) }]);
	},
);
