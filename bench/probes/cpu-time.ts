// Prints on stderr the milliseconds of CPU time that the process has used.
process.on("exit", () => console.error((process.cpuUsage().user + process.cpuUsage().system) / 1000));
