/** What pi spends on loading any extension at all. */
export default function empty(): void {}
