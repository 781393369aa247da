export interface Progress {
  signal: AbortSignal;
  /** Says what is being waited for. */
  activity(text: string): void;
}

/** For work that has a log. */
export interface LoggedProgress extends Progress {
  output(data: Uint8Array): void;
}
