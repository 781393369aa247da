export const remoteMethods = {};

export type RemoteEvents = Record<never, never>;
