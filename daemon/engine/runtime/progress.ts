export interface Progress {
  signal: AbortSignal;
  /** Says what is being waited for. An empty text takes the last one back. */
  activity(text: string): void;
}

/** For work that has a log. */
export interface LoggedProgress extends Progress {
  output(data: Uint8Array): void;
}

/** For a request that works on several tasks in turn. */
export function progressOf(task: { name: string }, { signal, activity }: Progress): Progress {
  return { signal, activity: (text) => activity(text && `${task.name}: ${text}`) };
}
