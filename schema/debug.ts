/** Something of a debug run that waits for a debugger, or has one. */
export interface DebugTarget {
  /** No other target has it, in any run. */
  id: string;
  /** For people: a Node process's script, or else the name of the task or service. */
  title: string;
  /** On 127.0.0.1 of the daemon's machine. */
  port: number;
  /** Set for a Node process: the WebSocket of its inspector. */
  url?: string;
  /** One folder, as the daemon's machine has it and as the program sees it. */
  localRoot: string;
  remoteRoot: string;
  /** The task directory. */
  directory: string;
  /** `debug.launch`, as written. */
  launch?: Record<string, unknown>;
}
