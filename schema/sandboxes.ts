export const sandboxMethods = {};

export type SandboxEvents = Record<never, never>;
