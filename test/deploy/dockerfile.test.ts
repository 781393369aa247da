import { expect, it } from 'vitest';
import { readDockerfile } from '../../daemon/runtimes/docker/images/dockerfile';

it.each([
  ['RUN \\\n  --mount=type=cache,target=/c true', true],
  ['COPY --chown=1 \\\n  --link a b', true],
  ['add \\\n  --chmod=755 a b', true],
  ['ONBUILD RUN --network=none true', true],
  ['RUN \\\n  cat <<END\ntext\nEND', true],
  ['ARG TARGETARCH', true],
  ['FROM --platform=linux/arm64 other', true],
  ['COPY --from=other --chown=1 a b\nRUN ls --all\nHEALTHCHECK --interval=1s CMD true\n# RUN --mount', false],
])('whether %j needs BuildKit is %s', (text, expected) => {
  expect(readDockerfile(`FROM busybox\n${text}\n`, {}).needsBuildKit).toBe(expected);
  expect(readDockerfile(`# syntax=docker/dockerfile:1\nFROM busybox\n${text}\n`, {}).needsBuildKit).toBe(true);
});

it('the bases of a Dockerfile can be given other names', () => {
  const text = (a: string, b: string, c: string) =>
    `ARG V=1\r\nARG A=a:$V\nFROM --platform=x ${a} AS one\nFROM one\nCOPY --chown=1 --from=${b} a b
    RUN --mount=type=bind,from=${c},target=/c true\n`;
  const { bases, withBases } = readDockerfile(text('$A', 'b', 'c'), {});
  expect(withBases(new Map(bases.map((base) => [base, `new/${base.name}`])))).toBe(text('new/a:1', 'new/b', 'new/c'));
});

it.each([
  ['FROM a AS one\nFROM b AS two\nFROM c\nCOPY --from=ONE x y', undefined, ['a', 'c']],
  ['FROM a AS one\nFROM b AS two\nFROM c\nCOPY --from=one x y', 'two', ['b']],
  ['FROM a\nFROM b\nFROM c\nRUN --mount=from=1 true', undefined, ['b', 'c']],
  ['FROM a AS for-arm64\nFROM b AS for-amd64\nFROM for-$TARGETARCH', undefined, ['a', 'b']],
  ['FROM a AS a\nFROM a', undefined, ['a']],
])('%j, built to %s, needs %j', (text, target, names) => {
  const { bases } = readDockerfile(text, {}, target);
  expect(bases.filter(({ isNeeded }) => isNeeded).map(({ name }) => name)).toEqual(names);
});
