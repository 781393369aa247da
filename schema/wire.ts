/** The JSON-RPC error code of a foreseeable failure. Its `data` holds `exitCode` and `diagnostics`. */
export const USER_ERROR_CODE = 1;

/** The longest request that the daemon reads. */
export const MOST_REQUEST_BYTES = 16 * 2 ** 20;
