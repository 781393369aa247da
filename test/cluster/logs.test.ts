import { describe, expect, it } from 'vitest';
import { LogLines } from '../../daemon/runtimes/kubernetes/pods/log-lines';
import { clusterProject, podGate } from '../rigs/cluster';
import { until } from '../rigs/project';
import { describeWith } from '../rigs/suites';

const at = (second: number, text: string) => `2026-01-01T00:00:0${second}.000000000Z ${text}`;

describe.each([1, 7, 1000])("readings of a pod's log, in chunks of %i bytes,", (size) => {
  function outputOf(...readings: string[]): string {
    const passed: Uint8Array[] = [];
    const lines = new LogLines((data) => passed.push(data));
    for (const reading of readings) {
      const take = lines.reading();
      for (let start = 0; start < reading.length; start += size)
        take(Buffer.from(reading.slice(start, start + size), 'latin1'));
    }
    return Buffer.concat(passed).toString('latin1');
  }

  it('repeat nothing, wherever one was cut', () => {
    const whole = at(1, 'a\n') + at(2, 'b\xff\n') + at(2, '\n') + at(2, 'c\n') + at(3, 'no end');
    for (let cut = 0; cut <= whole.length; cut++)
      expect(outputOf(whole.slice(0, cut), whole, whole)).toBe('a\nb\xff\n\nc\nno end');
  });

  it("mark a gap, and pass over the node's own complaints", () => {
    const output = outputOf(at(1, 'a'), 'unable to retrieve container logs for containerd://1', at(3, 'c\n'));
    expect(output).toMatch(/^a\n\[lines may be missing here.*\]\nc\n$/);
  });

  it("mark none before a container's next life", () => {
    const passed: Uint8Array[] = [];
    const lines = new LogLines((data) => passed.push(data));
    lines.reading()(Buffer.from(at(1, 'a\n')));
    lines.reading({ isSequel: true })(Buffer.from(at(3, 'c\n')));
    expect(Buffer.concat(passed).toString()).toBe('a\nc\n');
  });
});

describeWith('cluster', "a service's log", () => {
  it('is followed through a rotation, and through a line of megabytes that are not UTF-8', async () => {
    const p = clusterProject({});
    const [first, service, task] = [podGate(p.ns), podGate(p.ns), podGate(p.ns)];
    const long = `head -c 1500000 /dev/zero | tr '\\0' '\\377'; echo`;
    const cmd = `trap exit TERM; seq 3; ${first.hold}; ${long}; echo 4; ${service.hold}; seq 5 7; sleep 300 & wait`;
    p.define({
      services: { db: { image: 'busybox', shell: 'sh', cmd } },
      tasks: { a: { image: 'busybox', needs: ['db'], cmds: [task.hold] } },
    });
    const run = p.start(['a', '--verbose']);
    // What is rotated away before the following begins cannot be had.
    await run.waitFor(/^db +\| 3$/m);
    await first.release();
    await run.waitFor(/^db +\| 4$/m);
    const pod = await service.reached();
    await until(async () => !(await p.ns.kubectl('logs', pod)).startsWith('1'), 'the node to rotate the log');
    await service.release();
    await run.waitFor(/^db +\| 7$/m);
    await task.release();
    const lines = (await run.done).output.match(/(?<=^db +\| ).*/gm);
    expect(lines.filter((line) => /^\d/.test(line)).join('')).toBe('1234567');
    expect(lines.join('').match(/\ufffd/g)).toHaveLength(1_500_000);
  });
});
