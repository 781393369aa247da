/** For the keys of an environment's `worker`. */
export const WORKER_DEFAULTS = { image: 'node:20', timeout: '6h', retention: '7d', storeSize: '10Gi' } as const;
