/** By how much a heap of at least so many MiB may grow between two full collections. */
const GROWTH = [
  { fromMib: 40, percent: 50 },
  { fromMib: 100, percent: 8 },
];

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
  const steps = [...GROWTH];
  const observer = new PerformanceObserver(() => {
    const mib = v8.getHeapStatistics().used_heap_size / 2 ** 20;
    if (mib >= (steps[0]?.fromMib ?? Infinity))
      v8.setFlagsFromString(`--heap-growing-percent=${steps.shift()?.percent}`);
    if (!steps.length) observer.disconnect();
  });
  observer.observe({ entryTypes: ['gc'] });
}
