import { Daemon, freePort } from "./daemon.ts";
import type { Sandbox } from "./sandbox.ts";

const TEMP_PATHS = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];

/**
 * Puts nginx between the sandbox's pi and its scripted models. The zones `rate` and `crowd` are ready for `limit_req`
 * and `limit_conn`.
 */
export async function nginxBefore(
	sandbox: Sandbox,
	directives: string,
	{ rate = "12r/m", upstream = sandbox.provider.url, more = "" } = {},
): Promise<Daemon> {
	const port = await freePort();
	sandbox.write(
		"nginx/nginx.conf",
		`daemon off; master_process off; pid nginx.pid; events {}
		http {
			log_format plain '$status $msec';
			access_log access.log plain;
			${TEMP_PATHS.map((name) => `${name}_temp_path ${name};`).join(" ")}
			limit_req_zone $server_port zone=rate:1m rate=${rate};
			limit_conn_zone $server_port zone=crowd:1m;
			server {
				listen 127.0.0.1:${port};
				location / { proxy_pass ${upstream}; proxy_http_version 1.1; proxy_buffering off; ${directives} }
				${more}
			}
		}`,
	);
	const nginx = new Daemon("nginx", port, ["-p", sandbox.path("nginx"), "-c", "nginx.conf", "-e", "stderr"]);
	sandbox.sendTo(nginx.url);
	return sandbox.own(nginx).start();
}

/** `$request_body` is empty until the body has been read, so the rule runs on a second pass, after a first that leads nowhere. */
export function nginxBlocking(sandbox: Sandbox, text: string): Promise<Daemon> {
	const directives = "client_body_buffer_size 1m; error_page 502 = @judge;";
	const more = `location @judge {
			if ($request_body ~ "${text}") { return 403; }
			proxy_pass ${sandbox.provider.url}; proxy_http_version 1.1; proxy_buffering off;
		}`;
	return nginxBefore(sandbox, directives, { more, upstream: `http://unix:${sandbox.path("nginx/none")}:` });
}

/** Each response that nginx has finished. */
export function accessLog(sandbox: Sandbox): { status: number; atMs: number }[] {
	const lines = sandbox.read("nginx/access.log")?.matchAll(/(\d+) (\S+)/g) ?? [];
	return Array.from(lines, ([, status, seconds]) => ({ status: Number(status), atMs: 1000 * Number(seconds) }));
}
