export const KEYS = {
	enter: "\r",
	// The unambiguous form, which pi does not have to tell from the start of a sequence by timing.
	escape: "\x1b[27u",
	tab: "\t",
	up: "\x1b[A",
	down: "\x1b[B",
	altUp: "\x1b[1;3A",
	altDown: "\x1b[1;3B",
	altEnter: "\x1b[13;3u",
	ctrl: (letter: string): string => String.fromCharCode(letter.charCodeAt(0) - 96),
};
