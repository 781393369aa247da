const LARGE_HEAP_BYTES = 96 * 2 ** 20;

/**
 * V8 lets a heap grow to four times what is alive, which with a large install is a gigabyte. Collecting more often
 * would slow the usual small heap, so that begins only when it is large.
 */
export function restrainLargeHeap(): void {
  // Not imported, since a run without a daemon would pay for loading them.
  const [{ PerformanceObserver }, v8] = [
    process.getBuiltinModule('node:perf_hooks'),
    process.getBuiltinModule('node:v8'),
  ];
  const observer = new PerformanceObserver(() => {
    if (v8.getHeapStatistics().used_heap_size < LARGE_HEAP_BYTES) return;
    v8.setFlagsFromString('--heap-growing-percent=15');
    observer.disconnect();
  });
  observer.observe({ entryTypes: ['gc'] });
}
