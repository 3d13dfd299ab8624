import { readFileSync } from "node:fs";

interface Snapshot {
	snapshot: { meta: Record<"node_fields" | "edge_fields", string[]> & Record<"node_types" | "edge_types", [string[]]> };
	nodes: number[];
	edges: number[];
	strings: string[];
}

/** These grow as V8 optimises the code. */
const V8_BOOKKEEPING = ["code", "object shape", "hidden"];

/** Holds pi's context, of 2 KB, which at times nothing else keeps alive. It is not ours, and is never counted. */
const BORROWED_FIELD = "ctx";

/** The bytes of data in a V8 heap snapshot that nothing but instances of these classes keeps alive. */
export function retainedBytes(snapshotPath: string, classNames: string[]): number {
	const { snapshot, nodes, edges, strings }: Snapshot = JSON.parse(readFileSync(snapshotPath, "utf8"));
	const { node_fields, node_types, edge_fields, edge_types } = snapshot.meta;
	const ofNode = (node: number, field: string): number => nodes[node + node_fields.indexOf(field)] ?? 0;
	const ofEdge = (edge: number, field: string): number => edges[edge + edge_fields.indexOf(field)] ?? 0;

	const firstEdges = new Uint32Array(nodes.length / node_fields.length + 1);
	for (let index = 1; index < firstEdges.length; index++) {
		const count = ofNode((index - 1) * node_fields.length, "edge_count");
		firstEdges[index] = (firstEdges[index - 1] ?? 0) + count * edge_fields.length;
	}

	const borrowed = new Set<number>();
	for (let edge = 0; edge < edges.length; edge += edge_fields.length) {
		const isProperty = edge_types[0][ofEdge(edge, "type")] === "property";
		if (isProperty && strings[ofEdge(edge, "name_or_index")] === BORROWED_FIELD) borrowed.add(ofEdge(edge, "to_node"));
	}

	function reachableBytes(avoided: string[]): number {
		const reached = new Set([0]);
		let bytes = 0;
		for (const node of reached) {
			if (borrowed.has(node)) continue;
			const type = node_types[0][ofNode(node, "type")] ?? "";
			if (type === "object" && avoided.includes(strings[ofNode(node, "name")] ?? "")) continue;
			if (!V8_BOOKKEEPING.includes(type)) bytes += ofNode(node, "self_size");
			const [from = 0, to = 0] = firstEdges.subarray(node / node_fields.length, node / node_fields.length + 2);
			for (let edge = from; edge < to; edge += edge_fields.length) {
				if (edge_types[0][ofEdge(edge, "type")] !== "weak") reached.add(ofEdge(edge, "to_node"));
			}
		}
		return bytes;
	}
	return reachableBytes([]) - reachableBytes(classNames);
}
