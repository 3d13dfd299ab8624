// Preloaded into pi, so that it takes its pipes for a terminal. The emulator at their other end is in screen.ts.
Object.assign(process.stdin, { isTTY: true, setRawMode: () => process.stdin });
Object.assign(process.stdout, { isTTY: true, columns: Number(process.env.COLUMNS), rows: Number(process.env.LINES) });
process.on("message", (size: object) => Object.assign(process.stdout, size).emit("resize"));
process.channel?.unref();
