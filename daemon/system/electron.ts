/**
 * For our own processes, never for tasks. In VS Code `execPath` is Electron, which the first turns into Node. Without
 * the second, its `fs` shows an `.asar` file as a folder.
 */
export const AS_PLAIN_NODE = { ELECTRON_RUN_AS_NODE: '1', ELECTRON_NO_ASAR: '1' };
