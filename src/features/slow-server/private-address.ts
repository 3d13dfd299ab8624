import { BlockList, isIPv6 } from "node:net";

/** Loopback, the private ranges, link-local, and the range that Tailscale uses. */
const RANGES = [
	"127.0.0.0/8",
	"10.0.0.0/8",
	"172.16.0.0/12",
	"192.168.0.0/16",
	"169.254.0.0/16",
	"100.64.0.0/10",
	"::1/128",
	"fc00::/7",
	"fe80::/10",
];
/** A name with no dot, or with an ending that is reserved for private networks. */
const PRIVATE_NAME = /^[^.:]+$|\.(?:localhost|local|internal|home\.arpa)$/;

const familyOf = (address: string): "ipv4" | "ipv6" => (isIPv6(address) ? "ipv6" : "ipv4");

export function isPrivateUrl(url: string): boolean {
	const host = URL.parse(url)?.hostname.replace(/^\[|\]$/g, "") ?? "";
	const ranges = new BlockList();
	for (const [address = "", bits] of RANGES.map((range) => range.split("/")))
		ranges.addSubnet(address, Number(bits), familyOf(address));
	return PRIVATE_NAME.test(host) || ranges.check(host, familyOf(host));
}
