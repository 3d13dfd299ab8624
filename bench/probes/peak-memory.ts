// Prints the process's peak memory, in KB, as it exits.
process.on("exit", () => console.error(process.resourceUsage().maxRSS));
