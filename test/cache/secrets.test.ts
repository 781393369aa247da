import { expect, it } from 'vitest';
import { COPY, cached, filesIn } from './rig';

const secrets = [{ from: 'env:TOKEN', env: 'TOKEN' }];

it('keeps the value out of the key when it comes from .env and a command mentions it', async () => {
  const p = cached({ a: { ...COPY, secrets, cmds: ['test -n "$TOKEN" && cp in out'] } }, { '.env': 'TOKEN=made-up-1' });
  await p.run(['a']);
  p.write('.env', 'TOKEN=made-up-2');
  expect(await p.ran(['a'])).toEqual([]);
});

it('runs a dep whose output holds a secret, so that its dependents neither print nor store the value', async () => {
  const login = { src: ['swage.yaml'], generates: ['npmrc'], secrets, cmds: ['echo "token=$TOKEN" > npmrc'] };
  const use = { ...COPY, deps: ['login'], cmds: ['cat npmrc in | tee out'] };
  const p = cached({ login, use }, {}, { env: { TOKEN: 'made-up-value' } });
  await p.run(['use', '--no-daemon']);
  expect(await p.ran(['login', '--no-daemon'])).toEqual([]);
  p.write('in', 'two');
  expect((await p.swage(['use', '--no-daemon'])).output).toContain('token=***');
  expect(filesIn(p.home).filter((file) => p.read(file).includes('made-up-value'))).toEqual([]);
  expect(await p.ran(['use', '--no-daemon'])).toEqual(['login']);
});
